#include "p2p/job_barrier.h"

#include "base/clock.h"
#include "bootstrap/bootstrap.h"
#include "bootstrap/external_launcher.h"
#include "hardware/cpus.h"
#include "p2p/am/active_message.h"
#include "p2p/matching/credit.h"
#include "p2p/wait_reason.h"
#include "progress/long_wait.h"
#include "progress/sleep.h"

#include <poll.h>
#include <sched.h>

enum { FAN_OUT = 4 };
enum barrier_direction { UP, DOWN };

static int received[2]; /* by direction: frames of this barrier */
static bool is_joining; /* it has entered the barrier of MPI_Init, which has not passed */

/* A frame from each of the ranks from `first` to before `end`. */
struct barrier_senders {
    enum barrier_direction direction;
    int first, end;
};

static int handle_frame(struct weft_peer *peer, const void *header, const void *data, size_t size)
{
    (void)data, (void)size;
    uint32_t direction = *(const uint32_t *)header;
    if (direction > DOWN)
        return am_malformed(peer, "a barrier's unknown step");
    received[direction]++;
    return 0;
}

void job_barrier_start(void)
{
    am_handlers[AM_JOB_BARRIER] =
        (struct am_handler){.header_size = sizeof(uint32_t), .handle = handle_frame};
}

static bool all_have_sent(void *argument)
{
    const struct barrier_senders *senders = argument;
    int missing = 0;
    for (int rank = senders->first; rank < senders->end; rank++)
        missing += !processes.peers[rank]->error;
    return received[senders->direction] >= missing;
}

static void describe_tree_wait(void *unused, struct wait_reason *reason)
{
    (void)unused;
    wait_reason_add(reason, 0, "all other ranks to call it");
}

static int receive_from(struct barrier_senders senders)
{
    for (int rank = senders.first; rank < senders.end; rank++) {
        struct weft_peer *peer;
        TRY(peer_get(rank, &peer));
        credit_send(peer); /* a transport may notice a death only after a frame */
    }
    if (!all_have_sent(&senders))
        progress_wait(all_have_sent, describe_tree_wait, &senders);
    received[senders.direction] = 0;
    return 0;
}

static int send_to(int rank, uint32_t direction)
{
    struct weft_peer *peer;
    TRY(peer_get(rank, &peer));
    int error = am_send(peer, AM_JOB_BARRIER, &direction, NULL, 0);
    return peer->error ? 0 : error;
}

/* Arrivals go up a tree of ranks, and the release comes down. A rank that has died counts as
 * having arrived, so that the others can end. */
static int tree_barrier(void)
{
    int parent = (this_job.rank - 1) / FAN_OUT;
    int first = MIN(this_job.rank * FAN_OUT + 1, this_job.size);
    int end = MIN(first + FAN_OUT, this_job.size);
    TRY(receive_from((struct barrier_senders){UP, first, end}));
    if (this_job.rank > 0) {
        TRY(send_to(parent, UP));
        TRY(receive_from((struct barrier_senders){DOWN, parent, parent + 1}));
    }
    for (int child = first; child < end; child++)
        TRY(send_to(child, DOWN));
    return 0;
}

static bool barrier_has_passed(void *unused)
{
    (void)unused;
    return bootstrap_barrier_passed();
}

static void describe_barrier(void *unused, struct wait_reason *reason)
{
    (void)unused;
    reason->finalizing = true;
    wait_reason_add(reason, 0, "all other ranks to call it");
}

/* The launcher's answer comes by a descriptor, so spinning would only take CPUs from it. */
static void await_barrier(void)
{
    struct long_wait wait;
    long_wait_begin(&wait, barrier_has_passed, describe_barrier, NULL);
    while (!bootstrap_barrier_passed())
        if (!progress_poll(true))
            sleep_until_event(barrier_has_passed, NULL);
    long_wait_end(&wait);
}

int job_barrier(void)
{
    if (external_barrier_expires)
        TRY(tree_barrier());
    TRY(bootstrap_barrier_enter());
    await_barrier();
    return 0;
}

/* Nearly always the others come soon, so at first nothing but the launcher is listened to. */
int job_join_begin(void)
{
    int cpu = sched_getcpu();
    int64_t end = clock_now() + MIN(parameters.deadlock_delay * MILLISECOND, SECOND);
    TRY(bootstrap_barrier_enter());
    for (int64_t left; !this_job.all_published && (left = end - clock_now()) > 0;) {
        poll(&(struct pollfd){.fd = bootstrap_descriptor(), .events = POLLIN}, 1,
             (int)(left / MILLISECOND) + 1);
        this_job.all_published = bootstrap_barrier_passed();
    }
    is_joining = !this_job.all_published;
    cpus_migrate_to(cpu); /* ranks that one process woke tend to share its CPU */
    return 0;
}

int job_join_wait(void)
{
    if (this_job.all_published)
        return 0;
    int cpu = sched_getcpu();
    if (!is_joining)
        TRY(bootstrap_barrier_enter()); /* a session came first */
    await_barrier();
    cpus_migrate_to(cpu);
    is_joining = false;
    this_job.all_published = true;
    return 0;
}
