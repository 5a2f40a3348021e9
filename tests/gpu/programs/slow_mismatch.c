/* A rank learns of a mismatched collective while its device is still copying its operand.
 * ranks: 2
 * labels: standin */
#include "gpu_ring.h"

static void reduce_with_other_ops(bool blocks)
{
    MPI_Comm comm;
    MPI_Request request;
    MPI_Op op = rank ? MPI_MAX : MPI_SUM;
    int class;
    struct gpu_buffer data = gpu_upload(rank ? HOST_MEMORY : DEVICE_MEMORY, &rank, sizeof rank);
    MPI_Comm_dup(WORLD, &comm);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    MPI_Allreduce(MPI_IN_PLACE, data.start, 1, MPI_INT, MPI_SUM, comm);
    standin->hold(0.3);
    if (!blocks)
        MPI_Iallreduce(MPI_IN_PLACE, data.start, 1, MPI_INT, op, comm, &request);
    MPI_Error_class(blocks ? MPI_Allreduce(MPI_IN_PLACE, data.start, 1, MPI_INT, op, comm)
                           : MPI_Wait(&request, MPI_STATUS_IGNORE),
                    &class);
    CHECK_EQUAL(class, MPI_ERR_OP);
    MPI_Barrier(WORLD);
    MPI_Comm_free(&comm);
    gpu_free(data);
}

int main(void)
{
    setenv("WEFT_DEADLOCK_DELAY", "40", 1);
    setenv("WEFT_DEADLOCK", "off", 1);
    gpu_start();
    join_ring(MPI_THREAD_SINGLE);
    reduce_with_other_ops(true);
    reduce_with_other_ops(false);
    return MPI_Finalize();
}
