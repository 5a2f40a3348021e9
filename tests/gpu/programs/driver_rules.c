/* The stand-in keeps the driver's rules. What a real driver must do too is also checked on one.
 * With an argument, it breaks the rule of that name, for tests/gpu/test_standin.py.
 * ranks: 2 */
#include "gpu.h"
#include "messages.h"

enum { BYTES = 4000 };

#define ADDRESS(buffer) ((CUdeviceptr)(buffer).start)

static unsigned char *first, *second;
static CUstream stream;

static uint64_t attribute_of(CUpointer_attribute attribute, const void *address)
{
    uint64_t value = 0;
    CU(PointerGetAttributes, 1, &attribute, (void *[]){&value}, (CUdeviceptr)address);
    return value;
}

static void kinds_of_memory(void)
{
    for (enum memory_kind kind = 0; kind < MEMORY_KINDS; kind++) {
        struct gpu_buffer buffer = gpu_upload(kind, first, BYTES);
        const char *inside = buffer.start + 7;
        bool has_context = kind >= PINNED_MEMORY && kind <= DEVICE_MEMORY;
        CHECK_EQUAL(attribute_of(CU_POINTER_ATTRIBUTE_MEMORY_TYPE, inside),
                    kind < MANAGED_MEMORY ? kind : CU_MEMORYTYPE_DEVICE);
        CHECK_EQUAL(attribute_of(CU_POINTER_ATTRIBUTE_IS_MANAGED, inside), kind == MANAGED_MEMORY);
        CHECK_EQUAL(attribute_of(CU_POINTER_ATTRIBUTE_CONTEXT, inside),
                    has_context ? gpu_context : NULL);
        if (kind >= MANAGED_MEMORY) {
            CHECK_EQUAL(attribute_of(CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, inside), buffer.start);
            CHECK_EQUAL(attribute_of(CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE, inside),
                        kind == DEVICE_MEMORY);
        }
        CHECK_BUFFER(buffer, first);
        gpu_free(buffer);
    }
}

static void ids_are_new(void)
{
    struct gpu_buffer old = gpu_allocate(DEVICE_MEMORY, BYTES);
    uint64_t id = attribute_of(CU_POINTER_ATTRIBUTE_BUFFER_ID, old.start);
    gpu_free(old);
    struct gpu_buffer fresh = gpu_allocate(DEVICE_MEMORY, BYTES);
    CHECK(attribute_of(CU_POINTER_ATTRIBUTE_BUFFER_ID, fresh.start) != id);
    CHECK(fresh.start == old.start || !standin);
    gpu_free(fresh);
}

static void work_is_late(void)
{
    struct gpu_buffer from = gpu_upload(PINNED_MEMORY, first, BYTES);
    struct gpu_buffer between = gpu_allocate(DEVICE_MEMORY, BYTES);
    struct gpu_buffer to = gpu_upload(PINNED_MEMORY, first, BYTES);
    CUevent event;
    CU(EventCreate, &event, CU_EVENT_DISABLE_TIMING);
    CU(MemcpyAsync, ADDRESS(between), ADDRESS(from), BYTES, stream);
    CU(EventRecord, event, stream);
    CU(MemcpyAsync, ADDRESS(to), ADDRESS(between), BYTES, stream);
    CHECK_EQUAL(cu.EventQuery(event), CUDA_ERROR_NOT_READY);
    memcpy(from.start, second, BYTES);
    while (cu.EventQuery(event) == CUDA_ERROR_NOT_READY)
        continue;
    CHECK_BUFFER(between, second);
    CHECK_BUFFER(to, first);
    CU(StreamSynchronize, stream);
    CHECK_BUFFER(to, second);

    CU(Memcpy, ADDRESS(between), (CUdeviceptr)first, BYTES);
    CHECK_EQUAL(standin->count("pending"), 1);
    CU(PointerSetAttribute, &(unsigned){1}, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, ADDRESS(between));
    CU(Memcpy, ADDRESS(between), (CUdeviceptr)first, BYTES);
    CHECK_EQUAL(standin->count("pending"), 0);
}

static void failures_come_when_asked(void)
{
    uint64_t before = standin->count("cuDeviceGet");
    standin->fail("cuDeviceGet", 1, 2);
    for (int call = 0; call < 4; call++)
        CHECK_EQUAL(cu.DeviceGet(&(CUdevice){0}, 0) != CUDA_SUCCESS, call == 1 || call == 2);
    CHECK_EQUAL(standin->count("cuDeviceGet"), before + 4);
}

