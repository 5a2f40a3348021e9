/* Once a fetching operation is flushed, its effect can be loaded from the target's memory. The
 * window is created over shared memory, so it works by messages and yet the origin can look.
 * ranks: 2 */
#include "check.h"

#include <mpi.h>

enum { WORDS = 3000, ROUNDS = 300 };

static void add_and_look(MPI_Win window, const volatile long *memory)
{
    static long ones[WORDS], before[WORDS];
    for (int i = 0; i < WORDS; i++)
        ones[i] = 1;
    MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, window);
    for (long round = 0; round < ROUNDS; round++) {
        MPI_Get_accumulate(ones, WORDS, MPI_LONG, before, WORDS, MPI_LONG, 0, 0, WORDS, MPI_LONG,
                           MPI_SUM, window);
        MPI_Win_flush(0, window);
        CHECK_EQUAL(memory[WORDS - 1], round + 1);
        CHECK_EQUAL(before[WORDS - 1], round);
    }
    MPI_Win_unlock(0, window);
}

int main(void)
{
    int rank, size, unit;
    long *memory;
    MPI_Aint bytes;
    MPI_Comm host;
    MPI_Win shared, window;
    MPI_Init(NULL, NULL);
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
    MPI_Comm_rank(host, &rank);
    MPI_Comm_size(host, &size);
    bytes = rank == 0 ? WORDS * sizeof(long) : 0;
    MPI_Win_allocate_shared(bytes, 1, MPI_INFO_NULL, host, &memory, &shared);
    for (int i = 0; rank == 0 && i < WORDS; i++)
        memory[i] = 0;
    MPI_Win_create(memory, bytes, sizeof(long), MPI_INFO_NULL, host, &window);
    MPI_Win_shared_query(shared, 0, &bytes, &unit, &memory);
    if (rank == size - 1)
        add_and_look(window, memory);
    MPI_Win_free(&window);
    MPI_Win_free(&shared);
    MPI_Comm_free(&host);
    MPI_Finalize();
    return 0;
}
