/* What a window on a device shows the program, and which ways its data takes.
 * ranks: 2 */
#include "errors.h"
#include "gpu.h"
#include "pvar.h"

enum { COUNT = 256 * 1024, BYTES = COUNT * sizeof(int), LONG_COUNT = 17 * COUNT + 3 };

static int rank;
static bool shares_memory;

static struct gpu_buffer upload_series(int count, int factor)
{
    int *values = check_allocate(count * sizeof(int));
    for (int i = 0; i < count; i++)
        values[i] = i * factor;
    struct gpu_buffer buffer = gpu_upload(DEVICE_MEMORY, values, count * sizeof(int));
    free(values);
    return buffer;
}

static void check_series(struct gpu_buffer buffer, int factor)
{
    int *values = gpu_download(buffer);
    for (int i = 0; i < (int)(buffer.size / sizeof(int)); i++)
        CHECK_EQUAL(values[i], i * factor);
    free(values);
}

static MPI_Win expose(struct gpu_buffer buffer)
{
    MPI_Win win;
    MPI_Win_create(buffer.start, (MPI_Aint)buffer.size, sizeof(int), MPI_INFO_NULL, MPI_COMM_WORLD,
                   &win);
    return win;
}

static void gives_plain_addresses(void)
{
    struct gpu_buffer memory = upload_series(COUNT, 0);
    MPI_Win win = expose(memory);
    char *base = NULL;
    MPI_Win_get_attr(win, MPI_WIN_BASE, &base, &(int){0});
    CHECK_EQUAL(base, memory.start);
    MPI_Win_shared_query(win, rank, &(MPI_Aint){0}, &(int){0}, &base);
    CHECK_EQUAL(base, memory.start);
    MPI_Win_free(&win);
    gpu_free(memory);
}

static void checks_attached_ranges(void)
{
    struct gpu_buffer memory = upload_series(COUNT, 0), own = upload_series(COUNT, 1);
    MPI_Aint start, other;
    MPI_Win win;
    MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    CHECK_WORKS(MPI_Win_attach(win, memory.start, BYTES / 2));
    CHECK_FAILS(MPI_Win_attach(win, memory.start + 8, 8), MPI_ERR_RMA_ATTACH);
    MPI_Get_address(memory.start, &start);
    MPI_Sendrecv(&start, 1, MPI_AINT, !rank, 0, &other, 1, MPI_AINT, !rank, 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
    MPI_Win_lock_all(0, win);
    for (int count = 2; count <= COUNT / 2; count += COUNT / 4) {
        MPI_Aint last = other + BYTES / 2 - 4;
        CHECK_WORKS(MPI_Accumulate(own.start, 1, MPI_INT, !rank, other, 1, MPI_INT, MPI_SUM, win));
        CHECK_WORKS(MPI_Put(own.start, count, MPI_INT, !rank, last, count, MPI_INT, win));
        CHECK_FAILS(MPI_Win_flush(!rank, win), MPI_ERR_RMA_RANGE);
        CHECK_WORKS(MPI_Get(own.start, count, MPI_INT, !rank, last, count, MPI_INT, win));
        CHECK_FAILS(MPI_Win_flush(!rank, win), MPI_ERR_RMA_RANGE);
    }
    CHECK_WORKS(MPI_Win_unlock_all(win));
    MPI_Barrier(MPI_COMM_WORLD);
    check_series(memory, 0);
    check_series(own, 1);
    CHECK_WORKS(MPI_Win_detach(win, memory.start));
    MPI_Win_free(&win);
    gpu_free(memory);
    gpu_free(own);
}

/* With a large lower bound in its type, a buffer's address is below 0. */
static void takes_addresses_below_zero(enum memory_kind kind)
{
    int values[] = {7, 0}, *memory;
    struct gpu_buffer own = gpu_upload(kind, values, sizeof values);
    char *below_zero = (char *)(intptr_t)-64;
    MPI_Datatype types[2];
    MPI_Win win;
    for (int i = 0; i < 2; i++) {
        MPI_Aint place = (MPI_Aint)(own.start + i * sizeof(int)) + 64;
        MPI_Type_create_hindexed_block(1, 1, &place, MPI_INT, &types[i]);
        MPI_Type_commit(&types[i]);
    }
    MPI_Win_allocate(sizeof(int), 1, MPI_INFO_NULL, MPI_COMM_WORLD, &memory, &win);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, !rank, 0, win);
    MPI_Put(below_zero, 1, types[0], !rank, 0, 1, MPI_INT, win);
    MPI_Win_flush(!rank, win);
    MPI_Accumulate(below_zero, 1, types[0], !rank, 0, 1, MPI_INT, MPI_SUM, win);
    MPI_Win_flush(!rank, win);
    MPI_Get(below_zero, 1, types[1], !rank, 0, 1, MPI_INT, win);
    MPI_Win_unlock(!rank, win);
    values[1] = 14;
    CHECK_BUFFER(own, values);
    MPI_Win_free(&win);
    for (int i = 0; i < 2; i++)
        MPI_Type_free(&types[i]);
    gpu_free(own);
}

