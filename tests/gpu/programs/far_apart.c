/* Parts of one device buffer lie over 4 GiB apart, which is more than a 32-bit offset or the
 * driver's pitch can hold. Only those parts are ever touched.
 * ranks: 2
 * with: WEFT_GPU_KERNELS=off
 * with: WEFT_TRANSPORTS=self,tcp */
#include "gpu_types.h"

enum { PART = 50000, BYTES = 2 * PART };
static const MPI_Aint DISTANCE = ((MPI_Aint)1 << 32) + 4096 + 8;

static void use_wide_buffer(void)
{
    struct gpu_buffer wide = gpu_allocate(DEVICE_MEMORY, (size_t)DISTANCE + PART);
    struct gpu_buffer low = {wide.start, PART, wide.kind};
    struct gpu_buffer high = {wide.start + DISTANCE, PART, wide.kind};
    unsigned char *pattern = pattern_make(1, BYTES);
    MPI_Datatype backwards;
    MPI_Type_create_hvector(2, PART, -DISTANCE, MPI_BYTE, &backwards);
    MPI_Type_commit(&backwards);
    MPI_Recv(high.start, 1, backwards, 1, 0, WORLD, MPI_STATUS_IGNORE);
    CHECK_BUFFER(high, pattern);
    CHECK_BUFFER(low, pattern + PART);
    MPI_Send(high.start, 1, backwards, 1, 0, WORLD);
    MPI_Send(high.start, PART, MPI_BYTE, 1, 0, WORLD);
    MPI_Type_free(&backwards);
    gpu_free(wide);
    free(pattern);
}

static void use_plain_buffer(void)
{
    struct typed_buffer data = typed_create_plain(DEVICE_MEMORY, BYTES);
    typed_fill(&data, 1);
    MPI_Send(TYPED(data), 0, 0, WORLD);
    for (int bytes = BYTES; bytes >= PART; bytes -= PART) {
        typed_fill(&data, 2);
        MPI_Recv(TYPED(data), 0, 0, WORLD, MPI_STATUS_IGNORE);
        typed_expect(&data, 1, bytes);
        CHECK_TYPED(data);
    }
    typed_free(&data);
}

int main(void)
{
    gpu_start();
    join_ring(MPI_THREAD_SINGLE);
    (rank == 0 ? use_wide_buffer : use_plain_buffer)();
    return MPI_Finalize();
}
