/* Wrong one-sided calls give the right error class, and leave memory and the window as they were.
 * ranks: 1 2
 * with: WEFT_TRANSPORTS=self,test TEST_OFFLOAD=1 2
 * errs: epochs */
#include "rma_windows.h"

enum { WORDS = 40000, MARGIN = 16 };

static int rank, size, right, values[2 * WORDS];

#define REFUSED(call, class) CHECK_EQUAL(class_of(call), class)

static void add_nothing(void *in, void *inout, int *count, MPI_Datatype *type)
{
    (void)in, (void)inout, (void)count, (void)type;
}

static void test_arguments(MPI_Win win, MPI_Aint at)
{
    MPI_Op own;
    MPI_Datatype pair;
    int *result = values + 8;
    float real = 0;
    MPI_Op_create(add_nothing, 1, &own);
    MPI_Type_contiguous(2, MPI_INT, &pair);
    MPI_Type_commit(&pair);
    REFUSED(MPI_Put(values, 1, MPI_INT, size, at, 1, MPI_INT, win), MPI_ERR_RANK);
    REFUSED(MPI_Put(values, 2, MPI_INT, right, at, 1, MPI_INT, win), MPI_ERR_TRUNCATE);
    REFUSED(MPI_Get(values, 1, MPI_INT, right, at, 2, MPI_INT, win), MPI_ERR_TRUNCATE);
    REFUSED(MPI_Accumulate(values, 1, MPI_INT, right, at, 1, MPI_INT, own, win), MPI_ERR_OP);
    REFUSED(MPI_Accumulate(&real, 1, MPI_FLOAT, right, at, 1, MPI_FLOAT, MPI_BOR, win), MPI_ERR_OP);
    REFUSED(MPI_Accumulate(&real, 1, MPI_FLOAT, right, at, 1, MPI_INT, MPI_SUM, win), MPI_ERR_TYPE);
    REFUSED(MPI_Fetch_and_op(values, result, pair, right, at, MPI_SUM, win), MPI_ERR_TYPE);
    REFUSED(MPI_Compare_and_swap(&real, &real, &(float){0}, MPI_FLOAT, right, at, win),
            MPI_ERR_TYPE);
    REFUSED(MPI_Put(values, 1, MPI_INT, MPI_PROC_NULL, -1, 1, MPI_INT, win), MPI_SUCCESS);
    REFUSED(MPI_Put(NULL, 0, MPI_INT, right, at - 1, 0, MPI_INT, win), MPI_SUCCESS);
    MPI_Type_free(&pair);
    MPI_Op_free(&own);
}

/* In a dynamic window only the target can tell, so the error may come with the flush. */
static void check_out_of_range(MPI_Win win, int error)
{
    int later = MPI_Win_flush(right, win), class = class_of(error ? error : later);
    CHECK(class == MPI_ERR_RMA_RANGE || class == MPI_ERR_DISP);
    REFUSED(MPI_Win_flush(right, win), MPI_SUCCESS);
}

static void test_ranges(MPI_Win win, MPI_Aint start)
{
    MPI_Datatype wide, backward;
    MPI_Type_vector(2, 1, WORDS, MPI_INT, &wide);
    MPI_Type_vector(2, 1, -1, MPI_INT, &backward);
    MPI_Type_commit(&wide);
    MPI_Type_commit(&backward);
    MPI_Aint end = start + WORDS * (MPI_Aint)sizeof(int);
    check_out_of_range(win, MPI_Put(values, 1, MPI_INT, right, end - 3, 1, MPI_INT, win));
    check_out_of_range(win, MPI_Put(values, 1, MPI_INT, right, start - 1, 1, MPI_INT, win));
    check_out_of_range(win, MPI_Put(values, 1, MPI_INT, right, INT64_MAX, 1, MPI_INT, win));
    check_out_of_range(win, MPI_Put(values, WORDS, MPI_INT, right, start + 4, WORDS, MPI_INT, win));
    check_out_of_range(win, MPI_Get(values, WORDS, MPI_INT, right, start + 4, WORDS, MPI_INT, win));
    check_out_of_range(win, MPI_Get(values, 1, MPI_INT, right, end, 1, MPI_INT, win));
    check_out_of_range(win, MPI_Put(values, 2, MPI_INT, right, start, 1, wide, win));
    check_out_of_range(win, MPI_Put(values, 2, MPI_INT, right, start, 1, backward, win));
    check_out_of_range(win,
                       MPI_Fetch_and_op(values, values + 1, MPI_INT, right, end, MPI_SUM, win));
    check_out_of_range(win, MPI_Accumulate(values, WORDS, MPI_INT, right, start + 4, WORDS, MPI_INT,
                                           MPI_SUM, win));
    MPI_Request request;
    int error = MPI_Rget(values, 1, MPI_INT, right, end, 1, MPI_INT, win, &request);
    check_out_of_range(win, error ? error : MPI_Wait(&request, MPI_STATUS_IGNORE));
    MPI_Type_free(&wide);
    MPI_Type_free(&backward);
}

