/* A copy reads and writes only when it finishes. */
#include "standin.h"

#include <limits.h>

struct side {
    uintptr_t start;
    size_t pitch;
};

struct copy {
    struct work work;
    struct side from, to;
    size_t width, rows;
    char staged[]; /* what a blocking copy has read from pageable memory */
};

static size_t span(const struct copy *copy, struct side side)
{
    return (copy->rows - 1) * side.pitch + copy->width;
}

static char *reach(const struct copy *copy, struct side side, uint64_t known_id, const char *what)
{
    if (is_pageable(side.start))
        return (char *)side.start;
    range_check(side.start, span(copy, side), known_id, what);
    return hidden_address(side.start);
}

static void run_copy(struct work *work)
{
    const struct copy *copy = (struct copy *)work;
    const char *from = reach(copy, copy->from, work->known_id, "a queued copy reads");
    char *to = reach(copy, copy->to, work->known_id, "a queued copy writes");
    for (size_t row = 0; row < copy->rows; row++)
        memmove(to + row * copy->to.pitch, from + row * copy->from.pitch, copy->width);
}

static struct copy *copy_create(struct copy shape, size_t staged_size)
{
    reach(&shape, shape.from, newest_range_id, "the copy reads");
    reach(&shape, shape.to, newest_range_id, "the copy writes");
    uintptr_t from = shape.from.start, to = shape.to.start;
    if (from != to && (from < to ? to - from : from - to) < shape.width)
        misuse("the %zu bytes at %p overlap those at %p", shape.width, (void *)from, (void *)to);
    struct copy *copy = check_allocate(sizeof *copy + staged_size);
    *copy = shape;
    copy->work.run = run_copy;
    return copy;
}

/* With pageable memory the driver may block, and it may also not. */
static CUresult copy_later(struct copy shape, CUstream stream)
{
    if (shape.width == 0 || shape.rows == 0)
        return CUDA_SUCCESS;
    if (is_pageable(shape.from.start) || is_pageable(shape.to.start))
        call_waits();
    stream_add(stream_resolve(stream), &copy_create(shape, 0)->work);
    totals.work++;
    return CUDA_SUCCESS;
}

static struct copy one_row(uintptr_t to, uintptr_t from, size_t size)
{
    return (struct copy){.from = {from, 0}, .to = {to, 0}, .width = size, .rows = 1};
}

CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream)
{
    CALL(NEEDS_CONTEXT);
    return copy_later(one_row(to, from, size), stream);
}

static bool is_host(const struct range *range)
{
    return !range || range->kind == RANGE_PINNED;
}

static struct side side_of(CUmemorytype type, const void *on_host, CUdeviceptr on_device,
                           size_t column, size_t row, size_t pitch)
{
    uintptr_t start = type == CU_MEMORYTYPE_HOST ? (uintptr_t)on_host : on_device;
    CUmemorytype actual = is_host(range_find(start)) ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE;
    if (type != CU_MEMORYTYPE_UNIFIED && type != actual)
        misuse("%p is not of memory type %d", (void *)start, type);
    return (struct side){start + row * pitch + column, pitch};
}

CUresult cuMemcpy2DAsync_v2(const CUDA_MEMCPY2D *copy, CUstream stream)
{
    CALL(NEEDS_CONTEXT);
    if (copy->srcPitch < copy->srcXInBytes + copy->WidthInBytes || copy->srcPitch > INT_MAX ||
        copy->dstPitch < copy->dstXInBytes + copy->WidthInBytes || copy->dstPitch > INT_MAX)
        return CUDA_ERROR_INVALID_VALUE;
    struct copy shape = {.from = side_of(copy->srcMemoryType, copy->srcHost, copy->srcDevice,
                                         copy->srcXInBytes, copy->srcY, copy->srcPitch),
                         .to = side_of(copy->dstMemoryType, copy->dstHost, copy->dstDevice,
                                       copy->dstXInBytes, copy->dstY, copy->dstPitch),
                         .width = copy->WidthInBytes,
                         .rows = copy->Height};
    return copy_later(shape, stream);
}

/* A blocking copy to a device does so from a device and from pageable memory, unless SYNC_MEMOPS is
 * set. */
static bool returns_early(const struct range *to, const struct range *from)
{
    if (is_host(to) || (from && is_host(from)))
        return false;
    return !to->syncs_copies && !(from && from->syncs_copies) &&
           !(current_context()->flags & CU_CTX_SYNC_MEMOPS);
}

CUresult cuMemcpy(CUdeviceptr to, CUdeviceptr from, size_t size)
{
    CALL(NEEDS_CONTEXT);
    if (size == 0)
        return CUDA_SUCCESS;
    call_waits();
    CUstream stream = stream_resolve(NULL);
    bool is_early = returns_early(range_find(to), range_find(from));
    bool is_staged = is_early && is_pageable(from);
    struct copy *copy = copy_create(one_row(to, from, size), is_staged ? size : 0);
    if (is_staged)
        copy->from.start = (uintptr_t)memcpy(copy->staged, (void *)from, size);
    stream_add(stream, &copy->work);
    if (!is_early)
        stream_finish(stream);
    return CUDA_SUCCESS;
}