/* After the first access, the target does nothing, and a strided put is one launch. */
static void copies_by_ipc(void)
{
    struct gpu_buffer memory = upload_series(2 * COUNT, 0), own = upload_series(COUNT, 1);
    struct gpu_buffer back = upload_series(COUNT, 0);
    MPI_Datatype column;
    MPI_Type_vector(COUNT, 1, 2, MPI_INT, &column);
    MPI_Type_commit(&column);
    MPI_Win win = expose(memory);
    MPI_Win_lock_all(0, win);
    MPI_Put(own.start, 1, MPI_INT, !rank, 0, 1, MPI_INT, win);
    MPI_Win_flush(!rank, win);
    MPI_Barrier(MPI_COMM_WORLD);
    struct pvar by_ipc = pvar_start("gpu_window_ipc_bytes"),
                opened = pvar_start("gpu_handles_opened");
    uint64_t work = standin ? standin->count("work") : 0;
    MPI_Put(own.start, COUNT, MPI_INT, !rank, 0, 1, column, win);
    MPI_Win_flush(!rank, win);
    MPI_Get(back.start, COUNT, MPI_INT, !rank, 0, 1, column, win);
    MPI_Win_unlock_all(win);
    check_series(back, 1);
    CHECK_EQUAL(pvar_end(by_ipc), shares_memory ? 2 * BYTES : 0);
    CHECK_EQUAL(pvar_end(opened), shares_memory);
    if (standin && shares_memory)
        CHECK_EQUAL(standin->count("work") - work, 2);
    MPI_Win_free(&win);
    MPI_Type_free(&column);
    gpu_free(memory);
    gpu_free(own);
    gpu_free(back);
}

