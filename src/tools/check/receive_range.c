/* The dense buffers that have been added never overlap. While they come at rising addresses they
 * are kept in a list, which needs no search; the first that does not moves them to a tree. Buffers
 * with gaps may interleave, and are compared run by run. */
#include "tools/check/receive_range.h"

#include "bootstrap/bootstrap.h"
#include "tools/check/internal.h"

#include <assert.h>
#include <search.h>
#include <stdlib.h>

enum {
    RUN_LIMIT = 1 << 20,      /* a buffer in more pieces is not compared */
    GAPPED_LIMIT = 64,        /* only this many of the latest buffers with gaps are compared */
    SELF_RUN_LIMIT = 1 << 13, /* only this many runs are compared with each other */
    RUNS_AT_ONCE = 128,
};

static struct list ascending = LIST_EMPTY(ascending), gapped = LIST_EMPTY(gapped);
static void *tree;

static struct receive_range *range_at(struct list *link)
{
    return CONTAINER_OF(link, struct receive_range, link);
}

/* Intervals that overlap are equal. */
static int compare_intervals(const void *first, const void *second)
{
    const struct address_interval *one = first, *other = second;
    return (one->low >= other->high) - (one->high <= other->low);
}

static int compare_starts(const void *first, const void *second)
{
    const struct address_interval *one = first, *other = second;
    return (one->low > other->low) - (one->low < other->low);
}

/* False if it has no data. */
static ALWAYS_INLINE bool measure(struct receive_range *range, const struct span *span,
                                  struct check_site *site)
{
    int64_t bytes = span_bytes(*span), low = span->type->true_lower_bound, size = bytes;
    range->store = RANGE_NOT_STORED;
    if (size == 0 ||
        (!span->type->contiguous && !datatype_span(span->type, span->count, &low, &size)))
        return false;
    range->bounds = (struct address_interval){span->address + low, span->address + low + size};
    copy_span(&range->span, span);
    range->site = site;
    range->is_dense = size == bytes;
    range->runs = NULL;
    return true;
}

static void list_runs(struct receive_range *range)
{
    struct span span = range->span;
    size_t most = (size_t)(span.type->runs * span.count), count = 0;
    struct address_interval *runs =
        most <= RUN_LIMIT ? reallocarray(NULL, most, sizeof *runs) : NULL;
    bool ordered = true;
    for (int64_t offset = 0; runs && offset < span_bytes(span) && count < most;) {
        struct iovec pieces[RUNS_AT_ONCE];
        int listed = (int)MIN(RUNS_AT_ONCE, most - count);
        offset += datatype_to_iovec(span.type, (void *)span.address, offset,
                                    span_bytes(span) - offset, pieces, &listed);
        for (int i = 0; i < listed; i++, count++) {
            uintptr_t low = (uintptr_t)pieces[i].iov_base;
            runs[count] = (struct address_interval){low, low + pieces[i].iov_len};
            ordered &= count == 0 || runs[count - 1].low < low;
        }
    }
    if (!ordered)
        qsort(runs, count, sizeof *runs, compare_starts);
    range->runs = runs;
    range->run_count = count;
}

static const struct address_interval *runs_of(struct receive_range *range, size_t *count)
{
    if (range->is_dense) {
        *count = 1;
        return &range->bounds;
    }
    if (!range->runs)
        list_runs(range);
    *count = range->run_count;
    return range->runs;
}

bool span_overlaps_itself(const struct span *span)
{
    const struct datatype *type = span->type;
    if (type->order == BLOCKS_ASCEND && (span->count == 1 || type->extent >= type->true_extent))
        return false;
    if (type->runs > SELF_RUN_LIMIT)
        return false;
    /* At a place where no address wraps around, which a displacement need not be. */
    struct receive_range range = {.span = span_of((void *)(UINTPTR_MAX / 2),
                                                  MIN(span->count, SELF_RUN_LIMIT / type->runs),
                                                  span->type)};
    list_runs(&range);
    bool overlaps = false;
    for (size_t i = 1; i < range.run_count; i++)
        overlaps |= range.runs[i].low < range.runs[i - 1].high;
    free(range.runs);
    return overlaps;
}

