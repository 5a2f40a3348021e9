/* Arrivals go up a tree of ranks, and the release comes down. A rank that has died counts as
 * having arrived, so that the others can end. */
#include "p2p/job_barrier.h"

#include "boot/boot.h"
#include "core/needs.h"
#include "p2p/credit.h"
#include "p2p/wire.h"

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
        return wire_bad_frame(peer, "a barrier's unknown step");
    heard[direction]++;
    return 0;
}

__attribute__((constructor)) static void register_handler(void)
{
    frame_handlers[FRAME_JOB_BARRIER] =
        (struct frame_handler){.header_size = sizeof(uint32_t), .handle = handle_frame};
}

static bool have_heard(void *argument)
{
    const struct awaited *awaited = argument;
    int missing = 0;
    for (int rank = awaited->first; rank < awaited->end; rank++)
        missing += !processes.peers[rank]->error;
    return heard[awaited->direction] >= missing;
}

static void describe_hearing(void *unused, struct needs *needs)
{
    (void)unused;
    needs_add(needs, 0, "all other ranks to call it");
}

DESCRIBE_WAIT(have_heard, describe_hearing)

static int hear(struct awaited awaited)
{
    for (int rank = awaited.first; rank < awaited.end; rank++) {
        struct weft_peer *peer;
        TRY(peer_get(rank, &peer));
        credit_report(peer); /* a transport may notice a death only after a frame */
    }
    if (!have_heard(&awaited))
        progress_wait(have_heard, &awaited);
    heard[awaited.direction] = 0;
    return 0;
}

static int tell(int rank, uint32_t direction)
{
    struct weft_peer *peer;
    TRY(peer_get(rank, &peer));
    int error = wire_send(peer, FRAME_JOB_BARRIER, &direction, NULL, 0);
    return peer->error ? 0 : error;
}

int job_barrier(void)
{
    int parent = (boot_job.rank - 1) / FAN_OUT;
    int first = MIN(boot_job.rank * FAN_OUT + 1, boot_job.size);
    int end = MIN(first + FAN_OUT, boot_job.size);
    TRY(hear((struct awaited){UP, first, end}));
    if (boot_job.rank > 0) {
        TRY(tell(parent, UP));
        TRY(hear((struct awaited){DOWN, parent, parent + 1}));
    }
    for (int child = first; child < end; child++)
        TRY(tell(child, DOWN));
    return 0;
}
