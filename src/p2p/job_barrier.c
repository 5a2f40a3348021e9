/* Arrivals go up a tree of ranks, and the release comes down. A rank that has died counts as
 * having arrived, so that the others can end. */
#include "p2p/job_barrier.h"

#include "bootstrap/bootstrap.h"
#include "p2p/active_message.h"
#include "p2p/credit.h"
#include "p2p/wait_reason.h"

enum { FAN_OUT = 4 };
enum direction { UP, DOWN };

static int heard[2]; /* by direction: frames of this barrier */

/* A frame from each of the ranks from `first` to before `end`. */
struct awaited {
    enum direction direction;
    int first, end;
};

static int handle_frame(struct weft_peer *peer, const void *header, const void *data, size_t size)
{
    (void)data, (void)size;
    uint32_t direction = *(const uint32_t *)header;
    if (direction > DOWN)
        return am_malformed(peer, "a barrier's unknown step");
    heard[direction]++;
    return 0;
}

void job_barrier_start(void)
{
    am_handlers[AM_JOB_BARRIER] =
        (struct am_handler){.header_size = sizeof(uint32_t), .handle = handle_frame};
}

static bool have_heard(void *argument)
{
    const struct awaited *awaited = argument;
    int missing = 0;
    for (int rank = awaited->first; rank < awaited->end; rank++)
        missing += !processes.peers[rank]->error;
    return heard[awaited->direction] >= missing;
}

static void describe_hearing(void *unused, struct wait_reason *reason)
{
    (void)unused;
    wait_reason_add(reason, 0, "all other ranks to call it");
}

static int hear(struct awaited awaited)
{
    for (int rank = awaited.first; rank < awaited.end; rank++) {
        struct weft_peer *peer;
        TRY(peer_get(rank, &peer));
        credit_report(peer); /* a transport may notice a death only after a frame */
    }
    if (!have_heard(&awaited))
        progress_wait(have_heard, describe_hearing, &awaited);
    heard[awaited.direction] = 0;
    return 0;
}

static int tell(int rank, uint32_t direction)
{
    struct weft_peer *peer;
    TRY(peer_get(rank, &peer));
    int error = am_send(peer, AM_JOB_BARRIER, &direction, NULL, 0);
    return peer->error ? 0 : error;
}

int job_barrier(void)
{
    int parent = (this_job.rank - 1) / FAN_OUT;
    int first = MIN(this_job.rank * FAN_OUT + 1, this_job.size);
    int end = MIN(first + FAN_OUT, this_job.size);
    TRY(hear((struct awaited){UP, first, end}));
    if (this_job.rank > 0) {
        TRY(tell(parent, UP));
        TRY(hear((struct awaited){DOWN, parent, parent + 1}));
    }
    for (int child = first; child < end; child++)
        TRY(tell(child, DOWN));
    return 0;
}
