/* Two ranks answer each other at each whole KiB up to a frame's length, and a byte to either side.
 * Those are where a copy changes its loop or takes one more step (base/copy.h).
 * ranks: 2 */
#include "check.h"

#include <mpi.h>
#include <string.h>

enum { STEP = 1024, LONGEST = 66 * STEP, MARGIN = 64 };

static unsigned char buffer[LONGEST + 2 * MARGIN];

/* Never 0, which the bytes around a message are. */
static unsigned char byte_at(int sender, int size, int at)
{
    return (unsigned char)((sender + size + at) % 251 + 1);
}

static void send_to_other(int rank, int size)
{
    unsigned char *message = buffer + size % 61;
    for (int at = 0; at < size; at++)
        message[at] = byte_at(rank, size, at);
    MPI_Send(message, size, MPI_BYTE, 1 - rank, 0, MPI_COMM_WORLD);
}

static void receive_from(int sender, int size)
{
    int skew = size % 59;
    memset(buffer, 0, sizeof buffer);
    MPI_Recv(buffer + skew, size, MPI_BYTE, sender, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    for (int at = -skew; at < size + MARGIN; at++)
        CHECK_EQUAL(buffer[skew + at], at >= 0 && at < size ? byte_at(sender, size, at) : 0);
}

static void exchange(int rank, int size)
{
    if (rank == 0)
        send_to_other(rank, size);
    receive_from(1 - rank, size);
    if (rank == 1)
        send_to_other(rank, size);
}

int main(void)
{
    int rank;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int middle = STEP; middle < LONGEST; middle += STEP)
        for (int size = middle - 1; size <= middle + 1; size++)
            exchange(rank, size);
    return MPI_Finalize();
}
