/* Short collectives reuse their memory, in every form. The library's pools and the memory of its
 * schedules both come from aligned_alloc, which this program counts.
 * ranks: 3
 * labels: plain */
#include "collective_forms.h"

enum { ROUNDS = 150 };

static int allocations;

__attribute__((visibility("default"))) void *aligned_alloc(size_t alignment, size_t size)
{
    void *memory;
    allocations++;
    return posix_memalign(&memory, alignment, size) == 0 ? memory : NULL;
}

static void run_rounds(void)
{
    int in[MOST_RANKS] = {0}, out[MOST_RANKS];
    for (int round = 0; round < ROUNDS; round++) {
        form = (enum form)(round % FORMS);
        RUN(Allreduce, allreduce, in, out, 2, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
        RUN(Scan, scan, in, out, 2, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
        RUN(Alltoall, alltoall, in, 1, MPI_INT, out, 1, MPI_INT, MPI_COMM_WORLD);
    }
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    run_rounds();
    CHECK(allocations > 0);
    allocations = 0;
    run_rounds();
    CHECK(allocations <= 2); /* a pool may grow for a message that arrives earlier than before */
    MPI_Finalize();
    return 0;
}
