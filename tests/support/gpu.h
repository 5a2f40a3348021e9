/* Buffers in every kind of memory, for tests that run on a GPU or on the driver's stand-in. The
 * driver is loaded by name, so one program serves both. A failed call ends the test. */
#pragma once

#include "check.h"
#include "cuda_driver.h"

#include <dlfcn.h>

/* The driver's calls without their "cu", as in CU(MemAlloc_v2, &start, size). */
#define CUDA_POINTER(name, ...) CUresult (*name)(__VA_ARGS__);
static struct {
    CUDA_CALLS(CUDA_POINTER)
} cu;

#define CU(name, ...) gpu_check_call(cu.name(__VA_ARGS__), #name, __FILE__, __LINE__)

/* NULL on a real GPU. */
static const struct standin_controls *standin;

static CUdevice gpu_device;
static CUcontext gpu_context;

static inline void gpu_check_call(CUresult result, const char *name, const char *file, int line)
{
    const char *error = "an unknown error";
    if (result != CUDA_SUCCESS) {
        cu.GetErrorName(result, &error);
        CHECK_FAIL_AT(file, line, "cu%s gave %s", name, error);
    }
}

/* Does not initialise it. */
static inline void gpu_load_driver(void)
{
    void *library = dlopen("libcuda.so.1", RTLD_NOW);
    if (!library)
        CHECK_FAIL("%s", dlerror());
#define CUDA_BIND(name, ...) CHECK(*(void **)&cu.name = dlsym(library, "cu" #name));
    CUDA_CALLS(CUDA_BIND)
    standin = dlsym(library, "standin_controls");
}

/* Makes the primary context of device `number`, modulo their count, that of the calling thread. */
static inline void gpu_choose_device(int number)
{
    int count = 1;
    CU(DeviceGetCount, &count);
    CU(DeviceGet, &gpu_device, number % count);
    CU(DevicePrimaryCtxRetain, &gpu_context, gpu_device);
    CU(CtxSetCurrent, gpu_context);
}

static inline int gpu_local_rank(void)
{
    const char *text = getenv("MPI_LOCALRANKID");
    return text ? atoi(text) : 0;
}

/* Before or after MPI_Init. The ranks of a host take its devices in turn. */
static inline void gpu_start(void)
{
    gpu_load_driver();
    CU(Init, 0);
    gpu_choose_device(gpu_local_rank());
}

/* For each further thread that uses the functions below. */
static inline void gpu_start_thread(void)
{
    CU(CtxSetCurrent, gpu_context);
}

/* Weft counts those from MANAGED_MEMORY on as a device's. The CPU faults on those after it. */
enum memory_kind {
    HOST_MEMORY,
    PINNED_MEMORY,
    MANAGED_MEMORY,
    DEVICE_MEMORY, /* cuMemAlloc, the only kind with an IPC handle */
    POOL_MEMORY,   /* cuMemAllocAsync */
    MAPPED_MEMORY, /* cuMemMap, in two mappings if it needs more than one granule */
    MEMORY_KINDS
};

static const char *const memory_kind_names[MEMORY_KINDS] = {"host",   "pinned", "managed",
                                                            "device", "pool",   "mapped"};

/* Favours the two kinds that programs use most. */
static inline enum memory_kind random_memory_kind(void)
{
    int64_t draw = random_below(MEMORY_KINDS + 4);
    return draw < MEMORY_KINDS    ? (enum memory_kind)draw
           : draw == MEMORY_KINDS ? HOST_MEMORY
                                  : DEVICE_MEMORY;
}

struct gpu_buffer {
    char *start;
    size_t size;
    enum memory_kind kind;
};

static inline CUmemAllocationProp gpu_mapping_properties(void)
{
    return (CUmemAllocationProp){.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                 .location = {CU_MEM_LOCATION_TYPE_DEVICE, gpu_device}};
}

/* The sizes of the mappings that hold `size` bytes. The second may be 0. */
static inline void gpu_mapping_sizes(size_t size, size_t sizes[2])
{
    CUmemAllocationProp properties = gpu_mapping_properties();
    CU(MemGetAllocationGranularity, &sizes[0], &properties, CU_MEM_ALLOC_GRANULARITY_MINIMUM);
    sizes[1] = size ? (size - 1) / sizes[0] * sizes[0] : 0;
}

