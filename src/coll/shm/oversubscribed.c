#include "coll/shm/oversubscribed.h"

#include "base/clock.h"

#include <sched.h>

enum { SPIN_TIME = 15 * MICROSECOND };

static int publish_own_cpu(const struct coll_segment *segment)
{
    int cpu = sched_getcpu();
    _Atomic int *published = &segment->cpus[segment->rank];
    if (atomic_load_explicit(published, memory_order_relaxed) != cpu)
        atomic_store_explicit(published, cpu, memory_order_relaxed);
    return cpu;
}

static bool missing_member_shares(const struct coll_segment_wait *wait, int cpu)
{
    const struct coll_segment *segment = wait->segment;
    for (int member = wait->next; member < segment->size; member++)
        if (atomic_load_explicit(&segment->cpus[member], memory_order_relaxed) == cpu &&
            !coll_segment_has_posted(segment, member, wait->sequence))
            return true;
    return false;
}

/* The last member to arrive on a CPU keeps it, as the others there are only waiting too. */
static void spin_briefly(struct coll_segment_wait *wait)
{
    int64_t end = clock_now() + SPIN_TIME;
    while (!coll_segment_wait_is_over(wait) && clock_now() < end)
        cpu_relax();
}

void coll_segment_wait_oversubscribed(struct coll_segment_wait *wait)
{
    if (!missing_member_shares(wait, publish_own_cpu(wait->segment)))
        spin_briefly(wait);
    else if (progress.pending_count == 0) /* otherwise the others may need this rank to poll */
        progress_yield();
}
