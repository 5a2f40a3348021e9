/* The part of CUDA's driver API that the tests call and their stand-in provides. Names and values
 * are NVIDIA's, and tests/gpu/test_declarations.py holds them against cuda.h. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define CUDA_RESULTS(X)                                                                            \
    X(CUDA_SUCCESS, 0)                                                                             \
    X(CUDA_ERROR_INVALID_VALUE, 1)                                                                 \
    X(CUDA_ERROR_OUT_OF_MEMORY, 2)                                                                 \
    X(CUDA_ERROR_NOT_INITIALIZED, 3)                                                               \
    X(CUDA_ERROR_INVALID_DEVICE, 101)                                                              \
    X(CUDA_ERROR_INVALID_CONTEXT, 201)                                                             \
    X(CUDA_ERROR_ALREADY_MAPPED, 208)                                                              \
    X(CUDA_ERROR_INVALID_PTX, 218)                                                                 \
    X(CUDA_ERROR_INVALID_HANDLE, 400)                                                              \
    X(CUDA_ERROR_NOT_FOUND, 500)                                                                   \
    X(CUDA_ERROR_NOT_READY, 600)                                                                   \
    X(CUDA_ERROR_CONTEXT_IS_DESTROYED, 709)                                                        \
    X(CUDA_ERROR_NOT_SUPPORTED, 801)                                                               \
    X(CUDA_ERROR_UNKNOWN, 999)

#ifndef CUDA_VERSION /* cuda.h has defined these */

#define CUDA_ENUMERATOR(name, value) name = value,
typedef enum { CUDA_RESULTS(CUDA_ENUMERATOR) } CUresult;

typedef int CUdevice;
typedef unsigned long long CUdeviceptr, CUmemGenericAllocationHandle;
typedef struct CUctx_st *CUcontext;
typedef struct CUstream_st *CUstream;
typedef struct CUevent_st *CUevent;
typedef struct CUmod_st *CUmodule;
typedef struct CUfunc_st *CUfunction;

typedef enum {
    CU_POINTER_ATTRIBUTE_CONTEXT = 1,
    CU_POINTER_ATTRIBUTE_MEMORY_TYPE = 2,
    CU_POINTER_ATTRIBUTE_SYNC_MEMOPS = 6,
    CU_POINTER_ATTRIBUTE_BUFFER_ID = 7,
    CU_POINTER_ATTRIBUTE_IS_MANAGED = 8,
    CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL = 9,
    CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE = 10,
    CU_POINTER_ATTRIBUTE_RANGE_START_ADDR = 11,
    CU_POINTER_ATTRIBUTE_RANGE_SIZE = 12,
} CUpointer_attribute;

typedef enum {
    CU_MEMORYTYPE_HOST = 1,
    CU_MEMORYTYPE_DEVICE = 2,
    CU_MEMORYTYPE_UNIFIED = 4,
} CUmemorytype;

typedef enum { CU_MEM_ALLOC_GRANULARITY_MINIMUM = 0 } CUmemAllocationGranularity_flags;

enum {
    CU_CTX_SYNC_MEMOPS = 0x80,
    CU_CTX_FLAGS_MASK = 0xff,
    CU_EVENT_DISABLE_TIMING = 2,
    CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS = 1,
    CU_MEM_ACCESS_FLAGS_PROT_READWRITE = 3,
    CU_MEM_ALLOCATION_TYPE_PINNED = 1,
    CU_MEM_ATTACH_GLOBAL = 1,
    CU_MEM_LOCATION_TYPE_DEVICE = 1,
    CU_STREAM_NON_BLOCKING = 1,
};

#define CU_STREAM_LEGACY ((CUstream)1)

typedef struct {
    char bytes[16];
} CUuuid;

typedef struct {
    char reserved[64];
} CUipcMemHandle;

typedef struct {
    size_t srcXInBytes, srcY;
    CUmemorytype srcMemoryType;
    const void *srcHost;
    CUdeviceptr srcDevice;
    void *srcArray;
    size_t srcPitch, dstXInBytes, dstY;
    CUmemorytype dstMemoryType;
    void *dstHost;
    CUdeviceptr dstDevice;
    void *dstArray;
    size_t dstPitch, WidthInBytes, Height;
} CUDA_MEMCPY2D;

typedef struct {
    int type, id;
} CUmemLocation;

typedef struct {
    int type, requestedHandleTypes;
    CUmemLocation location;
    void *win32HandleMetaData;
    unsigned char allocFlags[8];
} CUmemAllocationProp;

typedef struct {
    CUmemLocation location;
    int flags;
} CUmemAccessDesc;

#endif

