/* Buffered sends finish without a receiver, within the room of whichever buffer applies.
 * ranks: 1 2 */
#include "messages.h"

enum { LONG = 1500000, ROOM = 2 * (LONG + MPI_BSEND_OVERHEAD) };
static unsigned char *out, *in;
static char *space;

static void receive(MPI_Comm comm, int tag)
{
    MPI_Recv(in, LONG, MPI_BYTE, left, tag, comm, MPI_STATUS_IGNORE);
    pattern_check(in, left, LONG);
}

static void process_buffer(void)
{
    MPI_Request request;
    void *address;
    int room;
    CHECK_EQUAL(MPI_Bsend(out, 1, MPI_BYTE, right, 0, WORLD), MPI_ERR_BUFFER);
    MPI_Buffer_attach(space, ROOM);
    CHECK_EQUAL(MPI_Bsend(out, LONG, MPI_BYTE, right, 1, WORLD), MPI_SUCCESS);
    MPI_Ibsend(out, LONG, MPI_BYTE, right, 2, WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK_EQUAL(MPI_Bsend(out, LONG, MPI_BYTE, right, 3, WORLD), MPI_ERR_BUFFER);
    memset(out, 0, LONG);
    MPI_Buffer_iflush(&request);
    MPI_Barrier(WORLD);
    receive(WORLD, 2);
    receive(WORLD, 1);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    free(out);
    out = pattern_make(rank, LONG);

    MPI_Bsend_init(out, LONG, MPI_BYTE, right, 4, WORLD, &request);
    for (int round = 0; round < 3; round++) {
        MPI_Start(&request);
        CHECK_EQUAL(MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_SUCCESS);
        receive(WORLD, 4);
        MPI_Buffer_flush();
    }
    MPI_Request_free(&request);

    MPI_Status status;
    MPI_Ibsend(out, LONG, MPI_BYTE, right, 5, WORLD, &request);
    MPI_Cancel(&request);
    MPI_Wait(&request, &status);
    CHECK(was_cancelled(&status));
    MPI_Buffer_detach(&address, &room);
    CHECK(address == space && room == ROOM);
}

static void automatic_buffer_of_a_communicator(void)
{
    MPI_Comm comm;
    MPI_Request request;
    void *address;
    int room;
    MPI_Comm_dup(WORLD, &comm);
    MPI_Comm_attach_buffer(comm, MPI_BUFFER_AUTOMATIC, 0);
    CHECK_EQUAL(MPI_Comm_attach_buffer(comm, space, ROOM), MPI_ERR_BUFFER);
    CHECK_EQUAL(MPI_Bsend(out, 1, MPI_BYTE, right, 0, WORLD), MPI_ERR_BUFFER);
    for (int tag = 0; tag < 4; tag++)
        CHECK_EQUAL(MPI_Bsend(out, LONG, MPI_BYTE, right, tag, comm), MPI_SUCCESS);
    MPI_Comm_iflush_buffer(comm, &request);
    for (int tag = 3; tag >= 0; tag--)
        receive(comm, tag);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Comm_flush_buffer(comm);
    MPI_Comm_detach_buffer(comm, &address, &room);
    CHECK(address == MPI_BUFFER_AUTOMATIC);
    MPI_Comm_attach_buffer(comm, space, ROOM);
    MPI_Comm_free(&comm);
}

int main(void)
{
    join_ring(MPI_THREAD_SINGLE);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    out = pattern_make(rank, LONG);
    in = check_allocate(LONG);
    space = check_allocate(ROOM);
    process_buffer();
    automatic_buffer_of_a_communicator();

    /* MPI_Finalize sends what is still buffered. */
    MPI_Buffer_attach(space, ROOM);
    if (rank == 1)
        MPI_Bsend(out, LONG, MPI_BYTE, 0, 6, WORLD);
    else if (size > 1)
        receive(WORLD, 6);
    MPI_Finalize();
    free(space);
    free(in);
    free(out);
    return 0;
}
