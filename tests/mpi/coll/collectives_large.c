/* Counts and displacements beyond 2^31, over messages and over shared memory.
 * ranks: 2
 * with: WEFT_COLL_SHARED_LIMIT=0
 * labels: heavy plain
 * seconds: 180 */
#include "check.h"

#include <mpi.h>

enum { STEP = 1 << 20 };
static const MPI_Count COUNT = ((MPI_Count)1 << 31) + STEP + 1;

static void check_samples(const uint8_t *bytes, int factor)
{
    for (MPI_Count index = 0; index < COUNT; index += STEP)
        CHECK_EQUAL(bytes[index], (uint8_t)(factor * (index / STEP % 251 + 1)));
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    int rank;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    uint8_t *bytes = check_allocate(COUNT);
    for (MPI_Count index = 0; rank == 0 && index < COUNT; index += STEP)
        bytes[index] = (uint8_t)(index / STEP % 251 + 1);

    MPI_Bcast_c(bytes, COUNT, MPI_UINT8_T, 0, MPI_COMM_WORLD);
    check_samples(bytes, 1);
    MPI_Allreduce_c(MPI_IN_PLACE, bytes, COUNT, MPI_UINT8_T, MPI_SUM, MPI_COMM_WORLD);
    check_samples(bytes, 2);

    uint8_t own = (uint8_t)(rank + 7);
    MPI_Allgatherv_c(&own, 1, MPI_UINT8_T, bytes, (MPI_Count[]){1, 1}, (MPI_Aint[]){COUNT - 1, 0},
                     MPI_UINT8_T, MPI_COMM_WORLD);
    CHECK(bytes[COUNT - 1] == 7 && bytes[0] == 8);
    free(bytes);
    MPI_Finalize();
    return 0;
}