/* Each is a name without its "cu", and the parameters. All return a CUresult. */
#define CUDA_CALLS(X)                                                                              \
    X(Init, unsigned flags)                                                                        \
    X(DriverGetVersion, int *version)                                                              \
    X(GetErrorName, CUresult error, const char **name)                                             \
    X(DeviceGetCount, int *count)                                                                  \
    X(DeviceGet, CUdevice *device, int ordinal)                                                    \
    X(DeviceGetUuid_v2, CUuuid *uuid, CUdevice device)                                             \
    X(DevicePrimaryCtxGetState, CUdevice device, unsigned *flags, int *active)                     \
    X(DevicePrimaryCtxRetain, CUcontext *context, CUdevice device)                                 \
    X(DevicePrimaryCtxRelease_v2, CUdevice device)                                                 \
    X(DevicePrimaryCtxReset_v2, CUdevice device)                                                   \
    X(CtxCreate_v2, CUcontext *context, unsigned flags, CUdevice device)                           \
    X(CtxDestroy_v2, CUcontext context)                                                            \
    X(CtxGetCurrent, CUcontext *context)                                                           \
    X(CtxSetCurrent, CUcontext context)                                                            \
    X(CtxPushCurrent_v2, CUcontext context)                                                        \
    X(CtxPopCurrent_v2, CUcontext *context)                                                        \
    X(CtxGetDevice, CUdevice *device)                                                              \
    X(CtxGetFlags, unsigned *flags)                                                                \
    X(CtxSetFlags, unsigned flags)                                                                 \
    X(CtxGetId, CUcontext context, unsigned long long *id)                                         \
    X(CtxSynchronize, void)                                                                        \
    X(PointerGetAttributes, unsigned count, CUpointer_attribute *attributes, void **values,        \
      CUdeviceptr address)                                                                         \
    X(PointerSetAttribute, const void *value, CUpointer_attribute attribute, CUdeviceptr address)  \
    X(MemGetAddressRange_v2, CUdeviceptr *start, size_t *size, CUdeviceptr address)                \
    X(MemAlloc_v2, CUdeviceptr *start, size_t size)                                                \
    X(MemAllocManaged, CUdeviceptr *start, size_t size, unsigned flags)                            \
    X(MemPrefetchAsync, CUdeviceptr start, size_t size, CUdevice device, CUstream stream)          \
    X(MemFree_v2, CUdeviceptr start)                                                               \
    X(MemHostAlloc, void **start, size_t size, unsigned flags)                                     \
    X(MemAllocHost_v2, void **start, size_t size)                                                  \
    X(MemFreeHost, void *start)                                                                    \
    X(MemAllocAsync, CUdeviceptr *start, size_t size, CUstream stream)                             \
    X(MemFreeAsync, CUdeviceptr start, CUstream stream)                                            \
    X(MemGetAllocationGranularity, size_t *granularity, const CUmemAllocationProp *properties,     \
      CUmemAllocationGranularity_flags option)                                                     \
    X(MemAddressReserve, CUdeviceptr *start, size_t size, size_t alignment, CUdeviceptr wish,      \
      unsigned long long flags)                                                                    \
    X(MemAddressFree, CUdeviceptr start, size_t size)                                              \
    X(MemCreate, CUmemGenericAllocationHandle *handle, size_t size,                                \
      const CUmemAllocationProp *properties, unsigned long long flags)                             \
    X(MemRelease, CUmemGenericAllocationHandle handle)                                             \
    X(MemMap, CUdeviceptr start, size_t size, size_t offset, CUmemGenericAllocationHandle handle,  \
      unsigned long long flags)                                                                    \
    X(MemUnmap, CUdeviceptr start, size_t size)                                                    \
    X(MemSetAccess, CUdeviceptr start, size_t size, const CUmemAccessDesc *accesses, size_t count) \
    X(IpcGetMemHandle, CUipcMemHandle *handle, CUdeviceptr start)                                  \
    X(IpcOpenMemHandle_v2, CUdeviceptr *start, CUipcMemHandle handle, unsigned flags)              \
    X(IpcCloseMemHandle, CUdeviceptr start)                                                        \
    X(StreamCreate, CUstream *stream, unsigned flags)                                              \
    X(StreamDestroy_v2, CUstream stream)                                                           \
    X(StreamQuery, CUstream stream)                                                                \
    X(StreamSynchronize, CUstream stream)                                                          \
    X(EventCreate, CUevent *event, unsigned flags)                                                 \
    X(EventDestroy_v2, CUevent event)                                                              \
    X(EventRecord, CUevent event, CUstream stream)                                                 \
    X(EventQuery, CUevent event)                                                                   \
    X(Memcpy, CUdeviceptr to, CUdeviceptr from, size_t size)                                       \
    X(MemcpyAsync, CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream)                 \
    X(Memcpy2DAsync_v2, const CUDA_MEMCPY2D *copy, CUstream stream)                                \
    X(ModuleLoadData, CUmodule *module, const void *image)                                         \
    X(ModuleGetFunction, CUfunction *function, CUmodule module, const char *name)                  \
    X(LaunchKernel, CUfunction function, unsigned blocks_x, unsigned blocks_y, unsigned blocks_z,  \
      unsigned threads_x, unsigned threads_y, unsigned threads_z, unsigned shared_size,            \
      CUstream stream, void **parameters, void **extra)

#define CUDA_PROTOTYPE(name, ...) CUresult cu##name(__VA_ARGS__);

/* What only the stand-in has, as its symbol `standin_controls`. */
struct standin_controls {
    /* How often this process has made the call, such as "cuMemcpyAsync". It also takes:
     *   "work"      copies and launches that were queued, other than by cuMemcpy
     *   "waits"     calls that may wait for the device
     *   "pending"   work that has not finished
     *   "mappings"  IPC mappings that are open
     *   "bytes"     allocated memory of all kinds */
    uint64_t (*count)(const char *name);
    /* After `after` more calls of that name, `times` of them fail. */
    void (*fail)(const char *name, uint64_t after, uint64_t times);
    /* No work finishes for that long, from now on. */
    void (*hold)(double seconds);
    /* Has `hook`, unless it is NULL, called at the start of each call that may wait. */
    void (*on_wait)(void (*hook)(const char *name));
    /* Lets the CPU at the device memory that holds `address`, which Weft cannot tell. */
    void (*expose)(const void *address);
    /* Makes memory of the host pass for a pool's of the current device, for good. */
    void (*adopt)(const void *start, size_t size);
};
