/* What Weft asks of the driver: little work for a message, each handle once, nothing but a question
 * for a host buffer, and no wait while it holds a lock.
 * ranks: 2
 * with: STANDIN_DEVICES=1 WEFT_GPU_KERNELS=off
 * with: WEFT_TRANSPORTS=self,tcp
 * labels: standin */
#include "gpu_ring.h"

#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

enum { MEBIBYTE = 1 << 20, HANDFUL = 8, REPEATS = 10 };

static uint64_t count_of(const char *name)
{
    return standin->count(name);
}

#define CHECK_AT_MOST(actual, most)                                                                \
    ((actual) <= (uint64_t)(most) ? (void)0 : CHECK_FAIL("%s is %" PRIu64, #actual, actual))

static void pass_on(struct typed_buffer *out, struct typed_buffer *in)
{
    MPI_Sendrecv(TYPED(*out), right, 0, TYPED(*in), left, 0, WORLD, MPI_STATUS_IGNORE);
}

static void host_buffers(void)
{
    struct typed_buffer out = typed_create_plain(HOST_MEMORY, MEBIBYTE);
    struct typed_buffer in = typed_create_strided(PINNED_MEMORY, MEBIBYTE, 8);
    uint64_t questions = count_of("cuPointerGetAttributes");
    pass_on(&out, &in);
    CHECK_AT_MOST(count_of("cuPointerGetAttributes") - questions, 2);
    CHECK_EQUAL(count_of("work") + count_of("cuStreamCreate") + count_of("cuModuleLoadData"), 0);
    CHECK_EQUAL(count_of("cuInit"), 1);
    typed_free(&out);
    typed_free(&in);
}

/* Each rank sends one message and receives one. */
static void repeated_exchange(enum memory_kind kind, int run)
{
    static const char *const only_at_first[] = {
        "cuIpcGetMemHandle", "cuIpcOpenMemHandle_v2", "cuIpcCloseMemHandle", "cuMemAlloc_v2",
        "cuMemHostAlloc",    "cuModuleLoadData",      "cuStreamCreate",      "waits"};
    struct typed_buffer out = typed_create_strided(kind, MEBIBYTE, run);
    struct typed_buffer in = typed_create_strided(kind, MEBIBYTE, run);
    uint64_t work = count_of("work"), before[COUNT_OF(only_at_first)];
    ring_pass_on(WORLD, &out, &in);
    CHECK_AT_MOST(count_of("work") - work, 2 * HANDFUL);

    for (int at = 0; at < COUNT_OF(before); at++)
        before[at] = count_of(only_at_first[at]);
    for (int time = 0; time < 3 * REPEATS; time++)
        pass_on(&out, &in);
    /* The pools may still grow by the blocks that happen to be in use at once. */
    for (int at = 0; at < COUNT_OF(before); at++)
        if (count_of(only_at_first[at]) - before[at] > (run || kind != DEVICE_MEMORY ? HANDFUL : 2))
            CHECK_FAIL("%s is repeated for %s memory", only_at_first[at], memory_kind_names[kind]);
    typed_free(&out);
    typed_free(&in);
}

/* Either rank of a message may be the one that copies. */
static void each_handle_once(void)
{
    struct typed_buffer out = typed_create_plain(DEVICE_MEMORY, MEBIBYTE);
    struct typed_buffer in = typed_create_plain(DEVICE_MEMORY, MEBIBYTE);
    uint64_t work = count_of("work");
    for (int time = 0; time < REPEATS; time++)
        ring_pass_on(WORLD, &out, &in);
    uint64_t totals[] = {count_of("cuIpcGetMemHandle"), count_of("cuIpcOpenMemHandle_v2"),
                         count_of("work") - work};
    MPI_Allreduce(MPI_IN_PLACE, totals, COUNT_OF(totals), MPI_UINT64_T, MPI_SUM, WORLD);
    CHECK_EQUAL(totals[0], size);
    CHECK_EQUAL(totals[1], size);
    CHECK_EQUAL(totals[2], size * REPEATS);
    typed_free(&out);
    typed_free(&in);
}

/* A mapping keeps freed memory allocated, so it must go even if no more device data moves. */
static void idle_mappings_are_closed(void)
{
    int is_open = true;
    for (int round = 0; is_open; round++) {
        CHECK(round < 1000);
        if (round % size == rank)
            usleep(20000);
        is_open = count_of("mappings") > 0;
        MPI_Allreduce(MPI_IN_PLACE, &is_open, 1, MPI_INT, MPI_LOR, WORLD);
    }
}

/* Nor may they pile up while it does. */
static void mappings_are_closed(void)
{
    enum { BUFFERS = 30 };
    uint64_t before = count_of("mappings");
    for (int time = 0; time < BUFFERS; time++)
        ring_message(WORLD, DEVICE_MEMORY, MEBIBYTE / 4, 0);
    CHECK_AT_MOST(count_of("mappings"), before + HANDFUL);
}

static void *take_lock(void *unused)
{
    MPI_Datatype type;
    MPI_Type_contiguous(2, MPI_INT, &type);
    MPI_Type_free(&type);
    MPI_Iprobe(MPI_ANY_SOURCE, 99, WORLD, &(int){0}, MPI_STATUS_IGNORE);
    return unused;
}

static _Atomic int waits_checked;

/* Never returns if the caller holds a lock of Weft's. The other thread's poll may wait too. */
static void let_another_thread_in(const char *name)
{
    static atomic_flag is_checking = ATOMIC_FLAG_INIT;
    pthread_t thread;
    if (strcmp(name, "cuMemcpy") == 0 || strcmp(name, "cuStreamSynchronize") == 0 ||
        atomic_flag_test_and_set(&is_checking))
        return;
    struct timespec deadline = {.tv_sec = time(NULL) + 30};
    CHECK_EQUAL(pthread_create(&thread, NULL, take_lock, NULL), 0);
    if (pthread_timedjoin_np(thread, NULL, &deadline) != 0)
        CHECK_FAIL("%s, which may wait for the device, is called under a lock", name);
    waits_checked++;
    atomic_flag_clear(&is_checking);
}

static void no_wait_under_lock(void)
{
    gpu_choose_device(gpu_local_rank() + 1); /* where Weft has nothing yet */
    standin->on_wait(let_another_thread_in);
    for (enum memory_kind kind = MANAGED_MEMORY; kind < MEMORY_KINDS; kind++)
        ring_of_everything(WORLD, kind);
    ring_of_everything(WORLD, rank ? DEVICE_MEMORY : HOST_MEMORY);
    standin->on_wait(NULL);
    CHECK(waits_checked > 0);
}

int main(void)
{
    gpu_start();
    join_ring(MPI_THREAD_MULTIPLE);
    host_buffers();
    if (ranks_share_memory())
        each_handle_once();
    idle_mappings_are_closed();
    for (int run = 0; run <= 8; run += 8) {
        repeated_exchange(DEVICE_MEMORY, run);
        repeated_exchange(POOL_MEMORY, run);
    }
    mappings_are_closed();
    no_wait_under_lock();
    MPI_Finalize();
    CHECK_EQUAL(count_of("pending"), 0);
    return 0;
}
