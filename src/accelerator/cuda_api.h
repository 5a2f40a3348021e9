/* The part of the CUDA driver API that Weft uses, as NVIDIA's manual gives it. So the build needs
 * no toolkit. Handles are plain pointers here, and enumerations are ints. */
#pragma once

#include <stddef.h>

typedef unsigned long long cuda_address;

enum cuda_result {
    CUDA_RESULT_SUCCESS = 0,
    CUDA_RESULT_OUT_OF_MEMORY = 2,
    CUDA_RESULT_NOT_INITIALIZED = 3,
    CUDA_RESULT_DEINITIALIZED = 4,
    CUDA_RESULT_STUB_LIBRARY = 34,
    CUDA_RESULT_NO_DEVICE = 100,
    CUDA_RESULT_NOT_READY = 600,
};

enum cuda_pointer_attribute {
    CUDA_POINTER_CONTEXT = 1,
    CUDA_POINTER_MEMORY_TYPE = 2,
    CUDA_POINTER_SYNC_MEMOPS = 6,
    CUDA_POINTER_BUFFER_ID = 7,
    CUDA_POINTER_IS_MANAGED = 8,
    CUDA_POINTER_DEVICE_ORDINAL = 9,
    CUDA_POINTER_IS_LEGACY_CUDA_IPC_CAPABLE = 10,
    CUDA_POINTER_RANGE_START_ADDR = 11,
    CUDA_POINTER_RANGE_SIZE = 12,
};

enum cuda_memory_type { CUDA_MEMORY_DEVICE = 2, CUDA_MEMORY_UNIFIED = 4 };

enum cuda_flag {
    CUDA_CTX_SYNC_MEMOPS = 0x80,
    CUDA_STREAM_NON_BLOCKING = 1,
    CUDA_EVENT_DISABLE_TIMING = 2,
    CUDA_MEMHOSTALLOC_PORTABLE = 1,
    CUDA_MEMHOSTALLOC_DEVICEMAP = 2,
    CUDA_IPC_MEM_LAZY_ENABLE_PEER_ACCESS = 1,
};

#define CUDA_STREAM_LEGACY ((void *)1)

struct cuda_ipc_handle {
    char bytes[64];
};

struct cuda_uuid {
    char bytes[16];
};

struct cuda_copy_side {
    size_t x, y;
    int memory_type;
    void *host;
    cuda_address device;
    void *array;
    size_t pitch;
};

struct cuda_copy_2d {
    struct cuda_copy_side from, to;
    size_t width, height;
};

/* Each returns an enum cuda_result. Every driver has the first two, which tell that a buffer is the
 * host's. The rest need CUDA 12.1. */
#define CUDA_QUERY_FUNCTIONS(F)                                                                    \
    F(cuGetErrorName, int, const char **)                                                          \
    F(cuPointerGetAttributes, unsigned, int *, void **, cuda_address)

#define CUDA_DEVICE_FUNCTIONS(F)                                                                   \
    F(cuPointerSetAttribute, const void *, int, cuda_address)                                      \
    F(cuCtxGetFlags, unsigned *)                                                                   \
    F(cuCtxSetFlags, unsigned)                                                                     \
    F(cuCtxGetCurrent, void **)                                                                    \
    F(cuCtxPushCurrent_v2, void *)                                                                 \
    F(cuCtxPopCurrent_v2, void **)                                                                 \
    F(cuCtxGetId, void *, unsigned long long *)                                                    \
    F(cuDeviceGet, int *, int)                                                                     \
    F(cuDeviceGetUuid_v2, struct cuda_uuid *, int)                                                 \
    F(cuDevicePrimaryCtxGetState, int, unsigned *, int *)                                          \
    F(cuDevicePrimaryCtxRetain, void **, int)                                                      \
    F(cuDevicePrimaryCtxRelease_v2, int)                                                           \
    F(cuStreamCreate, void **, unsigned)                                                           \
    F(cuStreamQuery, void *)                                                                       \
    F(cuEventCreate, void **, unsigned)                                                            \
    F(cuEventRecord, void *, void *)                                                               \
    F(cuEventQuery, void *)                                                                        \
    F(cuMemAlloc_v2, cuda_address *, size_t)                                                       \
    F(cuMemFree_v2, cuda_address)                                                                  \
    F(cuMemHostAlloc, void **, size_t, unsigned)                                                   \
    F(cuMemFreeHost, void *)                                                                       \
    F(cuMemcpyAsync, cuda_address, cuda_address, size_t, void *)                                   \
    F(cuMemcpy2DAsync_v2, const struct cuda_copy_2d *, void *)                                     \
    F(cuModuleLoadData, void **, const void *)                                                     \
    F(cuModuleGetFunction, void **, void *, const char *)                                          \
    F(cuLaunchKernel, void *, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,          \
      unsigned, void *, void **, void **)                                                          \
    F(cuIpcGetMemHandle, struct cuda_ipc_handle *, cuda_address)                                   \
    F(cuIpcOpenMemHandle_v2, cuda_address *, struct cuda_ipc_handle, unsigned)                     \
    F(cuIpcCloseMemHandle, cuda_address)
