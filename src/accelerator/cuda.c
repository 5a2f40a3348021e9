/* NVIDIA's driver. */
#include "accelerator/cuda_api.h"
#include "accelerator/driver.h"
#include "base/clock.h"
#include "base/dynamic_library.h"
#include "base/error.h"

#include <dlfcn.h>
#include <sched.h>
#include <string.h>

_Static_assert(sizeof(struct cuda_ipc_handle) == IPC_HANDLE_SIZE, "a handle does not fit");

/* A copy of 64 GiB ends within this. A kernel may not, and may even wait for a message. */
enum { LATE_COPY_TIME = 100 * MILLISECOND };

#define POINTER(name, ...) int (*(name))(__VA_ARGS__);
#define SYMBOL(name, ...) {#name, (void *)&cuda.name},

static struct {
    CUDA_QUERY_FUNCTIONS(POINTER)
    CUDA_DEVICE_FUNCTIONS(POINTER)
} cuda;

static bool is_too_old;

static COLD int call_error(const char *call, int result)
{
    const char *name = NULL;
    cuda.cuGetErrorName(result, &name);
    if (result == CUDA_RESULT_OUT_OF_MEMORY)
        return fail(WEFT_ERR_NO_MEM, "%s has failed with %s; leave more of that memory free", call,
                    name);
    return fail(WEFT_ERR_OTHER,
                "%s has failed with %s (%d); the cause may be an earlier kernel, or a GPU buffer "
                "that is too short or has been freed, which compute-sanitizer shows",
                call, name ? name : "an unknown error", result);
}

static int check(const char *call, int result)
{
    return result == CUDA_RESULT_SUCCESS ? 0 : error_nonzero(call_error(call, result));
}

#define CALL(name, ...) check(#name, cuda.name(__VA_ARGS__))

static int leave_context(int error)
{
    void *context;
    KEEP_FIRST(error, CALL(cuCtxPopCurrent_v2, &context));
    return error;
}

static int enter_context(void *context)
{
    return CALL(cuCtxPushCurrent_v2, context);
}

static int load(const char *path)
{
    const struct library_symbol queries[] = {CUDA_QUERY_FUNCTIONS(SYMBOL)};
    const struct library_symbol others[] = {CUDA_DEVICE_FUNCTIONS(SYMBOL)};
    if (!library_load_privately(path, queries, COUNT_OF(queries)))
        return fail(WEFT_ERR_OTHER, "cannot use the CUDA driver (%s); reinstall it", dlerror());
    is_too_old = !library_load_privately(path, others, COUNT_OF(others));
    return 0;
}

/* Memory from a pool or from cuMemMap belongs to a device, but to none of its contexts. The program
 * keeps an active primary context alive. */
static int find_context(int ordinal, void **context)
{
    int device, is_active;
    unsigned flags;
    TRY(CALL(cuDeviceGet, &device, ordinal));
    TRY(CALL(cuDevicePrimaryCtxGetState, device, &flags, &is_active));
    if (is_active) {
        TRY(CALL(cuDevicePrimaryCtxRetain, context, device));
        return CALL(cuDevicePrimaryCtxRelease_v2, device);
    }
    TRY(CALL(cuCtxGetCurrent, context));
    return *context ? 0
                    : fail(WEFT_ERR_BUFFER,
                           "the buffer is on GPU %d, but this thread has no CUDA context; make one "
                           "current before the call",
                           ordinal);
}

static bool means_no_device(int result)
{
    return result == CUDA_RESULT_NOT_INITIALIZED || result == CUDA_RESULT_DEINITIALIZED ||
           result == CUDA_RESULT_STUB_LIBRARY || result == CUDA_RESULT_NO_DEVICE;
}

