/* Finds memory that the program has freed, or whose function has returned, while a window still
 * exposes it. */
#include "bootstrap/bootstrap.h"
#include "rma/window.h"
#include "tools/check/buffers.h"
#include "tools/check/checksum.h"
#include "tools/check/heap_block.h"
#include "tools/check/internal.h"
#include "tools/check/stack_frame.h"

enum { REGION_LIMIT = 256 }; /* further ones go unchecked */

static struct exposed_region {
    const struct window *window;
    uintptr_t start;
    size_t size;
    const struct check_site *site;
    bool is_in_heap;
    bool had_exposure_epoch; /* so the rank knows when accesses have ended, and may free it early */
    uintptr_t stack;         /* its identity, or 0 if the region is in no frame */
    struct stack_frame frame;
} regions[REGION_LIMIT];
static size_t region_count;

static struct span bytes_at(const void *base, int64_t size)
{
    return span_of(base, size, datatype_predefined(WEFT_BYTE));
}

/* A window at MPI_BOTTOM stands for all memory, mapped or not. */
void check_memory_to_expose(const void *base, int64_t size)
{
    struct span span = bytes_at(base, size);
    if (base)
        buffer_check(site_here(), &span, BUFFER_EXPOSED);
}

static bool holds(struct heap_block block, const struct exposed_region *region)
{
    return block.state == HEAP_IN_USE && region->start + region->size <= block.end;
}

void check_memory_exposed(const struct window *window, const void *base, int64_t size)
{
    struct span span = bytes_at(base, size);
    if (!base || size <= 0 || region_count == REGION_LIMIT ||
        !diagnostic_is_wanted(DIAGNOSTIC_MEMORY) || !is_sampled(&site_here()->calls) ||
        !span_is_on_host(&span) || !range_is_mapped(span.address, (size_t)size))
        return;
    struct exposed_region *region = &regions[region_count++];
    *region = (struct exposed_region){window, span.address, (size_t)size, .site = site_here()};
    if (frame_holding(region->start, &region->frame))
        region->stack = stack_identity();
    else
        region->is_in_heap = holds(heap_block_at(region->start, region->size), region);
}

static bool function_has_returned(const struct exposed_region *region)
{
    struct stack_frame frame;
    return region->stack && region->stack == stack_identity() &&
           (!frame_holding(region->start, &frame) || frame.end != region->frame.end ||
            frame.returns_to != region->frame.returns_to);
}

static bool was_freed(const struct exposed_region *region)
{
    if (!range_is_mapped(region->start, region->size))
        return true;
    if (!region->is_in_heap)
        return false;
    struct heap_block block = heap_block_at(region->start, region->size);
    return block.state != HEAP_UNKNOWN && !holds(block, region);
}

static void check_region(const struct exposed_region *region)
{
    bool is_freed = was_freed(region);
    struct check_diagnostic diagnostic;
    char later[LOCATION_TEXT_SIZE];
    if ((is_freed || function_has_returned(region)) &&
        diagnostic_begin(&diagnostic, DIAGNOSTIC_MEMORY, &region->site->location, NULL))
        diagnostic_report(&diagnostic,
                          "the memory of rank %d's %s %s before %s, while other ranks could still "
                          "access it; keep it until MPI_Win_free or MPI_Win_detach has returned",
                          this_job.rank, diagnostic.here,
                          is_freed ? "was freed" : "is local to a function that returned",
                          call_location_describe(&site_here()->location, later));
}

void check_exposure_end(const struct window *window)
{
    bool is_due = is_sampled(&site_here()->calls);
    for (size_t i = 0; i < region_count; i++) {
        if (regions[i].window == window && (is_due || !regions[i].had_exposure_epoch)) {
            check_region(&regions[i]);
            regions[i].had_exposure_epoch = true;
        }
    }
}

void check_memory_withdrawn(const struct window *window, const void *base)
{
    for (size_t i = region_count; i-- > 0;) {
        if (regions[i].window != window || (base && regions[i].start != (uintptr_t)base))
            continue;
        if (!regions[i].had_exposure_epoch && window->size > 1)
            check_region(&regions[i]);
        regions[i] = regions[--region_count];
    }
}

void window_memory_stop(void)
{
    region_count = 0;
}
