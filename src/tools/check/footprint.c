/* Solid buffers that are claimed never overlap. While they come at rising addresses they are kept
 * in a list, which takes no search; the first that does not moves them to a tree. Buffers with gaps
 * may interleave, and are compared run by run. */
#include "tools/check/footprint.h"

#include "bootstrap/bootstrap.h"
#include "tools/check/finding.h"

#include <search.h>
#include <stdlib.h>

enum {
    RUN_LIMIT = 1 << 20, /* a buffer in more pieces is not compared */
    GAPPED_LIMIT = 64,   /* a buffer is compared with the latest so many that have gaps */
    RUNS_AT_ONCE = 128,
};

static struct list ascending = LIST_EMPTY(ascending), gapped = LIST_EMPTY(gapped);
static void *tree;

static struct footprint *footprint_at(struct list *link)
{
    return CONTAINER_OF(link, struct footprint, link);
}

/* Intervals that overlap are equal. */
static int compare_intervals(const void *first, const void *second)
{
    const struct interval *one = first, *other = second;
    return (one->low >= other->high) - (one->high <= other->low);
}

static int compare_starts(const void *first, const void *second)
{
    const struct interval *one = first, *other = second;
    return (one->low > other->low) - (one->low < other->low);
}

/* False if it has no data. */
static ALWAYS_INLINE bool measure(struct footprint *footprint, struct span span, struct site *site)
{
    int64_t low = span.type->true_lower_bound, size = span_bytes(span);
    footprint->home = HOME_NONE;
    if (size == 0 || (!span.type->contiguous && !datatype_span(span.type, span.count, &low, &size)))
        return false;
    footprint->bounds = (struct interval){span.address + low, span.address + low + size};
    footprint->span = span;
    footprint->site = site;
    footprint->solid = size == span_bytes(span);
    footprint->runs = NULL;
    return true;
}

static void list_runs(struct footprint *footprint)
{
    struct span span = footprint->span;
    size_t most = (size_t)(span.type->runs * span.count), count = 0;
    struct interval *runs = most <= RUN_LIMIT ? reallocarray(NULL, most, sizeof *runs) : NULL;
    bool ordered = true;
    for (int64_t offset = 0; runs && offset < span_bytes(span) && count < most;) {
        struct iovec pieces[RUNS_AT_ONCE];
        int listed = (int)MIN(RUNS_AT_ONCE, most - count);
        offset += datatype_list(span.type, (void *)span.address, offset, span_bytes(span) - offset,
                                pieces, &listed);
        for (int i = 0; i < listed; i++, count++) {
            uintptr_t low = (uintptr_t)pieces[i].iov_base;
            runs[count] = (struct interval){low, low + pieces[i].iov_len};
            ordered &= count == 0 || runs[count - 1].low < low;
        }
    }
    if (!ordered)
        qsort(runs, count, sizeof *runs, compare_starts);
    footprint->runs = runs;
    footprint->run_count = count;
}

static const struct interval *runs_of(struct footprint *footprint, size_t *count)
{
    if (footprint->solid) {
        *count = 1;
        return &footprint->bounds;
    }
    if (!footprint->runs)
        list_runs(footprint);
    *count = footprint->run_count;
    return footprint->runs;
}

/* Looks for the runs of the one that has fewer among those of the other. */
static bool share_a_byte(struct footprint *one, struct footprint *other)
{
    if (compare_intervals(&one->bounds, &other->bounds) != 0)
        return false;
    size_t few, many;
    const struct interval *sought = runs_of(one, &few), *among = runs_of(other, &many);
    if (few > many)
        return share_a_byte(other, one);
    for (size_t i = 0; i < few; i++)
        if (bsearch(&sought[i], among, many, sizeof *among, compare_intervals))
            return true;
    return false;
}

static struct footprint *find_solid(const struct interval *interval)
{
    struct footprint **found = tfind(interval, &tree, compare_intervals);
    return found ? *found : NULL;
}

static void plant(struct footprint *footprint)
{
    footprint->home = tsearch(footprint, &tree, compare_intervals) ? HOME_TREE : HOME_NONE;
}

static NOINLINE struct footprint *find_overlapping(struct footprint *footprint)
{
    while (!list_is_empty(&ascending))
        plant(footprint_at(list_pop(&ascending)));
    if (find_solid(&footprint->bounds)) {
        size_t count;
        const struct interval *runs = runs_of(footprint, &count);
        for (size_t i = 0; i < count; i++)
            if (find_solid(&runs[i]))
                return find_solid(&runs[i]);
    }
    struct list *link = gapped.previous;
    for (int compared = 0; link != &gapped && compared < GAPPED_LIMIT; compared++) {
        if (share_a_byte(footprint, footprint_at(link)))
            return footprint_at(link);
        link = link->previous;
    }
    return NULL;
}

static COLD void report(const struct footprint *later, const struct footprint *earlier)
{
    struct finding finding;
    if (finding_begin(&finding, FINDING_OVERLAP, &later->site->place, &earlier->site->place))
        finding_report(&finding,
                       "the buffer of rank %d's %s overlaps the receive buffer of its %s, which "
                       "is still in flight; give each its own memory, or wait for the first",
                       this_job.rank, finding.here, finding.there);
}

static bool is_clear(struct footprint *footprint)
{
    const struct footprint *earlier = find_overlapping(footprint);
    if (earlier)
        report(footprint, earlier);
    return !earlier;
}

static bool lies_above_all(const struct footprint *footprint)
{
    return !tree && list_is_empty(&gapped) &&
           (list_is_empty(&ascending) ||
            footprint->bounds.low >= footprint_at(ascending.previous)->bounds.high);
}

void footprint_probe(struct span span, struct site *site)
{
    struct footprint footprint;
    if (!measure(&footprint, span, site) || lies_above_all(&footprint))
        return;
    is_clear(&footprint);
    free(footprint.runs);
}

void footprint_claim(struct footprint *footprint, struct span span, struct site *site)
{
    if (!measure(footprint, span, site) || !finding_is_wanted(FINDING_OVERLAP))
        return;
    if (LIKELY(footprint->solid && lies_above_all(footprint))) {
        footprint->home = HOME_ASCENDING;
        list_append(&ascending, &footprint->link);
    } else if (!is_clear(footprint)) {
        free(footprint->runs);
    } else if (footprint->solid) {
        plant(footprint);
    } else {
        footprint->home = HOME_GAPPED;
        list_append(&gapped, &footprint->link);
    }
}

void footprint_release(struct footprint *footprint)
{
    if (footprint->home == HOME_TREE)
        tdelete(footprint, &tree, compare_intervals);
    else if (footprint->home != HOME_NONE)
        list_remove(&footprint->link);
    if (footprint->home == HOME_GAPPED)
        free(footprint->runs);
    footprint->home = HOME_NONE;
}
