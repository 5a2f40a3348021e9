/* Long messages stay right while their buffers are moved to huge pages, also when the sender's
 * memory is mapped anew.
 * ranks: 2
 * with: WEFT_HUGE_PAGES=off */
#include "check.h"

#include <mpi.h>
#include <sys/mman.h>

enum { SIZE = 6 << 20, WORDS = SIZE / sizeof(long), ROUNDS = 16, SKEW = 3 };

static long *map_buffer(long *place)
{
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | (place ? MAP_FIXED : 0);
    long *buffer = mmap(place, SIZE, PROT_READ | PROT_WRITE, flags, -1, 0);
    CHECK(buffer != MAP_FAILED);
    return buffer;
}

int main(void)
{
    int rank;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    long *buffer = map_buffer(NULL);
    for (long round = 1; round <= ROUNDS; round++) {
        if (rank == 0) {
            buffer = round == ROUNDS / 2 ? map_buffer(buffer) : buffer;
            for (long i = 0; i < WORDS; i++)
                buffer[i] = i * round;
            MPI_Send(buffer + SKEW, WORDS - SKEW, MPI_LONG, 1, 0, MPI_COMM_WORLD);
        } else {
            MPI_Recv(buffer + SKEW, WORDS - SKEW, MPI_LONG, 0, 0, MPI_COMM_WORLD,
                     MPI_STATUS_IGNORE);
            for (long i = 0; i < WORDS; i++)
                CHECK_EQUAL(buffer[i], i < SKEW ? 0 : i * round);
        }
    }
    return MPI_Finalize();
}
