/* Each kind of allocation, and the questions about an address. */
#include "standin.h"

static CUresult allocate(CUdeviceptr *start, size_t size, enum range_kind kind)
{
    if (size == 0)
        return CUDA_ERROR_INVALID_VALUE;
    struct range range = {.start = addresses_take(size),
                          .size = size,
                          .kind = kind,
                          .context = kind == RANGE_POOL ? NULL : current_context(),
                          .device = current_context()->device,
                          .syncs_copies = kind == RANGE_MANAGED};
    if (!range.start)
        return CUDA_ERROR_OUT_OF_MEMORY;
    range.backing = backing_create(size);
    range_add(range);
    if (kind == RANGE_MANAGED || kind == RANGE_PINNED)
        range_expose(&range);
    memset(hidden_address(range.start), 0xdb, size < PAGE ? size : PAGE); /* none comes zeroed */
    totals.bytes += size;
    *start = range.start;
    return CUDA_SUCCESS;
}

static void release(struct range *range)
{
    if (!range->export || !export_end(range))
        backing_discard(range->backing, range->size);
    if (range->kind != RANGE_MAPPED)
        addresses_give(range->start);
    totals.bytes -= range->size;
    range_remove(range);
}

void memory_free_all(CUcontext context)
{
    uintptr_t start = 0;
    for (struct range *range; (range = range_after(start));) {
        start = range->start;
        if (range->context == context)
            (range->kind == RANGE_IMPORTED ? import_end : release)(range);
    }
}

/* Only the legacy stream is waited for, so other work that still needs the memory shows. */
static CUresult free_one_of(unsigned kinds, uintptr_t start)
{
    stream_finish(stream_resolve(NULL));
    struct range *range = range_find(start);
    if (!range || range->start != start || !(kinds >> range->kind & 1))
        misuse("%p is not the start of an allocation that this call frees", (void *)start);
    release(range);
    return CUDA_SUCCESS;
}

CUresult cuMemAlloc_v2(CUdeviceptr *start, size_t size)
{
    CALL(NEEDS_CONTEXT);
    return allocate(start, size, RANGE_DEVICE);
}

