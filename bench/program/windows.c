/* One-sided operations on the next rank's window, in the program's memory or in MPI's. */
#include "bench.h"

static void find_neighbours(struct trial *trial)
{
    MPI_Group world;
    MPI_Comm_group(trial->comm, &world);
    MPI_Group_incl(world, 1, &trial->previous, &trial->origins);
    MPI_Group_incl(world, 1, &trial->next, &trial->targets);
    MPI_Group_free(&world);
}

void begin_created(struct trial *trial)
{
    trial->exposed = block_of(trial, trial->receive, 1);
    MPI_Win_create(trial->exposed, trial->count * (MPI_Aint)sizeof(double), sizeof(double),
                   MPI_INFO_NULL, trial->comm, &trial->window);
}

void begin_allocated(struct trial *trial)
{
    MPI_Win_allocate(trial->count * (MPI_Aint)sizeof(double), sizeof(double), MPI_INFO_NULL,
                     trial->comm, &trial->exposed, &trial->window);
}

#define ORIGIN(buffer) trial->buffer, trial->count, MPI_DOUBLE
#define TARGET trial->next, 0, trial->count, MPI_DOUBLE

void step_put_fence(struct trial *trial)
{
    MPI_Win_fence(0, trial->window);
    write_own(trial, trial->send, 1);
    MPI_Put(ORIGIN(send), TARGET, trial->window);
    MPI_Win_fence(0, trial->window);
    check_block(trial, trial->exposed, trial->previous, 0);
}

void step_get_pscw(struct trial *trial)
{
    if (trial->origins == MPI_GROUP_NULL)
        find_neighbours(trial);
    write_own(trial, trial->exposed, 1);
    MPI_Win_post(trial->origins, 0, trial->window);
    MPI_Win_start(trial->targets, 0, trial->window);
    MPI_Get(ORIGIN(receive), TARGET, trial->window);
    MPI_Win_complete(trial->window);
    check_block(trial, trial->receive, trial->next, 0);
    MPI_Win_wait(trial->window);
}

static void step_accumulate_lock(struct trial *trial)
{
    write_own(trial, trial->send, 1);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, trial->next, 0, trial->window);
    MPI_Put(ORIGIN(send), TARGET, trial->window);
    MPI_Win_flush(trial->next, trial->window);
    MPI_Accumulate(ORIGIN(send), TARGET, MPI_SUM, trial->window);
    MPI_Win_flush(trial->next, trial->window);
    MPI_Get(ORIGIN(receive), TARGET, trial->window);
    MPI_Win_unlock(trial->next, trial->window);
    check_values(trial, trial->receive, trial->count, 2 * first_value(trial, trial->rank), 2);
}

/* Draws numbers from a counter, as a task queue does. */
static void step_fetch_and_op(struct trial *trial)
{
    long long one = 1, first, drawn;
    MPI_Win_lock_all(0, trial->window);
    for (int draw = 0; draw < 8; draw++) {
        MPI_Fetch_and_op(&one, draw ? &drawn : &first, MPI_LONG_LONG, trial->next, 0,
                         draw ? MPI_SUM : MPI_REPLACE, trial->window);
        MPI_Win_flush(trial->next, trial->window);
        trial->wrong |= draw > 0 && drawn != draw;
    }
    MPI_Win_unlock_all(trial->window);
}

#define IN_ONE(epoch, kind, ...)                                                                   \
    {                                                                                              \
        .name = #epoch "_" #kind, step_##epoch, .sizes = {__VA_ARGS__}, begin_##kind, .blocks = 2  \
    }
#define IN_BOTH(name, ...) IN_ONE(name, created, __VA_ARGS__), IN_ONE(name, allocated, __VA_ARGS__)

const struct operation window_operations[] = {
    IN_BOTH(put_fence, 8, 8 * KIB, 512 * KIB),
    IN_BOTH(get_pscw, 8, 8 * KIB, 512 * KIB),
    IN_BOTH(accumulate_lock, 8, 8 * KIB, 512 * KIB),
    IN_BOTH(fetch_and_op, 8),
    {0},
};