static void test_epochs(MPI_Win win, MPI_Aint at)
{
    int flag;
    MPI_Group all;
    MPI_Win_get_group(win, &all);
    REFUSED(MPI_Get(values, 1, MPI_INT, right, at, 1, MPI_INT, win), MPI_ERR_RMA_SYNC);
    REFUSED(MPI_Win_unlock(right, win), MPI_ERR_RMA_SYNC);
    REFUSED(MPI_Win_unlock_all(win), MPI_ERR_RMA_SYNC);
    REFUSED(MPI_Win_flush(right, win), MPI_ERR_RMA_SYNC);
    REFUSED(MPI_Win_flush_all(win), MPI_ERR_RMA_SYNC);
    REFUSED(MPI_Win_complete(win), MPI_ERR_RMA_SYNC);
    REFUSED(MPI_Win_wait(win), MPI_ERR_RMA_SYNC);
    REFUSED(MPI_Win_test(win, &flag), MPI_ERR_RMA_SYNC);

    MPI_Win_lock(MPI_LOCK_SHARED, right, 0, win);
    REFUSED(MPI_Win_lock(MPI_LOCK_SHARED, right, 0, win), MPI_ERR_RMA_SYNC);
    REFUSED(MPI_Win_lock_all(0, win), MPI_ERR_RMA_SYNC);
    REFUSED(MPI_Win_start(all, 0, win), MPI_ERR_RMA_SYNC);
    REFUSED(MPI_Win_fence(0, win), MPI_ERR_RMA_SYNC);
    REFUSED(MPI_Win_free(&win), MPI_ERR_RMA_SYNC);
    MPI_Win_unlock(right, win);
    MPI_Barrier(MPI_COMM_WORLD);

    MPI_Win_post(all, 0, win);
    REFUSED(MPI_Win_post(all, 0, win), MPI_ERR_RMA_SYNC);
    REFUSED(MPI_Win_free(&win), MPI_ERR_RMA_SYNC);
    MPI_Win_start(all, 0, win);
    REFUSED(MPI_Win_lock(MPI_LOCK_SHARED, right, 0, win), MPI_ERR_RMA_SYNC);
    MPI_Win_complete(win);
    MPI_Win_wait(win);

    MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
    REFUSED(MPI_Get(values, 1, MPI_INT, right, at, 1, MPI_INT, win), MPI_ERR_RMA_SYNC);
    MPI_Group_free(&all);
}

/* The window is the middle of a larger buffer, and none of that buffer may change. */
static void test_window(enum flavor flavor)
{
    static int buffer[WORDS + 2 * MARGIN];
    int *memory = buffer + MARGIN;
    MPI_Aint own = 0, start, bytes = WORDS * sizeof(int);
    MPI_Win win;
    if (flavor == CREATED) {
        MPI_Win_create(memory, bytes, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    } else if (flavor == ALLOCATED) {
        MPI_Win_allocate(bytes, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &memory, &win);
        memset(memory, 0, bytes);
    } else {
        MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &win);
        MPI_Win_attach(win, memory, bytes);
        MPI_Get_address(memory, &own);
    }
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    MPI_Sendrecv(&own, 1, MPI_AINT, right, 0, &start, 1, MPI_AINT, right, 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
    test_epochs(win, start);
    memset(values, 1, sizeof values);
    MPI_Win_lock_all(0, win);
    test_arguments(win, start);
    test_ranges(win, start);
    MPI_Win_unlock_all(win);
    MPI_Barrier(MPI_COMM_WORLD);
    for (int i = 0; i < WORDS + 2 * MARGIN; i++)
        CHECK(buffer[i] == 0 && memory[i % WORDS] == 0);
    REFUSED(MPI_Win_attach(win, memory + 1, 4),
            flavor == DYNAMIC ? MPI_ERR_RMA_ATTACH : MPI_ERR_RMA_FLAVOR);
    REFUSED(MPI_Win_detach(win, memory + 1), flavor == DYNAMIC ? MPI_ERR_BASE : MPI_ERR_RMA_FLAVOR);
    REFUSED(MPI_Win_free(&win), MPI_SUCCESS);
}

static void test_free_after_refusal(void)
{
    MPI_Win win;
    MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    MPI_Win_fence(0, win);
    int error = rank == 0 ? MPI_Put(values, 1, MPI_INT, right, 64, 1, MPI_INT, win) : 0;
    int later = MPI_Win_free(&win);
    REFUSED(error ? error : later, rank == 0 ? MPI_ERR_RMA_RANGE : MPI_SUCCESS);
    if (later)
        REFUSED(MPI_Win_free(&win), MPI_SUCCESS);
    CHECK(win == MPI_WIN_NULL);
}

static void test_creation(void)
{
    MPI_Win win;
    void *memory;
    MPI_Comm world = MPI_COMM_WORLD;
    MPI_Comm_set_errhandler(world, MPI_ERRORS_RETURN);
    REFUSED(MPI_Win_create(values, -1, 1, MPI_INFO_NULL, world, &win), MPI_ERR_SIZE);
    REFUSED(MPI_Win_create(values, 4, 0, MPI_INFO_NULL, world, &win), MPI_ERR_DISP);
    REFUSED(MPI_Win_create(NULL, 4, 1, MPI_INFO_NULL, world, &win), MPI_ERR_BASE);
    MPI_Aint bytes = rank == size - 1 ? INT64_MAX / 4 : 8;
    REFUSED(MPI_Win_allocate(bytes, 1, MPI_INFO_NULL, world, &memory, &win), MPI_ERR_NO_MEM);
}

/* Lets the test ask for more memory than there is. */
__attribute__((visibility("default"))) const char *__asan_default_options(void)
{
    return "allocator_may_return_null=1";
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    right = (rank + 1) % size;
    for (enum flavor flavor = CREATED; flavor < FLAVORS; flavor++)
        test_window(flavor);
    test_free_after_refusal();
    test_creation();
    return MPI_Finalize();
}
