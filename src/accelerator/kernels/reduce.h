/* The kernel that sets result = left op right. Each thread does one chunk of whole elements, so it
 * has no loop over them, and the result may be an operand. */
#pragma once

#include "accelerator/kernels/arithmetic.h"
#include "accelerator/kernels/layout.h"

#define REDUCE_KERNEL_NAME "weft_reduce"

struct reduce_arguments {
    struct layout left, right, result;
    uint64_t start, end; /* of the packed bytes; the first chunk is short if `start` is not 0 */
    uint32_t chunk_size; /* a multiple of an element's size and of each layout's unit */
    struct operation operation;
};

/* The packed bytes of one thread. */
struct span {
    uint64_t offset;
    unsigned size;
    bool is_whole;
};

static ALWAYS_INLINE struct chunk load_chunk(const struct layout *layout, struct span span)
{
    unsigned unit = span.is_whole ? layout->unit : 1;
    struct chunk chunk = {0, 0};
    NOT_UNROLLED
    for (unsigned at = 0; at < span.size; at += unit) {
        struct chunk part = load_unit(locate(layout, span.offset + at), unit);
        uint64_t shifted = part.low << at % 8 * 8;
        chunk.low |= at < 8 ? shifted : 0;
        chunk.high |= at < 8 ? part.high : shifted;
    }
    return chunk;
}

static ALWAYS_INLINE void store_chunk(const struct layout *layout, struct span span,
                                      struct chunk chunk)
{
    unsigned unit = span.is_whole ? layout->unit : 1;
    NOT_UNROLLED
    for (unsigned at = 0; at < span.size; at += unit) {
        struct chunk part = {(at < 8 ? chunk.low : chunk.high) >> at % 8 * 8, chunk.high};
        store_unit(locate(layout, span.offset + at), unit, part);
    }
}

static ALWAYS_INLINE bool is_plain(const struct layout *layout, unsigned chunk_size)
{
    return layout_is_contiguous(layout) && layout->unit == chunk_size;
}

static ALWAYS_INLINE void reduce_thread(const struct reduce_arguments *reduce, uint64_t thread)
{
    unsigned size = reduce->chunk_size;
    uint64_t start = MAX(thread * size, reduce->start), end = MIN((thread + 1) * size, reduce->end);
    if (start >= end)
        return;
    struct span span = {start, (unsigned)(end - start), end - start == size};
    struct chunk left, right;
    /* Here both loads are under way at once, which the memory's full speed needs. */
    if (span.is_whole && is_plain(&reduce->left, size) && is_plain(&reduce->right, size)) {
        left = load_unit(reduce->left.address + start, size);
        right = load_unit(reduce->right.address + start, size);
    } else {
        left = load_chunk(&reduce->left, span);
        right = load_chunk(&reduce->right, span);
    }
    struct chunk result = combine(reduce->operation, left, right, span.size);
    if (span.is_whole && is_plain(&reduce->result, size))
        store_unit(reduce->result.address + start, size, result);
    else
        store_chunk(&reduce->result, span, result);
}

/* For the host: a whole launch, of so many threads in all. */
static inline void reduce_grid(const struct reduce_arguments *reduce, uint64_t threads)
{
    for (uint64_t thread = 0; thread < threads; thread++)
        reduce_thread(reduce, thread);
}
