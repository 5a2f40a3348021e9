/* Long messages that nobody receives do not keep MPI_Finalize from returning.
 * ranks: 1 2
 * errs: messages */
#include "messages.h"

int main(void)
{
    static char data[2 << 20];
    MPI_Comm comm;
    MPI_Request request;
    join_ring(MPI_THREAD_SINGLE);
    MPI_Comm_dup(WORLD, &comm);
    MPI_Isend(data, sizeof data, MPI_BYTE, right, 0, comm, &request);
    MPI_Request_free(&request);
    MPI_Comm_free(&comm);
    MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0);
    MPI_Bsend(data, sizeof data, MPI_BYTE, right, 0, WORLD);
    CHECK_EQUAL(MPI_Finalize(), MPI_SUCCESS);
    return 0;
}