CUresult cuMemAllocManaged(CUdeviceptr *start, size_t size, unsigned flags)
{
    CALL(NEEDS_CONTEXT);
    return flags ? allocate(start, size, RANGE_MANAGED) : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemPrefetchAsync(CUdeviceptr start, size_t size, CUdevice device, CUstream stream)
{
    CALL(NEEDS_CONTEXT);
    stream_resolve(stream);
    if (range_check(start, size, newest_range_id, "prefetching")->kind != RANGE_MANAGED)
        return CUDA_ERROR_INVALID_VALUE;
    return device < device_count ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuMemFree_v2(CUdeviceptr start)
{
    CALL(NEEDS_CONTEXT);
    call_waits();
    return free_one_of(1 << RANGE_DEVICE | 1 << RANGE_MANAGED | 1 << RANGE_POOL, start);
}

static CUresult allocate_pinned(void **start, size_t size)
{
    CUdeviceptr address = 0;
    CUresult result = allocate(&address, size, RANGE_PINNED);
    *start = (void *)address;
    return result;
}

CUresult cuMemHostAlloc(void **start, size_t size, unsigned flags)
{
    CALL(NEEDS_CONTEXT);
    return flags < 8 ? allocate_pinned(start, size) : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemAllocHost_v2(void **start, size_t size)
{
    CALL(NEEDS_CONTEXT);
    return allocate_pinned(start, size);
}

CUresult cuMemFreeHost(void *start)
{
    CALL(NEEDS_CONTEXT);
    call_waits();
    return free_one_of(1 << RANGE_PINNED, (uintptr_t)start);
}

CUresult cuMemAllocAsync(CUdeviceptr *start, size_t size, CUstream stream)
{
    CALL(NEEDS_CONTEXT);
    stream_resolve(stream);
    return allocate(start, size, RANGE_POOL);
}

CUresult cuMemFreeAsync(CUdeviceptr start, CUstream stream)
{
    CALL(NEEDS_CONTEXT);
    stream_finish(stream_resolve(stream));
    return free_one_of(1 << RANGE_POOL, start);
}

CUresult cuMemGetAllocationGranularity(size_t *granularity, const CUmemAllocationProp *properties,
                                       CUmemAllocationGranularity_flags option)
{
    CALL(NEEDS_INIT);
    (void)properties, (void)option;
    *granularity = PAGE;
    return CUDA_SUCCESS;
}

CUresult cuMemAddressReserve(CUdeviceptr *start, size_t size, size_t alignment, CUdeviceptr wish,
                             unsigned long long flags)
{
    CALL(NEEDS_INIT);
    (void)wish;
    if (size == 0 || size % PAGE || alignment > PAGE || flags)
        return CUDA_ERROR_INVALID_VALUE;
    *start = addresses_take(size);
    return *start ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

static bool has_ranges(uintptr_t start, size_t size)
{
    const struct range *next = range_after(start);
    return range_find(start) || (next && next->start - start < size);
}

CUresult cuMemAddressFree(CUdeviceptr start, size_t size)
{
    CALL(NEEDS_INIT);
    uintptr_t reserved;
    size_t reserved_size;
    if (!addresses_find(start, &reserved, &reserved_size) || reserved != start ||
        reserved_size != size || has_ranges(start, size))
        return CUDA_ERROR_INVALID_VALUE;
    addresses_give(start);
    return CUDA_SUCCESS;
}

/* What cuMemCreate's handle points to. The stand-in maps it only once. */
struct physical_memory {
    size_t size;
    CUdevice device;
    bool is_used;
};

CUresult cuMemCreate(CUmemGenericAllocationHandle *handle, size_t size,
                     const CUmemAllocationProp *properties, unsigned long long flags)
{
    CALL(NEEDS_INIT);
    if (size == 0 || size % PAGE || flags || properties->type != CU_MEM_ALLOCATION_TYPE_PINNED)
        return CUDA_ERROR_INVALID_VALUE;
    struct physical_memory *memory = check_allocate(sizeof *memory);
    *memory = (struct physical_memory){size, properties->location.id, false};
    *handle = (uintptr_t)memory;
    return CUDA_SUCCESS;
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle)
{
    CALL(NEEDS_INIT);
    free((void *)handle);
    return CUDA_SUCCESS;
}

CUresult cuMemMap(CUdeviceptr start, size_t size, size_t offset,
                  CUmemGenericAllocationHandle handle, unsigned long long flags)
{
    CALL(NEEDS_INIT);
    struct physical_memory *memory = (void *)handle;
    uintptr_t reserved;
    size_t reserved_size;
    if (offset || flags || start % PAGE || size != memory->size || has_ranges(start, size) ||
        !addresses_find(start, &reserved, &reserved_size) ||
        start + size > reserved + reserved_size)
        return CUDA_ERROR_INVALID_VALUE;
    if (memory->is_used)
        return CUDA_ERROR_NOT_SUPPORTED;
    memory->is_used = true;
    range_add((struct range){.start = start,
                             .size = size,
                             .kind = RANGE_MAPPED,
                             .device = memory->device,
                             .backing = backing_create(size),
                             .has_no_access = true});
    totals.bytes += size;
    return CUDA_SUCCESS;
}

static CUresult for_each_mapping(uintptr_t start, size_t size, void (*action)(struct range *))
{
    for (uintptr_t end = start + size; start < end;) {
        struct range *range = range_find(start);
        if (!range || range->kind != RANGE_MAPPED || range->start != start ||
            range->size > end - start)
            return CUDA_ERROR_INVALID_VALUE;
        start += range->size;
        action(range);
    }
    return CUDA_SUCCESS;
}

CUresult cuMemUnmap(CUdeviceptr start, size_t size)
{
    CALL(NEEDS_INIT);
    call_waits();
    return for_each_mapping(start, size, release);
}

static void allow_access(struct range *range)
{
    range->has_no_access = false;
}

CUresult cuMemSetAccess(CUdeviceptr start, size_t size, const CUmemAccessDesc *accesses,
                        size_t count)
{
    CALL(NEEDS_INIT);
    if (count != 1 || accesses->flags != CU_MEM_ACCESS_FLAGS_PROT_READWRITE)
        return CUDA_ERROR_NOT_SUPPORTED;
    return for_each_mapping(start, size, allow_access);
}

/* A mapping reports the whole of its reservation, mapped or not. */
static struct range reported_range(const struct range *range)
{
    struct range reported = *range;
    if (range->kind == RANGE_MAPPED)
        addresses_find(range->start, &reported.start, &reported.size);
    return reported;
}

static void get_attribute(const struct range *range, CUpointer_attribute attribute, void *value)
{
    unsigned type = range->kind == RANGE_PINNED ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE;
    switch (attribute) {
    case CU_POINTER_ATTRIBUTE_CONTEXT:
        *(CUcontext *)value = range->context;
        return;
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
        *(unsigned *)value = range->id ? type : 0;
        return;
    case CU_POINTER_ATTRIBUTE_SYNC_MEMOPS:
        *(unsigned *)value = range->syncs_copies;
        return;
    case CU_POINTER_ATTRIBUTE_BUFFER_ID:
        memcpy(value, &range->id, sizeof range->id);
        return;
    case CU_POINTER_ATTRIBUTE_IS_MANAGED:
        *(unsigned *)value = range->kind == RANGE_MANAGED;
        return;
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
        *(int *)value = range->id ? range->device : -2;
        return;
    case CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE:
        *(unsigned *)value = range->id && range->kind == RANGE_DEVICE;
        return;
    case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR:
        *(CUdeviceptr *)value = reported_range(range).start;
        return;
    case CU_POINTER_ATTRIBUTE_RANGE_SIZE:
        *(size_t *)value = reported_range(range).size;
        return;
    }
    misuse("the stand-in lacks attribute %d", attribute);
}

CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute *attributes, void **values,
                                CUdeviceptr address)
{
    CALL(NEEDS_INIT);
    static const struct range plain_memory;
    const struct range *range = range_find(address);
    for (unsigned at = 0; at < count; at++)
        get_attribute(range ? range : &plain_memory, attributes[at], values[at]);
    return CUDA_SUCCESS;
}

CUresult cuPointerSetAttribute(const void *value, CUpointer_attribute attribute,
                               CUdeviceptr address)
{
    CALL(NEEDS_INIT);
    call_waits();
    struct range *range = range_find(address);
    if (!range || attribute != CU_POINTER_ATTRIBUTE_SYNC_MEMOPS)
        return CUDA_ERROR_INVALID_VALUE;
    if (range->kind == RANGE_MAPPED)
        return CUDA_ERROR_NOT_SUPPORTED;
    range->syncs_copies = *(const unsigned *)value;
    if (range->syncs_copies)
        legacy_streams_finish(range->device);
    return CUDA_SUCCESS;
}

CUresult cuMemGetAddressRange_v2(CUdeviceptr *start, size_t *size, CUdeviceptr address)
{
    CALL(NEEDS_CONTEXT);
    const struct range *range = range_find(address);
    if (!range)
        return CUDA_ERROR_NOT_FOUND;
    if (start)
        *start = range->start;
    if (size)
        *size = range->size;
    return CUDA_SUCCESS;
}
