/* The status page: what a rank shows to `weft top` and to its agent. They read it from the rank's
 * memory, with the rights of a debugger, so the rank does nothing for them and need not even be
 * running. They find it by the name of an empty memfd: STATUS_PAGE_NAME and then its address.
 *
 * Written under the global lock, and read at any moment, so a reader trusts nothing in it. */
#pragma once

#include "diagnostics/rank_status.h"

#define STATUS_PAGE_NAME "weft-status-"

enum { STATUS_PAGE_VERSION = 1 };

/* Messages, those of collectives included. */
struct message_totals {
    uint64_t messages, bytes;
};

extern struct status_page {
    struct message_totals sent, received;
    int64_t unexpected; /* messages that have no receive yet */
    int64_t backlog;    /* frames that wait for room */

    uint32_t version;
    int32_t rank, size;
    uint32_t has_agent;
    uint64_t job;
    uint64_t pending_count_address;

    /* The address of the `inside` flag of the program's latest thread in MPI, and how far from it
     * that thread keeps the members of its current_call. */
    uint64_t thread;
    int64_t name_offset, caller_offset, fortran_caller_offset;
    /* The rank is in MPI if that flag is set, or either of these. */
    int32_t has_mutex, waiters;

    /* Times on the monotonic clock. */
    int64_t waiting_since; /* 0 unless it is in a long wait */
    int64_t polling_since, polling_until;
    char reason[WAIT_REASON_TEXT_SIZE]; /* once either has lasted */
} status_page;

static inline void message_totals_add(struct message_totals *totals, uint64_t bytes)
{
    totals->messages++;
    totals->bytes += bytes;
}

/* Says who this process is, and makes the page findable. */
void status_page_publish(void);
