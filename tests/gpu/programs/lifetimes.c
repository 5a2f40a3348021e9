/* Drivers, contexts and allocations come and go under Weft.
 * ranks: 1 2
 * with: WEFT_TRANSPORTS=self,tcp 2
 * with: WEFT_GPU_IPC_LIMIT=400K WEFT_GPU_POOL_LIMIT=0 WEFT_GPU_PIECE_SIZE=8K 3 */
#include "gpu_ring.h"

enum { LONG = 300000 };

static void pass_on_host(void)
{
    int in = -1;
    MPI_Sendrecv(&rank, 1, MPI_INT, right, 0, &in, 1, MPI_INT, left, 0, WORLD, MPI_STATUS_IGNORE);
    CHECK_EQUAL(in, left);
}

/* Weft must neither start the driver nor make a context, since ranks choose their devices later. */
static void driver_comes_late(void)
{
    int count, is_active;
    pass_on_host();
    gpu_load_driver();
    pass_on_host();
    CHECK_EQUAL(cu.DeviceGetCount(&count), CUDA_ERROR_NOT_INITIALIZED);
    CU(Init, 0);
    pass_on_host();
    CU(DevicePrimaryCtxGetState, 0, &(unsigned){0}, &is_active);
    CHECK(!is_active);
    gpu_choose_device(gpu_local_rank());
    for (enum memory_kind kind = 0; kind < MEMORY_KINDS; kind++)
        ring_of_everything(WORLD, kind);
}

/* A new buffer gets an old one's address, with the same size or another, and of any kind. */
static void addresses_come_again(void)
{
    struct typed_buffer lasting = typed_create_plain(DEVICE_MEMORY, 2 * LONG);
    const char *last = NULL;
    int repeats = 0;
    for (int round = 0; round < 12; round++) {
        enum memory_kind kind = round < 8 ? DEVICE_MEMORY : own_memory_kind();
        int bytes = round < 4 ? LONG : (int)random_between(LONG / 2, 2 * LONG);
        struct typed_buffer passing = typed_create_plain(kind, bytes);
        repeats += passing.memory.start == last;
        last = passing.memory.start;
        ring_pass_on(WORLD, &passing, &lasting);
        typed_free(&passing);
        ring_sum(WORLD, kind, bytes / 4);
    }
    CHECK(repeats > 0 || !standin);
    typed_free(&lasting);
}

/* cuMemcpy may return before it is done, and programs count on their MPI to allow for that. */
static void copies_return_early(enum memory_kind kind)
{
    unsigned char *own = pattern_make(rank, LONG), *in = check_allocate(LONG);
    struct gpu_buffer source = gpu_upload(DEVICE_MEMORY, own, LONG), out = gpu_allocate(kind, LONG);
    CU(Memcpy, (CUdeviceptr)out.start, (CUdeviceptr)source.start, LONG);
    MPI_Sendrecv(out.start, LONG, MPI_BYTE, right, 0, in, LONG, MPI_BYTE, left, 0, WORLD,
                 MPI_STATUS_IGNORE);
    pattern_check(in, left, LONG);
    CU(Memcpy, (CUdeviceptr)out.start, (CUdeviceptr)in, LONG);
    MPI_Sendrecv(out.start, LONG, MPI_BYTE, left, 0, own, LONG, MPI_BYTE, right, 0, WORLD,
                 MPI_STATUS_IGNORE);
    pattern_check(own, rank, LONG);
    gpu_free(source);
    gpu_free(out);
    free(own);
    free(in);
}

/* The buffers' context need not be current, and the thread keeps the one that it has. */
static void with_current_context(CUcontext context)
{
    for (enum memory_kind kind = MANAGED_MEMORY; kind < MEMORY_KINDS; kind++) {
        struct typed_buffer data = typed_create_strided(kind, LONG, 8);
        CUcontext after;
        typed_fill(&data, rank);
        CU(CtxSetCurrent, context);
        MPI_Sendrecv_replace(TYPED(data), right, 0, left, 0, WORLD, MPI_STATUS_IGNORE);
        CU(CtxGetCurrent, &after);
        CHECK(after == context);
        CU(CtxSetCurrent, gpu_context);
        typed_expect(&data, left, data.bytes);
        CHECK_TYPED(data);
        typed_free(&data);
    }
}

/* Messages go from one context's buffer to another's, also within a rank. */
static void between_contexts(CUcontext other)
{
    for (int run = 0; run <= 8; run += 8) {
        struct typed_buffer near = typed_create_strided(DEVICE_MEMORY, LONG, run);
        CU(CtxPushCurrent_v2, other);
        struct typed_buffer far = typed_create_strided(DEVICE_MEMORY, LONG, 2 * run);
        CU(CtxPopCurrent_v2, &other);
        ring_pass_on(WORLD, &near, &far);
        ring_pass_on(WORLD, &far, &near);
        ring_pass_on(WORLD, &near, &far);
        typed_free(&near);
        typed_free(&far);
    }
}

static void context_of_its_own(void)
{
    CUcontext own;
    CU(CtxCreate_v2, &own, 0, gpu_device);
    ring_of_everything(WORLD, DEVICE_MEMORY);
    CU(CtxPopCurrent_v2, &own);
    with_current_context(own);
    between_contexts(own);
    MPI_Barrier(WORLD);
    CU(CtxDestroy_v2, own);
    ring_of_everything(WORLD, DEVICE_MEMORY);
}

static void second_device(void)
{
    gpu_choose_device(gpu_local_rank() + 1);
    CUcontext second = gpu_context;
    ring_of_everything(WORLD, DEVICE_MEMORY);
    gpu_choose_device(gpu_local_rank());
    with_current_context(second);
    between_contexts(second);
}

static void reset(bool here)
{
    if (here) {
        CU(DevicePrimaryCtxReset_v2, gpu_device);
        pass_on_host();
        gpu_choose_device(gpu_local_rank());
    } else {
        pass_on_host();
    }
    ring_of_everything(WORLD, DEVICE_MEMORY);
}

int main(void)
{
    join_ring(MPI_THREAD_SINGLE);
    driver_comes_late();
    addresses_come_again();
    with_current_context(NULL);
    context_of_its_own();
    second_device();
    for (enum memory_kind kind = MANAGED_MEMORY; kind < MEMORY_KINDS; kind++) {
        reset(kind % 2 || rank == 0);
        copies_return_early(kind);
    }
    CU(DevicePrimaryCtxReset_v2, gpu_device); /* as many programs do before they finalize */
    return MPI_Finalize();
}
