/* Which memory a window exposes: range checks, and the regions of a dynamic window. */
#include "datatype/datatype.h"
#include "rma/calls.h"
#include "rma/window.h"

#include <inttypes.h>
#include <search.h>
#include <stdlib.h>

enum { RUNS_AT_ONCE = 64 };

struct rma_region {
    uintptr_t start, end;
    size_t copies; /* only an empty one can be attached more than once */
    uintptr_t tag; /* 0 on the host */
};

/* The kinds of memory in the regions that an access has met so far. */
struct memory_kinds {
    uintptr_t tag;   /* of one on a device */
    bool needs_rows; /* it is mixed, or a run may cross from one allocation into the next */
};

/* Regions that overlap are equal, as are empty ones at one address. An empty one lies between its
 * neighbours. */
static int compare_regions(const void *first, const void *second)
{
    const struct rma_region *one = first, *other = second;
    return (other->end <= one->start) - (one->end <= other->start);
}

static struct rma_region *find(const struct window *window, uintptr_t start, size_t size)
{
    struct rma_region **node =
        tfind(&(struct rma_region){start, start + size, 0, 0}, &window->regions, compare_regions);
    return node ? *node : NULL;
}

static void note_kind(struct memory_kinds *kinds, uintptr_t tag, bool goes_on)
{
    kinds->needs_rows |= goes_on || !tag || (kinds->tag && tag != kinds->tag);
    kinds->tag = tag ? tag : kinds->tag;
}

/* The bytes may go on from one region into the next. `kinds` may be NULL. */
static bool is_attached(const struct window *window, uintptr_t start, size_t size,
                        struct memory_kinds *kinds)
{
    for (const struct rma_region *region; start < UINTPTR_MAX && (region = find(window, start, 1));
         start = region->end) {
        if (kinds)
            note_kind(kinds, region->tag, size > region->end - start);
        if (size <= region->end - start)
            return true;
        size -= region->end - start;
    }
    return false;
}

static bool runs_are_attached(const struct window *window, int64_t offset,
                              const struct datatype *type, int64_t size, struct memory_kinds *kinds)
{
    for (int64_t from = 0; size > 0;) {
        struct iovec runs[RUNS_AT_ONCE];
        int count = RUNS_AT_ONCE;
        int64_t listed =
            datatype_to_iovec(type, (void *)(uintptr_t)offset, from, size, runs, &count);
        for (int i = 0; i < count; i++)
            if (!is_attached(window, (uintptr_t)runs[i].iov_base, runs[i].iov_len, kinds))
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

static ALWAYS_INLINE bool exposes(const struct window *window, int64_t offset,
                                  const struct datatype *type, int64_t size,
                                  struct memory_kinds *kinds)
{
    int64_t low, span;
    if (size <= 0 || type->size == 0)
        return false;
    int64_t count = size <= type->size ? 1 : (size - 1) / type->size + 1;
    if (window->flavor != WEFT_WIN_FLAVOR_DYNAMIC)
        return rma_range_fits(window->self.size, offset, type, count);
    return datatype_span(type, count, &low, &span) &&
           (is_attached(window, (uintptr_t)offset + (uintptr_t)low, (size_t)span, kinds) ||
            runs_are_attached(window, offset, type, size, kinds));
}

bool window_exposes(const struct window *window, int64_t offset, const struct datatype *type,
                    int64_t size)
{
    return exposes(window, offset, type, size, NULL);
}

void *window_device_address(const struct window *window, int64_t offset,
                            const struct datatype *type, int64_t size)
{
    struct memory_kinds kinds = {0};
    if (!window->self.has_device_memory || !exposes(window, offset, type, size, &kinds))
        return NULL;
    if (window->flavor != WEFT_WIN_FLAVOR_DYNAMIC)
        return (void *)((uintptr_t)window->self.base + (uintptr_t)offset);
    const void *tag = (const void *)kinds.tag;
    if (!tag)
        return NULL;
    return address_with_tag((uintptr_t)offset, device_index_of(tag),
                            is_mixed(tag) || kinds.needs_rows);
}

static int require_dynamic(const struct window *window)
{
    if (window->flavor == WEFT_WIN_FLAVOR_DYNAMIC)
        return 0;
    return fail(WEFT_ERR_RMA_FLAVOR, "memory can be attached only to a window from "
                                     "MPI_Win_create_dynamic");
}

static int add_region(struct window *window, const void *base, size_t size)
{
    uintptr_t start = address_without_tag(base);
    struct rma_region *region = malloc(sizeof *region);
    if (region)
        *region = (struct rma_region){start, start + size, 1, (uintptr_t)base - start};
    window->self.has_device_memory |= is_on_device(base);
    if (region && tsearch(region, &window->regions, compare_regions))
        return 0;
    free(region);
    return fail(WEFT_ERR_RMA_ATTACH, "out of memory for the list of attached regions; free some");
}

int weft_win_attach(struct window *win, void *base, int64_t size)
{
    TRY(require_dynamic(win));
    if (size < 0)
        return fail(WEFT_ERR_SIZE, "size is %" PRId64 "; it must not be negative", size);
    struct rma_region *known = find(win, address_without_tag(base), (size_t)size);
    if (!known)
        return add_region(win, base, (size_t)size);
    if (size > 0 || known->end > known->start)
        return fail(WEFT_ERR_RMA_ATTACH,
                    "the %" PRId64 " bytes at %p overlap attached memory; detach that first", size,
                    (void *)address_without_tag(base));
    known->copies++;
    return 0;
}

int weft_win_detach(struct window *win, const void *base)
{
    TRY(require_dynamic(win));
    struct rma_region *region = find(win, (uintptr_t)base, 1);
    if (!region || region->start != (uintptr_t)base)
        region = find(win, (uintptr_t)base, 0);
    if (!region || region->start != (uintptr_t)base)
        return fail(WEFT_ERR_BASE, "no memory is attached at %p; give the base of MPI_Win_attach",
                    base);
    if (--region->copies == 0) {
        tdelete(region, &win->regions, compare_regions);
        free(region);
    }
    return 0;
}
