/* Reads a running rank's status page (diagnostics/status_page.h) from another process. */
#pragma once

#include "base/clock.h"
#include "diagnostics/status_page.h"

#include <sys/types.h>

enum { STATUS_SAMPLE_PERIOD = 3 * MILLISECOND };

/* What was read of one rank. This is also its wire form. */
struct rank_snapshot {
    struct rank_status where;
    char host[64];
    int32_t pid;
    uint32_t samples, samples_inside; /* all, and those that found it in MPI */
    int64_t waited;                   /* nanoseconds in its present wait, if that is a long one */
    int64_t span;                     /* nanoseconds between the first sample and the last */
    struct message_totals sent, received;
    struct message_totals sent_in_span, received_in_span;
    int64_t pending, unexpected, backlog;
};

struct status_reader {
    pid_t pid;
    uintptr_t address;
    struct status_page first; /* as it was at first */
    struct message_counts first_counts;
    int64_t began;
    uint32_t samples, samples_inside;
};

enum status_reader_start { STATUS_READER_READY, STATUS_READER_NO_PAGE, STATUS_READER_REFUSED };

enum status_reader_start status_reader_start(struct status_reader *reader, pid_t pid);

/* One sample of whether the rank is in MPI. Costs a system call, and one for each thread. */
void status_reader_sample(struct status_reader *reader);

/* Samples once more, and fills in all but the rank and the host. */
void status_reader_finish(struct status_reader *reader, struct rank_snapshot *snapshot);

/* What a process of mpiexec's user may ask on SOCKET_TOP, in a message whose body is an int32_t.
 * The answer to a request for stacks is the text of their tree. */
enum tool_request {
    TOOL_REQUEST_NONE,
    TOOL_REQUEST_STATUS,
    TOOL_REQUEST_STACKS,
    TOOL_REQUEST_THREADS, /* the stacks of all threads */
};

/* Begins the answer to TOOL_REQUEST_STATUS, and a snapshot of each rank follows. */
struct status_reply_header {
    uint32_t version; /* STATUS_PAGE_VERSION */
    int32_t size;
};

/* For how long ranks are sampled for that reply. */
enum { STATUS_SAMPLE_SPAN = 400 * MILLISECOND };