/* Longer than one message of an accumulate, and than the pieces in which frames are staged. */
static void accumulates_long_arrays(void)
{
    struct gpu_buffer memory = upload_series(LONG_COUNT, 1), own = upload_series(LONG_COUNT, 2);
    struct gpu_buffer before = upload_series(2 * COUNT, 0);
    MPI_Win win = expose(memory);
    MPI_Request request;
    if (rank == 0) {
        MPI_Win_lock(MPI_LOCK_SHARED, 1, 0, win);
        MPI_Get_accumulate(own.start, 2 * COUNT, MPI_INT, before.start, 2 * COUNT, MPI_INT, 1, 0,
                           2 * COUNT, MPI_INT, MPI_MIN, win);
        MPI_Win_flush(1, win);
        struct pvar staged = pvar_start("gpu_staged_window_bytes");
        MPI_Raccumulate(own.start, LONG_COUNT, MPI_INT, 1, 0, LONG_COUNT, MPI_INT, MPI_SUM, win,
                        &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        CHECK_EQUAL(pvar_end(staged), 0);
        gpu_copy(own.start, memory.start, own.size);
        MPI_Win_unlock(1, win);
        check_series(before, 1);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    check_series(memory, rank == 0 ? 1 : 3);
    MPI_Win_free(&win);
    gpu_free(memory);
    gpu_free(own);
    gpu_free(before);
}

/* While the target's device is busy, the origin waits rather than fill the target's memory. */
static void holds_back_a_fast_origin(void)
{
    enum { UPDATES = 2000 };
    struct gpu_buffer memory = upload_series(2, 0);
    MPI_Win win = expose(memory);
    struct pvar flushes = pvar_start("rma_acknowledgements");
    MPI_Win_lock_all(0, win);
    for (int i = 0; rank == 0 && i < UPDATES; i++) {
        static const int one = 1;
        MPI_Accumulate(&one, 1, MPI_INT, 1, 1, 1, MPI_INT, MPI_SUM, win);
        if (i == 0)
            MPI_Win_flush(1, win);
    }
    MPI_Win_unlock_all(win);
    CHECK(pvar_end(flushes) >= (rank == 0 ? UPDATES / 256 : 0));
    MPI_Barrier(MPI_COMM_WORLD);
    check_series(memory, rank == 0 ? 0 : UPDATES);
    MPI_Win_free(&win);
    gpu_free(memory);
}

/* Accumulates on the host, on two devices, and on all three at once, keep their order. */
static void orders_across_memories(void)
{
    enum { PLACES = 3, STEPS = 60 };
    struct gpu_buffer places[PLACES];
    MPI_Aint addresses[PLACES];
    unsigned model[PLACES] = {0}, operands[STEPS][PLACES];
    MPI_Datatype all;
    MPI_Win win;
    MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_SELF, &win);
    for (int i = 0; i < PLACES; i++) {
        gpu_choose_device(i);
        places[i] = gpu_upload(i < 2 ? DEVICE_MEMORY : HOST_MEMORY, model, sizeof *model);
        MPI_Win_attach(win, places[i].start, sizeof *model);
        MPI_Get_address(places[i].start, &addresses[i]);
    }
    MPI_Type_create_hindexed_block(PLACES, 1, addresses, MPI_UNSIGNED, &all);
    MPI_Type_commit(&all);
    MPI_Win_fence(0, win);
    for (int step = 0; step < STEPS; step++) {
        int place = (int)random_below(PLACES + 1);
        for (int i = 0; i < PLACES; i++) {
            unsigned operand = operands[step][i] = (unsigned)random_next() | 1;
            model[i] = place == PLACES ? model[i] + operand : model[i] * (place == i ? operand : 1);
        }
        if (place == PLACES)
            MPI_Accumulate(operands[step], PLACES, MPI_UNSIGNED, 0, 0, 1, all, MPI_SUM, win);
        else
            MPI_Accumulate(&operands[step][place], 1, MPI_UNSIGNED, 0, addresses[place], 1,
                           MPI_UNSIGNED, MPI_PROD, win);
    }
    MPI_Win_fence(0, win);
    for (int i = 0; i < PLACES; i++)
        CHECK_BUFFER(places[i], &model[i]);
    MPI_Win_free(&win);
    MPI_Type_free(&all);
    for (int i = 0; i < PLACES; i++)
        gpu_free(places[i]);
}

/* The driver refuses a copy that goes on from one allocation into the next. */
static void crosses_adjacent_regions(void)
{
    enum { MOST_TRIES = 16 };
    struct gpu_buffer tries[MOST_TRIES] = {upload_series(COUNT / 2, 0)};
    int last = 0;
    do
        tries[++last] = upload_series(COUNT / 2, 0);
    while (last < MOST_TRIES - 1 && tries[last].start != tries[last - 1].start + BYTES / 2);
    bool are_adjacent = tries[last].start == tries[last - 1].start + BYTES / 2;
    CHECK(are_adjacent || !standin);
    struct gpu_buffer own = upload_series(COUNT, 1), back = upload_series(COUNT, 0);
    MPI_Aint start = are_adjacent ? (MPI_Aint)tries[last - 1].start : 0, other = 0;
    MPI_Win win;
    MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    MPI_Win_attach(win, tries[last - 1].start, BYTES / 2);
    MPI_Win_attach(win, tries[last].start, BYTES / 2);
    MPI_Sendrecv(&start, 1, MPI_AINT, !rank, 0, &other, 1, MPI_AINT, !rank, 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
    if (other) {
        MPI_Win_lock(MPI_LOCK_SHARED, !rank, 0, win);
        MPI_Put(own.start, COUNT, MPI_INT, !rank, other, COUNT, MPI_INT, win);
        MPI_Win_flush(!rank, win);
        MPI_Accumulate(own.start + 4, COUNT - 1, MPI_INT, !rank, other + 4, COUNT - 1, MPI_INT,
                       MPI_SUM, win);
        MPI_Win_flush(!rank, win);
        MPI_Get(back.start, COUNT, MPI_INT, !rank, other, COUNT, MPI_INT, win);
        MPI_Win_unlock(!rank, win);
        check_series(back, 2);
    }
    MPI_Win_free(&win);
    for (int i = 0; i <= last; i++)
        gpu_free(tries[i]);
    gpu_free(own);
    gpu_free(back);
}

int main(int argc, char **argv)
{
    const char *transports = getenv("WEFT_TRANSPORTS");
    shares_memory = !transports || strstr(transports, "shm");
    gpu_start();
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    copies_by_ipc();
    gives_plain_addresses();
    takes_addresses_below_zero(HOST_MEMORY);
    takes_addresses_below_zero(DEVICE_MEMORY);
    checks_attached_ranges();
    accumulates_long_arrays();
    holds_back_a_fast_origin();
    crosses_adjacent_regions();
    orders_across_memories();
    return MPI_Finalize();
}
