/* Ranks that disagree on a collective get an error through the communicator's handler, which names
 * both calls. Every rank that the disagreement would leave waiting gets it.
 * ranks: 2 5
 * with: WEFT_COLL_SHARED_AFTER=0 */
#include "check.h"

#include <mpi.h>

static int rank, size, errors, error_class, word, sum;
static char text[MPI_MAX_ERROR_STRING];

static void record_error(MPI_Comm *comm, int *code, ...)
{
    (void)comm;
    errors++;
    MPI_Error_class(*code, &error_class);
    MPI_Error_string(*code, text, &(int){0});
}

static void ops(MPI_Comm comm)
{
    MPI_Allreduce(&word, &sum, 1, MPI_INT, rank == 1 ? MPI_MAX : MPI_SUM, comm);
    CHECK_EQUAL(errors, 1);
}

static void ops_in_background(MPI_Comm comm)
{
    MPI_Request request;
    MPI_Iallreduce(&word, &sum, 1, MPI_INT, rank == 1 ? MPI_MAX : MPI_SUM, comm, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK_EQUAL(errors, 1);
}

static void kinds(MPI_Comm comm)
{
    if (rank == 1)
        MPI_Allreduce(&word, &sum, 1, MPI_INT, MPI_SUM, comm);
    else
        MPI_Barrier(comm);
    CHECK_EQUAL(errors, 1);
}

/* One of the two can run in shared memory, and the other cannot. */
static void paths(MPI_Comm comm)
{
    int *all = check_allocate(2 * size * sizeof *all), *ones = all + size,
        places[] = {0, 1, 2, 3, 4};
    for (int i = 0; i < size; i++)
        ones[i] = 1;
    if (rank == 1)
        MPI_Allgatherv(&word, 1, MPI_INT, all, ones, places, MPI_INT, comm);
    else
        MPI_Barrier(comm);
    free(all);
    CHECK_EQUAL(errors, 1);
}

/* Roots do not wait, so the next collective may be the one to fail. It still does its work. */
static void roots(MPI_Comm comm)
{
    MPI_Bcast(&word, 1, MPI_INT, rank == 1, comm);
    MPI_Allreduce(&(int){1}, &sum, 1, MPI_INT, MPI_SUM, comm);
    CHECK_EQUAL(sum, size);
}

static void expect(void (*mistake)(MPI_Comm), int wanted_class, const char *one, const char *other)
{
    MPI_Comm comm;
    MPI_Errhandler handler;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Comm_create_errhandler(record_error, &handler);
    MPI_Comm_set_errhandler(comm, handler);
    MPI_Errhandler_free(&handler);
    MPI_Barrier(comm);
    errors = 0;
    mistake(comm);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Comm_free(&comm);
    if (errors > 0) {
        CHECK_EQUAL(error_class, wanted_class);
        CHECK_CONTAINS(text, "rank 1 called");
        CHECK_CONTAINS(text, one);
        CHECK_CONTAINS(text, other);
    }
    MPI_Allreduce(MPI_IN_PLACE, &errors, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    CHECK(errors > 0);
}

int main(void)
{
    /* Ranks send call reports after a quarter of this delay, too soon for the deadlock detector. */
    setenv("WEFT_DEADLOCK_DELAY", "40", 1);
    setenv("WEFT_DEADLOCK", "off", 1);
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    expect(ops, MPI_ERR_OP, "MPI_Allreduce with MPI_SUM", "MPI_Allreduce with MPI_MAX");
    expect(ops_in_background, MPI_ERR_OP, "with MPI_SUM", "with MPI_MAX");
    expect(kinds, MPI_ERR_NOT_SAME, "MPI_Barrier", "MPI_Allreduce");
    expect(paths, MPI_ERR_NOT_SAME, "MPI_Barrier", "MPI_Allgatherv");
    expect(roots, MPI_ERR_ROOT, "MPI_Bcast with root 0", "MPI_Bcast with root 1");
    MPI_Finalize();
    return 0;
}
