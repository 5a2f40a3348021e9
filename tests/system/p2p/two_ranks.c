/* Both ranks print their pid. Rank 0 waits for a line of input and sends 1733 ints. Rank 1 has room
 * for as many as the argument says. */
#include "messages.h"

#include <unistd.h>

int main(int argc, char **argv)
{
    static int words[1733];
    join_ring(MPI_THREAD_SINGLE);
    CHECK_EQUAL(argc, 2);
    printf("%d\n", getpid());
    fflush(stdout);
    if (rank == 0) {
        getchar();
        words[1732] = 42;
        MPI_Send(words, 1733, MPI_INT, 1, 7, WORLD);
    } else {
        MPI_Recv(words, (int)strtol(argv[1], NULL, 10), MPI_INT, 0, 7, WORLD, MPI_STATUS_IGNORE);
        CHECK_EQUAL(words[1732], 42);
    }
    return MPI_Finalize();
}
