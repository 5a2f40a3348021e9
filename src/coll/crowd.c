#include "coll/crowd.h"

#include "base/clock.h"
#include "boot/cpus.h"

enum { LINGER_TIME = 15 * MICROSECOND };

/* So that the ranks are spread every few milliseconds, with short data or with long. */
enum { SHORT_ROUNDS_PER_SPREAD = 256, LONG_ROUNDS_PER_SPREAD = 16 };

/* The kernel is slow to even out processes that keep yielding. It stays free to move them again. */
static void spread(const struct board *board)
{
    cpu_set_t allowed = cpus_allowed(0);
    int count = CPU_COUNT(&allowed);
    if (count < 2 || count >= board->size)
        return;
    cpus_hop_to(cpus_at(&allowed, board->rank * count / board->size));
}

static bool spread_is_due(const struct board_wait *wait)
{
    const struct board *board = wait->board;
    return wait->round % LONG_ROUNDS_PER_SPREAD == 0 &&
           (wait->round % SHORT_ROUNDS_PER_SPREAD == 0 ||
            board_notice(board, board->rank, board->round)->size > board->capacity);
}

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
    if (spread_is_due(wait))
        spread(wait->board);
    if (!absent_member_needs(wait, note_own_cpu(wait->board)))
        linger(wait);
    else if (progress.holds == 0) /* if not, the absent may be waiting for this rank's polls */
        progress_yield();
}
