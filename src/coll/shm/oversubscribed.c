#include "coll/shm/oversubscribed.h"

#include "base/clock.h"

#include <sched.h>

enum { LINGER_TIME = 15 * MICROSECOND };

static int note_own_cpu(const struct board *board)
{
    int cpu = sched_getcpu();
    _Atomic int *noted = &board->cpus[board->rank];
    if (atomic_load_explicit(noted, memory_order_relaxed) != cpu)
        atomic_store_explicit(noted, cpu, memory_order_relaxed);
    return cpu;
}

static bool absent_member_needs(const struct board_wait *wait, int cpu)
{
    const struct board *board = wait->board;
    for (int member = wait->next; member < board->size; member++)
        if (atomic_load_explicit(&board->cpus[member], memory_order_relaxed) == cpu &&
            !board_has_posted(board, member, wait->round))
            return true;
    return false;
}

/* The last to arrive on a CPU keeps it, as the others there only wait too. */
static void linger(struct board_wait *wait)
{
    int64_t end = clock_now() + LINGER_TIME;
    while (!board_wait_is_over(wait) && clock_now() < end)
        cpu_relax();
}

void crowd_wait(struct board_wait *wait)
{
    if (!absent_member_needs(wait, note_own_cpu(wait->board)))
        linger(wait);
    else if (progress.holds == 0) /* if not, the absent may be waiting for this rank's polls */
        progress_yield();
}
