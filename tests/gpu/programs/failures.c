/* Each driver call of a message fails in turn, on one rank. A rank then gets the right data or an
 * error, the failing rank's error names the call, and the next message is whole.
 * ranks: 1 2
 * with: WEFT_TRANSPORTS=self,tcp 2
 * with: WEFT_GPU_KERNELS=off WEFT_GPU_IPC=off 2
 * labels: standin */
#include "gpu_ring.h"

enum { MOST_CALLS = 6 };

/* When an event fails, nothing tells when the device has done, so no job can safely go on. Nor does
 * a failed question let the message start, which the peer would wait for. */
static const char *const calls[] = {"cuMemcpyAsync", "cuMemcpy2DAsync_v2", "cuLaunchKernel",
                                    "cuIpcGetMemHandle", "cuIpcOpenMemHandle_v2"};

static int errors_seen;

/* Says whether the call was made that often. */
static bool fail_once(const char *call, uint64_t after, int bytes, int run, int failing_rank)
{
    struct typed_buffer out = typed_create_strided(DEVICE_MEMORY, bytes, run);
    struct typed_buffer in = typed_create_strided(DEVICE_MEMORY, bytes, run);
    MPI_Request receive, send = MPI_REQUEST_NULL;
    typed_fill(&out, rank);
    uint64_t before = standin->count(call);
    standin->fail(call, after, rank == failing_rank);
    CHECK_EQUAL(MPI_Irecv(TYPED(in), left, 0, WORLD, &receive), MPI_SUCCESS);
    CHECK_EQUAL(MPI_Isend(TYPED(out), right, 0, WORLD, &send), MPI_SUCCESS);
    for (int side = 0; side < 2; side++) {
        char text[MPI_MAX_ERROR_STRING];
        int error = MPI_Wait(side ? &send : &receive, MPI_STATUS_IGNORE);
        MPI_Error_string(error, text, &(int){0});
        errors_seen += error != MPI_SUCCESS;
        if (error && rank == failing_rank && size > 1)
            CHECK_CONTAINS(text, call);
        if (!error && side == 0) {
            typed_expect(&in, left, bytes);
            CHECK_TYPED(in);
        }
    }
    standin->fail(call, 0, 0);
    int has_failed = standin->count(call) - before > after;
    MPI_Bcast(&has_failed, 1, MPI_INT, failing_rank, WORLD);
    ring_pass_on(WORLD, &out, &in);
    typed_free(&out);
    typed_free(&in);
    return has_failed;
}

int main(void)
{
    static const int sizes[] = {64, 40000, 1200000};
    gpu_start();
    join_ring(MPI_THREAD_SINGLE);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    for (int shape = 0; shape < 2 * COUNT_OF(sizes); shape++)
        for (int call = 0; call < COUNT_OF(calls); call++)
            for (uint64_t after = 0; after < MOST_CALLS; after++)
                if (!fail_once(calls[call], after, sizes[shape / 2], shape % 2 * 16, size - 1))
                    break;
    CHECK(errors_seen > 0 || rank < size - 1);
    return MPI_Finalize();
}
