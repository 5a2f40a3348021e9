/* Each kind of argument refuses bad values with the right class, through the right handler.
 * ranks: 2
 * errs: freed */
#include "check.h"

#include <limits.h>
#include <mpi.h>

#define WORLD MPI_COMM_WORLD

static MPI_Comm handled_comm;
static int handled_class;

static void on_error(MPI_Comm *comm, int *code, ...)
{
    handled_comm = *comm;
    MPI_Error_class(*code, &handled_class);
}

#define REFUSED(call, error_class, comm)                                                           \
    do {                                                                                           \
        handled_class = MPI_SUCCESS;                                                               \
        CHECK((call) != MPI_SUCCESS);                                                              \
        CHECK_EQUAL(handled_class, error_class);                                                   \
        CHECK(handled_comm == (comm));                                                             \
    } while (0)

static int data[4];

static void test_scalars(void)
{
    REFUSED(MPI_Send(data, -1, MPI_INT, 0, 0, WORLD), MPI_ERR_COUNT, WORLD);
    REFUSED(MPI_Send_c(data, INT64_MIN, MPI_INT, 0, 0, WORLD), MPI_ERR_COUNT, WORLD);
    REFUSED(MPI_Send(data, 1, MPI_INT, 2, 0, WORLD), MPI_ERR_RANK, WORLD);
    REFUSED(MPI_Send(data, 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD), MPI_ERR_RANK, WORLD);
    REFUSED(MPI_Send(data, 1, MPI_INT, 0, MPI_ANY_TAG, WORLD), MPI_ERR_TAG, WORLD);
    REFUSED(MPI_Probe(MPI_ROOT, 0, WORLD, MPI_STATUS_IGNORE), MPI_ERR_RANK, WORLD);
    REFUSED(MPI_Probe(0, -7, WORLD, MPI_STATUS_IGNORE), MPI_ERR_TAG, WORLD);
    REFUSED(MPI_Bcast(data, 1, MPI_INT, MPI_ROOT, WORLD), MPI_ERR_ROOT, WORLD);
    REFUSED(MPI_Comm_rank(WORLD, NULL), MPI_ERR_ARG, WORLD);
    REFUSED(MPI_Get_count(MPI_STATUS_IGNORE, MPI_INT, data), MPI_ERR_ARG, MPI_COMM_SELF);
    REFUSED(MPI_Comm_delete_attr(WORLD, MPI_KEYVAL_INVALID), MPI_ERR_KEYVAL, WORLD);
    MPI_Comm comm;
    REFUSED(MPI_Comm_split_type(WORLD, 5, 0, MPI_INFO_NULL, &comm), MPI_ERR_ARG, WORLD);
}

static void test_buffers_and_arrays(int rank)
{
    REFUSED(MPI_Send(NULL, 1, MPI_INT, 0, 0, WORLD), MPI_ERR_BUFFER, WORLD);
    REFUSED(MPI_Bcast(MPI_IN_PLACE, 1, MPI_INT, 0, WORLD), MPI_ERR_BUFFER, WORLD);
    REFUSED(MPI_Reduce(MPI_IN_PLACE, data, 1, MPI_INT, MPI_SUM, 1 - rank, WORLD), MPI_ERR_BUFFER,
            WORLD);
    CHECK_EQUAL(MPI_Send(NULL, 0, MPI_DATATYPE_NULL, MPI_PROC_NULL, 0, WORLD), MPI_SUCCESS);

    int counts[] = {1, -1}, places[] = {0, 1};
    REFUSED(MPI_Allgatherv(&rank, 1, MPI_INT, data, counts, places, MPI_INT, WORLD), MPI_ERR_COUNT,
            WORLD);
    REFUSED(MPI_Allgatherv(&rank, 1, MPI_INT, data, NULL, places, MPI_INT, WORLD), MPI_ERR_ARG,
            WORLD);

    int zeros[] = {0, 0};
    MPI_Datatype nulls[] = {MPI_DATATYPE_NULL, MPI_DATATYPE_NULL};
    CHECK_EQUAL(MPI_Alltoallw(NULL, zeros, zeros, nulls, NULL, zeros, zeros, nulls, WORLD),
                MPI_SUCCESS);
}

static void test_handles(void)
{
    REFUSED(MPI_Send(data, 1, MPI_DATATYPE_NULL, 0, 0, WORLD), MPI_ERR_TYPE, WORLD);
    REFUSED(MPI_Barrier(MPI_COMM_NULL), MPI_ERR_COMM, MPI_COMM_SELF);
    REFUSED(MPI_Barrier((MPI_Comm)MPI_INT), MPI_ERR_COMM, MPI_COMM_SELF);

    MPI_Datatype type, stale;
    MPI_Type_contiguous(2, MPI_INT, &type);
    REFUSED(MPI_Send(data, 1, type, 0, 0, WORLD), MPI_ERR_TYPE, WORLD);
    REFUSED(MPI_Barrier((MPI_Comm)type), MPI_ERR_COMM, MPI_COMM_SELF);
    stale = type;
    MPI_Type_free(&type);
    REFUSED(MPI_Type_size(stale, data), MPI_ERR_TYPE, MPI_COMM_SELF);

    MPI_Request request, finished;
    MPI_Irecv(data, 1, MPI_INT, 0, 0, MPI_COMM_SELF, &request);
    MPI_Send(&data[1], 1, MPI_INT, 0, 0, MPI_COMM_SELF);
    finished = request;
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    REFUSED(MPI_Waitall(1, &finished, MPI_STATUSES_IGNORE), MPI_ERR_REQUEST, MPI_COMM_SELF);
    REFUSED(MPI_Cancel(&request), MPI_ERR_REQUEST, MPI_COMM_SELF);

    for (int i = 0; i < 10000; i++) {
        uintptr_t garbage = random_next() >> random_below(64);
        if (garbage != (uintptr_t)MPI_COMM_SELF && garbage != (uintptr_t)WORLD)
            REFUSED(MPI_Comm_size((MPI_Comm)garbage, data), MPI_ERR_COMM, MPI_COMM_SELF);
    }
}

static void test_overflow(void)
{
    MPI_Datatype type;
    int size;
    MPI_Count large_size;
    MPI_Type_contiguous(INT_MAX, MPI_SHORT, &type);
    MPI_Type_size(type, &size);
    MPI_Type_size_c(type, &large_size);
    CHECK_EQUAL(size, MPI_UNDEFINED);
    CHECK_EQUAL(large_size, 2 * (int64_t)INT_MAX);
    MPI_Type_free(&type);
}

int main(void)
{
    int rank;
    MPI_Errhandler handler;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_create_errhandler(on_error, &handler);
    MPI_Comm_set_errhandler(WORLD, handler);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, handler);
    MPI_Errhandler_free(&handler);
    test_scalars();
    test_buffers_and_arrays(rank);
    test_handles();
    test_overflow();
    MPI_Finalize();
}