static inline CUdeviceptr gpu_map(size_t size)
{
    CUmemAllocationProp properties = gpu_mapping_properties();
    CUmemAccessDesc access = {properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    CUdeviceptr start = 0;
    size_t sizes[2] = {1};
    gpu_mapping_sizes(size, sizes);
    CU(MemAddressReserve, &start, sizes[0] + sizes[1], 0, 0, 0);
    for (int part = 0; part < 2 && sizes[part]; part++) {
        CUmemGenericAllocationHandle handle = 0;
        CU(MemCreate, &handle, sizes[part], &properties, 0);
        CU(MemMap, start + part * sizes[0], sizes[part], 0, handle, 0);
        CU(MemRelease, handle);
    }
    CU(MemSetAccess, start, sizes[0] + sizes[1], &access, 1);
    return start;
}

static inline void gpu_unmap(CUdeviceptr start, size_t size)
{
    size_t sizes[2] = {1};
    gpu_mapping_sizes(size, sizes);
    for (int part = 0; part < 2 && sizes[part]; part++)
        CU(MemUnmap, start + part * sizes[0], sizes[part]);
    CU(MemAddressFree, start, sizes[0] + sizes[1]);
}

/* Its contents are undefined. The size may be 0. */
static inline struct gpu_buffer gpu_allocate(enum memory_kind kind, size_t size)
{
    size_t room = size ? size : 1;
    CUdeviceptr start = 0;
    void *on_host = NULL;
    if (kind == HOST_MEMORY) {
        on_host = check_allocate(room);
    } else if (kind == PINNED_MEMORY) {
        CU(MemHostAlloc, &on_host, room, 0);
    } else if (kind == MANAGED_MEMORY) {
        CU(MemAllocManaged, &start, room, CU_MEM_ATTACH_GLOBAL);
    } else if (kind == DEVICE_MEMORY) {
        CU(MemAlloc_v2, &start, room);
    } else if (kind == POOL_MEMORY) {
        CU(MemAllocAsync, &start, room, CU_STREAM_LEGACY);
        CU(StreamSynchronize, CU_STREAM_LEGACY);
    } else {
        start = gpu_map(room);
    }
    CHECK(on_host || start);
    return (struct gpu_buffer){on_host ? on_host : (char *)start, size, kind};
}

static inline void gpu_free(struct gpu_buffer buffer)
{
    if (buffer.kind == HOST_MEMORY)
        free(buffer.start);
    else if (buffer.kind == PINNED_MEMORY)
        CU(MemFreeHost, buffer.start);
    else if (buffer.kind == POOL_MEMORY)
        CU(MemFreeAsync, (CUdeviceptr)buffer.start, CU_STREAM_LEGACY);
    else if (buffer.kind == MAPPED_MEMORY)
        gpu_unmap((CUdeviceptr)buffer.start, buffer.size);
    else
        CU(MemFree_v2, (CUdeviceptr)buffer.start);
}

/* Between any two kinds of memory. The copy has finished on return. */
static inline void gpu_copy(void *to, const void *from, size_t size)
{
    if (size == 0)
        return;
    CU(Memcpy, (CUdeviceptr)to, (CUdeviceptr)from, size);
    CU(StreamSynchronize, CU_STREAM_LEGACY);
}

/* A new buffer with a copy of `data`. */
static inline struct gpu_buffer gpu_upload(enum memory_kind kind, const void *data, size_t size)
{
    struct gpu_buffer buffer = gpu_allocate(kind, size);
    gpu_copy(buffer.start, data, size);
    return buffer;
}

/* A copy on the host, to be freed. */
static inline void *gpu_download(struct gpu_buffer buffer)
{
    void *data = check_allocate(buffer.size);
    gpu_copy(data, buffer.start, buffer.size);
    return data;
}

/* Compares the whole buffer with `expected`, which is on the host. */
#define CHECK_BUFFER(buffer, expected) gpu_check_buffer(buffer, expected, __FILE__, __LINE__)

static inline void gpu_check_buffer(struct gpu_buffer buffer, const void *expected,
                                    const char *file, int line)
{
    unsigned char *actual = gpu_download(buffer);
    const unsigned char *wanted = expected;
    if (memcmp(actual, wanted, buffer.size) != 0) {
        size_t at = 0;
        while (actual[at] == wanted[at])
            at++;
        CHECK_FAIL_AT(file, line, "byte %zu of %zu in %s memory is %d, not %d", at, buffer.size,
                      memory_kind_names[buffer.kind], actual[at], wanted[at]);
    }
    free(actual);
}
