/* The large-count forms of the one-sided calls.
 * ranks: 2 */
#include "check.h"

#include <mpi.h>

static void test_window(MPI_Win window, int peer)
{
#define VALUE(address) address, 1, MPI_INT
#define TARGET peer, 1, 1, MPI_INT
    int five = 5, old;
    MPI_Request request;
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, peer, 0, window);
    MPI_Put_c(VALUE(&five), TARGET, window);
    MPI_Win_flush(peer, window);
    MPI_Accumulate_c(VALUE(&five), TARGET, MPI_SUM, window);
    MPI_Get_accumulate_c(VALUE(&five), VALUE(&old), TARGET, MPI_PROD, window);
    MPI_Win_flush(peer, window);
    CHECK_EQUAL(old, 10);
    MPI_Get_c(VALUE(&old), TARGET, window);
    MPI_Win_flush(peer, window);
    CHECK_EQUAL(old, 50);

    MPI_Rput_c(VALUE(&five), TARGET, window, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Win_flush(peer, window);
    MPI_Raccumulate_c(VALUE(&five), TARGET, MPI_PROD, window, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Rget_accumulate_c(VALUE(&five), VALUE(&old), TARGET, MPI_SUM, window, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK_EQUAL(old, 25);
    MPI_Win_flush(peer, window);
    MPI_Rget_c(VALUE(&old), TARGET, window, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK_EQUAL(old, 30);
    MPI_Win_unlock(peer, window);
    MPI_Win_free(&window);
}

int main(void)
{
    int rank, memory[2], *base, *queried;
    MPI_Aint size, unit;
    MPI_Win window;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Win_create_c(memory, sizeof memory, sizeof(int), MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    test_window(window, 1 - rank);
    MPI_Win_allocate_c(sizeof memory, sizeof(int), MPI_INFO_NULL, MPI_COMM_WORLD, &base, &window);
    test_window(window, 1 - rank);
    MPI_Win_allocate_shared_c(sizeof memory, sizeof(int), MPI_INFO_NULL, MPI_COMM_SELF, &base,
                              &window);
    MPI_Win_shared_query_c(window, 0, &size, &unit, &queried);
    CHECK(size == sizeof memory && unit == sizeof(int) && queried == base);
    test_window(window, 0);
    MPI_Finalize();
}