static CUipcMemHandle handle_from_left(struct gpu_buffer own)
{
    CUipcMemHandle handle;
    CU(IpcGetMemHandle, &handle, ADDRESS(own));
    CHECK(cu.IpcOpenMemHandle_v2(&(CUdeviceptr){0}, handle, 1) != CUDA_SUCCESS);
    MPI_Sendrecv_replace(&handle, sizeof handle, MPI_BYTE, right, 0, left, 0, WORLD,
                         MPI_STATUS_IGNORE);
    return handle;
}

static void handles(void)
{
    struct gpu_buffer own = gpu_upload(DEVICE_MEMORY, first, BYTES), theirs = own;
    CUipcMemHandle handle = handle_from_left(own);
    CUdeviceptr start = 0, again = 1;
    CU(IpcOpenMemHandle_v2, &start, handle, 1);
    CU(IpcOpenMemHandle_v2, &again, handle, 1);
    CHECK_EQUAL(again, start);
    CU(IpcCloseMemHandle, start);
    theirs.start = (char *)start;
    CHECK_BUFFER(theirs, first);
    MPI_Barrier(WORLD);
    if (standin) {
        gpu_free(own);
        handle = handle_from_left(gpu_upload(DEVICE_MEMORY, second, BYTES));
        CHECK_BUFFER(theirs, first);
        CHECK_EQUAL(cu.IpcOpenMemHandle_v2(&again, handle, 1), CUDA_ERROR_ALREADY_MAPPED);
        CU(IpcCloseMemHandle, start);
        CU(IpcOpenMemHandle_v2, &start, handle, 1);
        CHECK_BUFFER(((struct gpu_buffer){(char *)start, BYTES, DEVICE_MEMORY}), second);
    }
    CU(IpcCloseMemHandle, start);
    MPI_Barrier(WORLD);
}

static void contexts(void)
{
    unsigned long long before = 0, after = 0;
    struct gpu_buffer buffer = gpu_allocate(DEVICE_MEMORY, BYTES);
    CU(CtxGetId, gpu_context, &before);
    CU(CtxSetCurrent, NULL);
    CHECK_EQUAL(cu.MemAlloc_v2(&(CUdeviceptr){0}, BYTES), CUDA_ERROR_INVALID_CONTEXT);
    CU(DevicePrimaryCtxReset_v2, gpu_device);
    CHECK(cu.CtxGetId(gpu_context, &after) != CUDA_SUCCESS || after != before);
    gpu_choose_device(gpu_local_rank());
    CU(CtxGetId, gpu_context, &after);
    CHECK(after != before);
    CHECK_EQUAL(attribute_of(CU_POINTER_ATTRIBUTE_MEMORY_TYPE, buffer.start), 0);
}

static void break_rule(const char *rule)
{
    struct gpu_buffer from = gpu_allocate(DEVICE_MEMORY, BYTES);
    struct gpu_buffer to = gpu_allocate(DEVICE_MEMORY, BYTES);
    CU(MemcpyAsync, ADDRESS(to), ADDRESS(from), BYTES + (strcmp(rule, "overrun") == 0), stream);
    if (strcmp(rule, "touch") == 0)
        *(volatile char *)to.start = 0;
    if (strcmp(rule, "free") == 0) {
        gpu_free(from);
        gpu_allocate(DEVICE_MEMORY, BYTES);
    }
    if (strcmp(rule, "context") == 0)
        gpu_choose_device(gpu_local_rank() + 1);
    if (strcmp(rule, "destroy") == 0) {
        CUcontext context;
        CU(CtxCreate_v2, &context, 0, gpu_device);
        CU(CtxDestroy_v2, context);
        cu.CtxGetId(context, &(unsigned long long){0});
    }
    if (strcmp(rule, "reset") == 0) {
        CU(DevicePrimaryCtxReset_v2, gpu_device);
        gpu_choose_device(gpu_local_rank());
    }
    CU(StreamSynchronize, stream);
}

int main(int argc, char **argv)
{
    gpu_start();
    CU(StreamCreate, &stream, CU_STREAM_NON_BLOCKING);
    if (argc > 1) {
        break_rule(argv[1]);
        return 0;
    }
    join_ring(MPI_THREAD_SINGLE);
    first = pattern_make(1, BYTES);
    second = pattern_make(2, BYTES);
    kinds_of_memory();
    ids_are_new();
    if (standin) {
        work_is_late();
        failures_come_when_asked();
    }
    handles();
    contexts();
    return MPI_Finalize();
}