static int query(uintptr_t address, struct allocation *allocation)
{
    int names[] = {CUDA_POINTER_MEMORY_TYPE,    CUDA_POINTER_IS_MANAGED,
                   CUDA_POINTER_SYNC_MEMOPS,    CUDA_POINTER_IS_LEGACY_CUDA_IPC_CAPABLE,
                   CUDA_POINTER_CONTEXT,        CUDA_POINTER_BUFFER_ID,
                   CUDA_POINTER_DEVICE_ORDINAL, CUDA_POINTER_RANGE_START_ADDR,
                   CUDA_POINTER_RANGE_SIZE};
    unsigned type = 0, is_managed = 0, is_synchronous = 0, has_handle = 0;
    void *context = NULL;
    void *values[] = {
        &type,           &is_managed,          &is_synchronous,    &has_handle,      &context,
        &allocation->id, &allocation->ordinal, &allocation->start, &allocation->size};
    *allocation = (struct allocation){0};
    int result = cuda.cuPointerGetAttributes(COUNT_OF(names), names, values, address);
    if (means_no_device(result))
        return 0;
    TRY(check("cuPointerGetAttributes", result));
    if (type != CUDA_MEMORY_DEVICE && !is_managed)
        return 0;
    if (is_too_old)
        return fail(WEFT_ERR_BUFFER, "the buffer is on a GPU, which needs a driver for CUDA 12.1 "
                                     "or later; update the driver, or copy the data to the host");
    allocation->has_late_copies = !is_synchronous;
    allocation->has_handle = has_handle && !is_managed;
    allocation->is_managed = is_managed;
    allocation->is_of_context = context != NULL;
    if (!context)
        TRY(find_context(allocation->ordinal, &context));
    unsigned long long id;
    TRY(CALL(cuCtxGetId, context, &id));
    allocation->context = context;
    allocation->context_id = id + 1;
    return 0;
}

static int identify(int ordinal, uint64_t *identity)
{
    int device;
    struct cuda_uuid uuid;
    uint64_t halves[2];
    TRY(CALL(cuDeviceGet, &device, ordinal));
    TRY(CALL(cuDeviceGetUuid_v2, &uuid, device));
    memcpy(halves, &uuid, sizeof halves);
    *identity = halves[0] ^ halves[1];
    return 0;
}

/* A pool's allocations come and go too often to wait for each, and cuMemMap's have no such flag. */
static int make_copies_wait(const struct allocation *allocation, bool *has_changed)
{
    unsigned on = true, flags;
    *has_changed = true;
    if (allocation->is_of_context)
        return CALL(cuPointerSetAttribute, &on, CUDA_POINTER_SYNC_MEMOPS, allocation->start);
    TRY(CALL(cuCtxGetFlags, &flags));
    *has_changed = !(flags & CUDA_CTX_SYNC_MEMOPS);
    return *has_changed ? CALL(cuCtxSetFlags, flags | CUDA_CTX_SYNC_MEMOPS) : 0;
}

static int finish_copies(const struct allocation *allocation)
{
    bool has_changed;
    TRY(enter_context(allocation->context));
    int error = make_copies_wait(allocation, &has_changed);
    for (int64_t deadline = clock_now() + LATE_COPY_TIME;
         !error && has_changed && cuda.cuStreamQuery(CUDA_STREAM_LEGACY) == CUDA_RESULT_NOT_READY &&
         clock_now() < deadline;)
        sched_yield();
    return leave_context(error);
}

static int allocate(void *context, size_t size, bool pinned, uintptr_t *address)
{
    void *on_host = NULL;
    cuda_address on_device = 0;
    TRY(enter_context(context));
    int error = pinned ? CALL(cuMemHostAlloc, &on_host, size,
                              CUDA_MEMHOSTALLOC_PORTABLE | CUDA_MEMHOSTALLOC_DEVICEMAP)
                       : CALL(cuMemAlloc_v2, &on_device, size);
    *address = pinned ? (uintptr_t)on_host : on_device;
    return leave_context(error);
}

static void release(void *context, uintptr_t address, bool pinned)
{
    if (enter_context(context) == 0)
        leave_context(pinned ? CALL(cuMemFreeHost, (void *)address) : CALL(cuMemFree_v2, address));
}

