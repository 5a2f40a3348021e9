/* Packing and reducing a strided device buffer, twice: with the kernels, and without them.
 * ranks: 1
 * with: WEFT_GPU_KERNELS=off */
#include "gpu.h"

#include <mpi.h>

enum { ROWS = 3000 };

int main(void)
{
    static int numbers[ROWS][2], column[ROWS], sums[ROWS][2];
    for (int row = 0; row < ROWS; row++) {
        column[row] = numbers[row][0] = row;
        numbers[row][1] = sums[row][1] = -row;
        sums[row][0] = 3 * row;
    }
    MPI_Init(NULL, NULL);
    gpu_start();
    MPI_Datatype type;
    MPI_Type_vector(ROWS, 1, 2, MPI_INT, &type);
    MPI_Type_commit(&type);
    struct gpu_buffer left = gpu_upload(DEVICE_MEMORY, numbers, sizeof numbers);
    struct gpu_buffer right = gpu_upload(DEVICE_MEMORY, numbers, sizeof numbers);
    struct gpu_buffer packed = gpu_allocate(DEVICE_MEMORY, sizeof column);
    for (int round = 0; round < 2; round++) {
        MPI_Pack(left.start, 1, type, packed.start, sizeof column, &(int){0}, MPI_COMM_SELF);
        MPI_Reduce_local(left.start, right.start, 1, type, MPI_SUM);
    }
    CHECK_BUFFER(packed, column);
    CHECK_BUFFER(right, sums);
    MPI_Type_free(&type);
    return MPI_Finalize();
}
