/* A send that its receiver drops, by freeing the communicator or finalizing, never looks received.
 * ranks: 2 3
 * with: WEFT_EAGER_BUDGET=0 2
 * errs: messages */
#include "check.h"

#include <mpi.h>

#define WORLD MPI_COMM_WORLD

enum { LONG = 2 << 20 };
enum way { SYNCHRONOUS, PERSISTENT, STANDARD, BUFFERED, WAYS };

static char data[LONG];
static int rank;

static MPI_Request start(enum way way, int size, MPI_Comm comm)
{
    MPI_Request request;
    if (way == SYNCHRONOUS) {
        MPI_Issend(data, size, MPI_BYTE, 1, 0, comm, &request);
    } else if (way == PERSISTENT) {
        MPI_Ssend_init(data, size, MPI_BYTE, 1, 0, comm, &request);
        MPI_Start(&request);
    } else if (way == STANDARD) {
        MPI_Isend(data, LONG, MPI_BYTE, 1, 0, comm, &request);
    } else {
        MPI_Ibsend(data, LONG, MPI_BYTE, 1, 0, comm, &request);
    }
    return request;
}

/* Rank 0 has then handled all that rank 1 had to say about its earlier messages. */
static void there_and_back(void)
{
    if (rank == 1)
        MPI_Recv(NULL, 0, MPI_BYTE, 0, 1, WORLD, MPI_STATUS_IGNORE);
    if (rank < 2)
        MPI_Send(NULL, 0, MPI_BYTE, 1 - rank, 1, WORLD);
    if (rank == 0)
        MPI_Recv(NULL, 0, MPI_BYTE, 1, 1, WORLD, MPI_STATUS_IGNORE);
}

static void cancel(MPI_Request request, enum way way)
{
    int flag;
    MPI_Status status;
    if (way == SYNCHRONOUS || way == PERSISTENT) {
        MPI_Test(&request, &flag, MPI_STATUS_IGNORE);
        CHECK(!flag);
    }
    MPI_Cancel(&request);
    MPI_Wait(&request, &status);
    MPI_Test_cancelled(&status, &flag);
    CHECK(flag);
    if (way == PERSISTENT)
        MPI_Request_free(&request);
}

/* The bits of `order` say whether the receiver frees first, and whether the sender has heard. */
static void cancel_after_free(enum way way, int size, int order)
{
    MPI_Comm comm;
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Comm_dup(WORLD, &comm);
    if (rank > 0 && order & 1)
        MPI_Comm_free(&comm);
    there_and_back();
    if (rank == 0)
        request = start(way, size, comm);
    if (!(order & 1))
        there_and_back();
    if (rank > 0 && !(order & 1))
        MPI_Comm_free(&comm);
    if (order & 2)
        there_and_back();
    if (rank == 0) {
        cancel(request, way);
        MPI_Comm_free(&comm);
    }
}

static void check_refusal(int size, MPI_Comm comm)
{
    int class;
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    MPI_Error_class(MPI_Ssend(data, size, MPI_BYTE, 1, 0, comm), &class);
    CHECK_EQUAL(class, MPI_ERR_OTHER);
}

int main(void)
{
    static const int sizes[] = {0, 8, 30000, LONG};
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0);
    for (int i = 0; i < 4 * 4 * WAYS; i++)
        cancel_after_free(i % WAYS, sizes[i / WAYS % 4], i / WAYS / 4);

    MPI_Comm comm;
    MPI_Comm_dup(WORLD, &comm);
    for (int i = 0; rank == 0 && i < 4; i++)
        check_refusal(sizes[i], comm);
    MPI_Comm_free(&comm);

    /* The others finalize. Freed sends keep nobody from that, before the refusal or after it. */
    for (int i = 0; rank == 0 && i < 4; i++) {
        MPI_Request early = start(SYNCHRONOUS, sizes[i], WORLD);
        MPI_Request late = start(SYNCHRONOUS, sizes[i], WORLD);
        MPI_Request cancelled = start(SYNCHRONOUS, sizes[i], WORLD);
        MPI_Request_free(&early);
        check_refusal(sizes[i], WORLD);
        MPI_Request_free(&late);
        cancel(cancelled, SYNCHRONOUS);
    }
    CHECK_EQUAL(MPI_Finalize(), MPI_SUCCESS);
    return 0;
}
