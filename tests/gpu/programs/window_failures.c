/* A driver call that fails at either end of a one-sided operation is an error that names it, and
 * the window works afterwards.
 * ranks: 2
 * labels: standin */
#include "errors.h"
#include "gpu.h"

enum { SHORT = 4, LONG = 32 * 1024 };
enum operation { PUT, GET, ACCUMULATE, FETCH, SWAP, OPERATIONS };
enum epoch { LOCK, REQUEST, FENCE, POST_START, EPOCHS };

static int rank;
static const char *call; /* that is to fail */
static MPI_Win win;
static struct gpu_buffer source, result;

static int operate(enum operation operation, int count, MPI_Request *request)
{
    char *from = source.start, *to = result.start;
    if (operation == PUT)
        return MPI_Put(from, count, MPI_INT, 1, 0, count, MPI_INT, win);
    if (operation == GET)
        return request ? MPI_Rget(to, count, MPI_INT, 1, 0, count, MPI_INT, win, request)
                       : MPI_Get(to, count, MPI_INT, 1, 0, count, MPI_INT, win);
    if (operation == ACCUMULATE)
        return MPI_Accumulate(from, count, MPI_INT, 1, 0, count, MPI_INT, MPI_SUM, win);
    if (operation == SWAP)
        return MPI_Compare_and_swap(from, from, to, MPI_INT, 1, 0, win);
    return request ? MPI_Rget_accumulate(from, count, MPI_INT, to, count, MPI_INT, 1, 0, count,
                                         MPI_INT, MPI_SUM, win, request)
                   : MPI_Get_accumulate(from, count, MPI_INT, to, count, MPI_INT, 1, 0, count,
                                        MPI_INT, MPI_SUM, win);
}

/* Counts the errors that this rank has had, and those of them that name the call. */
static int errors[2];

static int note(int error)
{
    char text[MPI_MAX_ERROR_STRING];
    MPI_Error_string(error, text, &(int){0});
    errors[0] += error != MPI_SUCCESS;
    errors[1] += strstr(text, call) != NULL;
    return error;
}

static void run_passive_epoch(enum operation operation, int count, bool with_request)
{
    MPI_Request request = MPI_REQUEST_NULL;
    CHECK_WORKS(MPI_Win_lock(MPI_LOCK_SHARED, 1, 0, win));
    note(operate(operation, count, with_request ? &request : NULL));
    bool has_result = request != MPI_REQUEST_NULL;
    if (has_result) /* so that the last reply comes before the device has stored the first */
        standin->hold(0.005);
    int early = note(MPI_Wait(&request, MPI_STATUS_IGNORE));
    CHECK(!has_result || standin->count("pending") == 0); /* the buffer may be freed now */
    int late = note(MPI_Win_unlock(1, win));
    CHECK(!has_result || !late || early);
}

static void run_epoch(enum epoch epoch, enum operation operation, int count)
{
    MPI_Group all, other;
    MPI_Win_get_group(win, &all);
    MPI_Group_excl(all, 1, &rank, &other);
    if (epoch == FENCE) {
        CHECK_WORKS(MPI_Win_fence(MPI_MODE_NOPRECEDE, win));
        note(rank == 0 ? operate(operation, count, NULL) : MPI_SUCCESS);
        note(MPI_Win_fence(MPI_MODE_NOSUCCEED, win));
    } else if (epoch == POST_START && rank == 0) {
        CHECK_WORKS(MPI_Win_start(other, 0, win));
        note(operate(operation, count, NULL));
        note(MPI_Win_complete(win));
    } else if (epoch == POST_START) {
        CHECK_WORKS(MPI_Win_post(other, 0, win));
        note(MPI_Win_wait(win));
    } else if (rank == 0) {
        run_passive_epoch(operation, count, epoch == REQUEST);
    }
    MPI_Group_free(&all);
    MPI_Group_free(&other);
    MPI_Barrier(MPI_COMM_WORLD);
}

/* Says whether the rank made more than `after` such calls. */
static bool fail_once(enum epoch epoch, enum operation operation, int count, int failing_rank,
                      uint64_t after)
{
    uint64_t before = standin->count(call);
    standin->fail(call, after, rank == failing_rank);
    MPI_Barrier(MPI_COMM_WORLD);
    errors[0] = errors[1] = 0;
    run_epoch(epoch, operation, count);
    int has_failed = rank == failing_rank && standin->count(call) > before + after;
    standin->fail(call, 0, 0);
    MPI_Allreduce(MPI_IN_PLACE, &has_failed, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    MPI_Allreduce(MPI_IN_PLACE, errors, 2, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    if ((errors[0] > 0) != has_failed || (errors[1] > 0) != has_failed)
        CHECK_FAIL("%s on rank %d, in epoch %d and operation %d of %d: %d errors, %d with its name",
                   call, failing_rank, epoch, operation, count, errors[0], errors[1]);
    return has_failed;
}

/* Has each call of each rank fail in turn, and counts those. */
static int fail_each_call(enum epoch epoch, enum operation operation, int count)
{
    int failures = 0;
    for (int way = 0; way < 4; way++) {
        call = way / 2 ? "cuLaunchKernel" : "cuMemcpyAsync";
        for (uint64_t after = 0; fail_once(epoch, operation, count, way % 2, after); after++)
            failures++;
    }
    return failures;
}

static void fail_each_way(enum memory_kind own, enum memory_kind exposed)
{
    int failures = 0, *zeros = check_allocate(LONG * sizeof(int));
    struct gpu_buffer memory = gpu_upload(exposed, zeros, LONG * sizeof(int));
    source = gpu_upload(own, zeros, memory.size);
    result = gpu_upload(own, zeros, memory.size);
    MPI_Win_create(memory.start, (MPI_Aint)memory.size, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    for (enum epoch epoch = LOCK; epoch < EPOCHS; epoch++)
        for (enum operation operation = PUT; operation < OPERATIONS; operation++)
            failures +=
                fail_each_call(epoch, operation, SHORT) + fail_each_call(epoch, operation, LONG);
    CHECK(failures >= EPOCHS * OPERATIONS * 2);
    CHECK_WORKS(MPI_Win_free(&win));
    free(zeros);
    gpu_free(memory);
    gpu_free(source);
    gpu_free(result);
}

int main(int argc, char **argv)
{
    gpu_start();
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    fail_each_way(HOST_MEMORY, DEVICE_MEMORY);
    fail_each_way(DEVICE_MEMORY, HOST_MEMORY);
    fail_each_way(DEVICE_MEMORY, DEVICE_MEMORY);
    fail_each_way(POOL_MEMORY, POOL_MEMORY);
    return MPI_Finalize();
}
