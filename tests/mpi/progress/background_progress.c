/* Started operations go on while their rank stays outside MPI, here until a file appears.
 * ranks: 2
 * with: WEFT_SHM_SINGLE_COPY=0 WEFT_SHM_RING_CELLS=4
 * labels: threads */
#include "messages.h"

#include <fcntl.h>
#include <unistd.h>

enum { LONG = 3000000, SHORT_SENDS = 2000 };

static void meet_outside_mpi(const char *name)
{
    if (rank == 1)
        close(creat(name, 0600));
    while (access(name, F_OK) != 0)
        usleep(500);
}

static void long_message(const char *name, int sender)
{
    unsigned char *data = pattern_make(rank, LONG);
    MPI_Request request;
    if (rank == sender)
        MPI_Isend(data, LONG, MPI_BYTE, right, 0, WORLD, &request);
    else
        MPI_Irecv(data, LONG, MPI_BYTE, left, 0, WORLD, &request);
    if (rank == 0)
        meet_outside_mpi(name);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    meet_outside_mpi(name);
    pattern_check(data, sender, LONG);
    free(data);
}

/* More than a ring holds, sent before the receiver looks. */
static void short_messages(void)
{
    for (int i = 0; rank == 0 && i < SHORT_SENDS; i++)
        MPI_Send(&i, 1, MPI_INT, 1, 0, WORLD);
    if (rank == 0)
        close(creat("sent", 0600));
    while (access("sent", F_OK) != 0)
        usleep(500);
    for (int i = 0, got; rank == 1 && i < SHORT_SENDS; i++) {
        MPI_Recv(&got, 1, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
        CHECK_EQUAL(got, i);
    }
    meet_outside_mpi("received");
}

int main(void)
{
    join_ring(MPI_THREAD_SINGLE);
    short_messages();
    long_message("from the absent rank", 0);
    usleep(50000); /* for the progress thread to park */
    long_message("to the absent rank", 1);
    return MPI_Finalize();
}
