/* Devices, their contexts, and each thread's stack of current ones. */
#include "standin.h"

enum { STACK_LIMIT = 16 };

static struct CUctx_st primary_contexts[MOST_DEVICES];
static _Thread_local CUcontext stack[STACK_LIMIT];
static _Thread_local int depth;

CUcontext current_context(void)
{
    return depth ? stack[depth - 1] : NULL;
}

/* Listed, so that a leak check does not report it. */
static void *allocate_for_good(size_t size)
{
    static void **kept;
    static size_t count;
    CHECK(kept = realloc(kept, (count + 1) * sizeof *kept));
    return kept[count++] = check_allocate(size);
}

void *object_create(CUcontext context, size_t size)
{
    struct object *object = allocate_for_good(size);
    *object = (struct object){context, context->id};
    return object;
}

void object_check(const void *object, const char *what)
{
    const struct object *head = object;
    if (!head)
        misuse("the %s is NULL", what);
    if (!head->context_id || head->context_id != head->context->id)
        misuse("the %s has been destroyed, or its context has", what);
}

void object_check_current(const void *object, const char *what)
{
    object_check(object, what);
    if (((const struct object *)object)->context != current_context())
        misuse("the %s belongs to a context that is not current", what);
}

static void activate(CUcontext context, CUdevice device)
{
    static uint64_t last_id;
    *context = (struct CUctx_st){.id = ++last_id, .device = device, .retained = context->retained};
}

static void destroy(CUcontext context)
{
    call_waits();
    streams_finish_all(context);
    memory_free_all(context);
    context->id = 0;
}

static bool is_device(CUdevice device)
{
    return device >= 0 && device < device_count;
}

CUresult cuDeviceGetCount(int *count)
{
    CALL(NEEDS_INIT);
    *count = device_count;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal)
{
    CALL(NEEDS_INIT);
    if (!is_device(ordinal))
        return CUDA_ERROR_INVALID_DEVICE;
    *device = ordinal;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetUuid_v2(CUuuid *uuid, CUdevice device)
{
    CALL(NEEDS_INIT);
    if (!is_device(device))
        return CUDA_ERROR_INVALID_DEVICE;
    *uuid = (CUuuid){"stand-in device"};
    uuid->bytes[0] = (char)device;
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned *flags, int *active)
{
    CALL(NEEDS_INIT);
    if (!is_device(device))
        return CUDA_ERROR_INVALID_DEVICE;
    *flags = primary_contexts[device].flags;
    *active = primary_contexts[device].id != 0;
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device)
{
    CALL(NEEDS_INIT);
    if (!is_device(device))
        return CUDA_ERROR_INVALID_DEVICE;
    *context = &primary_contexts[device];
    if (!(*context)->id)
        activate(*context, device);
    (*context)->retained++;
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease_v2(CUdevice device)
{
    CALL(NEEDS_INIT);
    if (!is_device(device))
        return CUDA_ERROR_INVALID_DEVICE;
    CUcontext context = &primary_contexts[device];
    if (!context->retained)
        return CUDA_ERROR_INVALID_CONTEXT;
    if (--context->retained == 0)
        destroy(context);
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxReset_v2(CUdevice device)
{
    CALL(NEEDS_INIT);
    if (!is_device(device))
        return CUDA_ERROR_INVALID_DEVICE;
    destroy(&primary_contexts[device]);
    return CUDA_SUCCESS;
}

/* The driver frees what a handle points to, unless it is a primary context's. */
static void check_handle(CUcontext context)
{
    if (context && !context->id && context != &primary_contexts[context->device])
        misuse("the context has been destroyed");
}

static void push(CUcontext context)
{
    check_handle(context);
    if (depth == STACK_LIMIT)
        misuse("%d contexts have been pushed and not popped", depth);
    stack[depth++] = context;
}

CUresult cuCtxCreate_v2(CUcontext *context, unsigned flags, CUdevice device)
{
    CALL(NEEDS_INIT);
    if (!is_device(device))
        return CUDA_ERROR_INVALID_DEVICE;
    *context = allocate_for_good(sizeof **context);
    activate(*context, device);
    (*context)->flags = flags;
    push(*context);
    return CUDA_SUCCESS;
}

CUresult cuCtxDestroy_v2(CUcontext context)
{
    CALL(NEEDS_INIT);
    check_handle(context);
    if (!context || context == &primary_contexts[context->device])
        return CUDA_ERROR_INVALID_CONTEXT;
    destroy(context);
    depth -= context == current_context();
    return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *context)
{
    CALL(NEEDS_INIT);
    *context = current_context();
    return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context)
{
    CALL(NEEDS_INIT);
    depth -= depth > 0;
    if (context)
        push(context);
    return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent_v2(CUcontext context)
{
    CALL(NEEDS_INIT);
    if (!context)
        return CUDA_ERROR_INVALID_VALUE;
    push(context);
    return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent_v2(CUcontext *context)
{
    CALL(NEEDS_INIT);
    if (!depth)
        return CUDA_ERROR_INVALID_CONTEXT;
    depth--;
    if (context)
        *context = stack[depth];
    return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice *device)
{
    CALL(NEEDS_CONTEXT);
    *device = current_context()->device;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetFlags(unsigned *flags)
{
    CALL(NEEDS_CONTEXT);
    *flags = current_context()->flags;
    return CUDA_SUCCESS;
}

/* Unlike the flag of an allocation, CU_CTX_SYNC_MEMOPS does not wait for earlier copies. */
CUresult cuCtxSetFlags(unsigned flags)
{
    CALL(NEEDS_CONTEXT);
    if (flags & ~CU_CTX_FLAGS_MASK)
        return CUDA_ERROR_INVALID_VALUE;
    current_context()->flags = flags;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetId(CUcontext context, unsigned long long *id)
{
    CALL(NEEDS_INIT);
    check_handle(context);
    context = context ? context : current_context();
    if (!context || !context->id)
        return context ? CUDA_ERROR_CONTEXT_IS_DESTROYED : CUDA_ERROR_INVALID_CONTEXT;
    *id = context->id;
    return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize(void)
{
    CALL(NEEDS_CONTEXT);
    call_waits();
    streams_finish_all(current_context());
    return CUDA_SUCCESS;
}
