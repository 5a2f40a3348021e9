/* The status page: what a rank shows to `weft top` and to its agent. They read it from the rank's
 * memory, with the rights of a debugger, so the rank does nothing for them and need not even be
 * running. They find it by the name of an empty memfd: STATUS_PAGE_NAME and then its address.
 *
 * Written under the locks, and read at any moment, so a reader trusts nothing in it. */
#pragma once

#include "diagnostics/rank_status.h"

#define STATUS_PAGE_NAME "weft-status-"

enum { STATUS_PAGE_VERSION = 3, VCI_LIMIT = 32 };

/* Messages, those of collectives included. */
struct message_totals {
    uint64_t messages, bytes;
};

/* What each lock counts for its VCIs. */
struct message_counts {
    struct message_totals sent, received;
    int64_t unexpected; /* messages that have no receive yet */
    int64_t backlog;    /* frames that wait for room */
};

extern struct status_page {
    uint32_t version;
    int32_t rank, size;
    uint32_t has_agent;
    uint64_t job;

    /* Of the main lock's counts. Those of a VCI lie so much further on, if that is not 0. */
    uint64_t counts_address, pending_count_address;
    int64_t vci_offsets[VCI_LIMIT];

    /* The addresses of the records of the program's first thread, and of the latest one to take the
     * main lock. A thread is in MPI if the record's first word or its count of pauses is not 0. */
    uint64_t first_thread, thread;
    int64_t next_offset, pauses_offset;
    int64_t name_offset, caller_offset, fortran_caller_offset; /* of its current_call's members */

    uint64_t python;              /* the address of python_runtime */
    uint64_t transfer_completion; /* its address, or 0 */

    uint64_t waiting_thread; /* the one with the oldest long wait, or 0 */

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

static inline void message_counts_add(struct message_counts *sum, const struct message_counts *part)
{
    sum->sent.messages += part->sent.messages;
    sum->sent.bytes += part->sent.bytes;
    sum->received.messages += part->received.messages;
    sum->received.bytes += part->received.bytes;
    sum->unexpected += part->unexpected;
    sum->backlog += part->backlog;
}

/* Says who this process is, and makes the page findable. */
void status_page_publish(void);