/* Looks for the runs of the one that has fewer among those of the other. */
static bool share_a_byte(struct receive_range *one, struct receive_range *other)
{
    if (compare_intervals(&one->bounds, &other->bounds) != 0)
        return false;
    size_t few, many;
    const struct address_interval *sought = runs_of(one, &few), *among = runs_of(other, &many);
    if (few > many)
        return share_a_byte(other, one);
    for (size_t i = 0; i < few; i++)
        if (bsearch(&sought[i], among, many, sizeof *among, compare_intervals))
            return true;
    return false;
}

static struct receive_range *find_dense(const struct address_interval *interval)
{
    struct receive_range **found = tfind(interval, &tree, compare_intervals);
    return found ? *found : NULL;
}

static void insert_in_tree(struct receive_range *range)
{
    assert(range->is_dense);
    range->store = tsearch(range, &tree, compare_intervals) ? RANGE_IN_TREE : RANGE_NOT_STORED;
}

static NOINLINE struct receive_range *find_overlapping(struct receive_range *range)
{
    while (!list_is_empty(&ascending))
        insert_in_tree(range_at(list_pop(&ascending)));
    if (find_dense(&range->bounds)) {
        size_t count;
        const struct address_interval *runs = runs_of(range, &count);
        for (size_t i = 0; i < count; i++)
            if (find_dense(&runs[i]))
                return find_dense(&runs[i]);
    }
    struct list *link = gapped.previous;
    for (int compared = 0; link != &gapped && compared < GAPPED_LIMIT; compared++) {
        if (share_a_byte(range, range_at(link)))
            return range_at(link);
        link = link->previous;
    }
    return NULL;
}

static COLD void report(const struct receive_range *later, const struct receive_range *earlier)
{
    struct check_diagnostic diagnostic;
    if (diagnostic_begin(&diagnostic, DIAGNOSTIC_OVERLAP, &later->site->location,
                         &earlier->site->location))
        diagnostic_report(&diagnostic,
                          "the buffer of rank %d's %s overlaps the receive buffer of its %s, which "
                          "is still in flight; give each its own memory, or wait for the first",
                          this_job.rank, diagnostic.here, diagnostic.there);
}

static bool check_no_overlap(struct receive_range *range)
{
    const struct receive_range *earlier = find_overlapping(range);
    if (earlier)
        report(range, earlier);
    return !earlier;
}

static bool lies_above_all(const struct receive_range *range)
{
    return !tree && list_is_empty(&gapped) &&
           (list_is_empty(&ascending) ||
            range->bounds.low >= range_at(ascending.previous)->bounds.high);
}

void receive_range_check(const struct span *span, struct check_site *site)
{
    if (LIKELY(!tree && list_is_empty(&gapped) && list_is_empty(&ascending)))
        return;
    struct receive_range range;
    if (!measure(&range, span, site) || lies_above_all(&range))
        return;
    check_no_overlap(&range);
    free(range.runs);
}

void receive_range_add(struct receive_range *range, const struct span *span,
                       struct check_site *site)
{
    if (!measure(range, span, site) || !diagnostic_is_wanted(DIAGNOSTIC_OVERLAP))
        return;
    if (LIKELY(range->is_dense && lies_above_all(range))) {
        range->store = RANGE_IN_ASCENDING_LIST;
        list_append(&ascending, &range->link);
    } else if (!check_no_overlap(range)) {
        free(range->runs);
    } else if (range->is_dense) {
        insert_in_tree(range);
    } else {
        range->store = RANGE_IN_GAPPED_LIST;
        list_append(&gapped, &range->link);
    }
}

void receive_range_remove(struct receive_range *range)
{
    if (range->store == RANGE_IN_TREE)
        tdelete(range, &tree, compare_intervals);
    else if (range->store != RANGE_NOT_STORED)
        list_remove(&range->link);
    if (range->store == RANGE_IN_GAPPED_LIST)
        free(range->runs);
    range->store = RANGE_NOT_STORED;
}