static int get_handle(void *context, uintptr_t start, char handle[IPC_HANDLE_SIZE])
{
    TRY(enter_context(context));
    return leave_context(CALL(cuIpcGetMemHandle, (struct cuda_ipc_handle *)handle, start));
}

static int open_handle(void *context, const char handle[IPC_HANDLE_SIZE], uintptr_t *start)
{
    cuda_address address = 0;
    TRY(enter_context(context));
    int error = CALL(cuIpcOpenMemHandle_v2, &address, *(const struct cuda_ipc_handle *)handle,
                     CUDA_IPC_MEM_LAZY_ENABLE_PEER_ACCESS);
    *start = address;
    return leave_context(error);
}

static void close_handle(void *context, uintptr_t start)
{
    if (enter_context(context) == 0)
        leave_context(CALL(cuIpcCloseMemHandle, start));
}

static int load_kernel(void *context, const char *image, const char *name, void **kernel)
{
    void *module;
    TRY(enter_context(context));
    int error = CALL(cuModuleLoadData, &module, image);
    return leave_context(error ? error : CALL(cuModuleGetFunction, kernel, module, name));
}

static int create_stream(void *context, void **stream)
{
    TRY(enter_context(context));
    return leave_context(CALL(cuStreamCreate, stream, CUDA_STREAM_NON_BLOCKING));
}

/* The driver gives a short copy from the host to the compute engine, where it waits for the turn of
 * this process. One of two rows goes to a copy engine. */
static struct row_copy for_copy_engine(struct row_copy copy)
{
    enum { SHORTEST_FOR_COPY_ENGINE = 32 * KIB };
    if (copy.is_from_host && copy.rows == 1 && copy.size < SHORTEST_FOR_COPY_ENGINE &&
        copy.size % 2 == 0) {
        copy.rows = 2;
        copy.size = copy.from_stride = copy.to_stride = copy.size / 2;
    }
    return copy;
}

static int copy(void *context, void *stream, const struct row_copy *wanted)
{
    struct row_copy rows = for_copy_engine(*wanted);
    TRY(enter_context(context));
    if (rows.rows == 1)
        return leave_context(CALL(cuMemcpyAsync, rows.to, rows.from, rows.size, stream));
    struct cuda_copy_2d copy = {
        .from = {.memory_type = CUDA_MEMORY_UNIFIED,
                 .device = rows.from,
                 .pitch = rows.from_stride},
        .to = {.memory_type = CUDA_MEMORY_UNIFIED, .device = rows.to, .pitch = rows.to_stride},
        .width = rows.size,
        .height = rows.rows};
    return leave_context(CALL(cuMemcpy2DAsync_v2, &copy, stream));
}

static int launch(void *context, void *stream, const struct kernel_launch *launch)
{
    void *arguments[] = {launch->arguments};
    TRY(enter_context(context));
    return leave_context(CALL(cuLaunchKernel, launch->kernel, launch->blocks, 1, 1, launch->threads,
                              1, 1, 0, stream, arguments, NULL));
}

static int record_event(void *context, void *stream, void **event)
{
    TRY(enter_context(context));
    int error = *event ? 0 : CALL(cuEventCreate, event, CUDA_EVENT_DISABLE_TIMING);
    return leave_context(error ? error : CALL(cuEventRecord, *event, stream));
}

static int test_event(void *event, bool *is_reached)
{
    int result = cuda.cuEventQuery(event);
    *is_reached = result != CUDA_RESULT_NOT_READY;
    return *is_reached ? check("cuEventQuery", result) : 0;
}

const struct driver cuda_driver = {
    .library = "libcuda.so",
    .node = "/dev/nvidiactl",
    .load = load,
    .query = query,
    .identify = identify,
    .finish_copies = finish_copies,
    .allocate = allocate,
    .release = release,
    .get_handle = get_handle,
    .open_handle = open_handle,
    .close_handle = close_handle,
    .load_kernel = load_kernel,
    .create_stream = create_stream,
    .copy = copy,
    .launch = launch,
    .record_event = record_event,
    .test_event = test_event,
};
