/* Which memory a window exposes: range checks, and the regions of a dynamic window. */
#include "datatype/datatype.h"
#include "rma/calls.h"
#include "rma/window.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { RUNS_AT_ONCE = 64 };

/* How many regions start at or before the address. */
static size_t count_up_to(const struct window *window, uintptr_t address)
{
    size_t low = 0, high = window->region_count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (window->regions[middle].start <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* The bytes may go on from one region into the next. */
static bool is_attached(const struct window *window, uintptr_t start, size_t size)
{
    for (size_t next = count_up_to(window, start); next > 0 && next <= window->region_count;
         next++) {
        const struct rma_region *region = &window->regions[next - 1];
        if (start < region->start || start > region->end)
            break;
        if (size <= region->end - start)
            return true;
        size -= region->end - start;
        start = region->end;
    }
    return false;
}

static bool runs_are_attached(const struct window *window, int64_t offset,
                              const struct datatype *type, int64_t size)
{
    for (int64_t from = 0; size > 0;) {
        struct iovec runs[RUNS_AT_ONCE];
        int count = RUNS_AT_ONCE;
        int64_t listed =
            datatype_to_iovec(type, (void *)(uintptr_t)offset, from, size, runs, &count);
        for (int i = 0; i < count; i++)
            if (!is_attached(window, (uintptr_t)runs[i].iov_base, runs[i].iov_len))
                return false;
        from += listed;
        size -= listed;
    }
    return true;
}

bool rma_range_fits(int64_t size, int64_t offset, const struct datatype *type, int64_t count)
{
    int64_t low, span;
    return datatype_span(type, count, &low, &span) && !__builtin_add_overflow(offset, low, &low) &&
           low >= 0 && span <= size - low;
}

bool window_exposes(const struct window *window, int64_t offset, const struct datatype *type,
                    int64_t size)
{
    int64_t low, span;
    if (size <= 0 || type->size == 0)
        return false;
    int64_t count = size <= type->size ? 1 : (size - 1) / type->size + 1;
    if (window->flavor != WEFT_WIN_FLAVOR_DYNAMIC)
        return rma_range_fits(window->self.size, offset, type, count);
    return datatype_span(type, count, &low, &span) &&
           (is_attached(window, (uintptr_t)offset + (uintptr_t)low, (size_t)span) ||
            runs_are_attached(window, offset, type, size));
}

static int require_dynamic(const struct window *window)
{
    if (window->flavor == WEFT_WIN_FLAVOR_DYNAMIC)
        return 0;
    return fail(WEFT_ERR_RMA_FLAVOR, "memory can be attached only to a window from "
                                     "MPI_Win_create_dynamic");
}

static int make_room(struct window *window)
{
    if (window->region_count < window->region_capacity)
        return 0;
    size_t capacity = 2 * window->region_capacity + 8;
    struct rma_region *regions = reallocarray(window->regions, capacity, sizeof *regions);
    if (!regions)
        return fail(WEFT_ERR_RMA_ATTACH,
                    "out of memory for the list of attached regions; free some");
    window->regions = regions;
    window->region_capacity = capacity;
    return 0;
}

int weft_win_attach(struct window *win, void *base, int64_t size)
{
    TRY(require_dynamic(win));
    if (size < 0)
        return fail(WEFT_ERR_SIZE, "size is %" PRId64 "; it must not be negative", size);
    struct rma_region region = {(uintptr_t)base, (uintptr_t)base + (uintptr_t)size};
    size_t at = count_up_to(win, region.start);
    /* Empty regions come first among those that start at one address. */
    if (size == 0 && at > 0 && win->regions[at - 1].start == region.start)
        at--;
    if ((at > 0 && win->regions[at - 1].end > region.start) ||
        (at < win->region_count && win->regions[at].start < region.end))
        return fail(WEFT_ERR_RMA_ATTACH,
                    "the %" PRId64 " bytes at %p overlap attached memory; detach that first", size,
                    base);
    TRY(make_room(win));
    memmove(&win->regions[at + 1], &win->regions[at], (win->region_count++ - at) * sizeof region);
    win->regions[at] = region;
    return 0;
}

int weft_win_detach(struct window *win, const void *base)
{
    TRY(require_dynamic(win));
    size_t next = count_up_to(win, (uintptr_t)base);
    if (next == 0 || win->regions[next - 1].start != (uintptr_t)base)
        return fail(WEFT_ERR_BASE, "no memory is attached at %p; give the base of MPI_Win_attach",
                    base);
    memmove(&win->regions[next - 1], &win->regions[next],
            (win->region_count-- - next) * sizeof *win->regions);
    return 0;
}
