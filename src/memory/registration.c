#include "memory/registration.h"

#include "base/counter.h"
#include "base/parameter.h"
#include "bootstrap/bootstrap.h"

#include <assert.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

/* Cached entries may overlap, as the pieces of a message share pages, but none covers another of
 * the same registrar. So in the order of their starts, their ends rise as well, and only the last
 * one that starts at or before an address can cover a range from there. */
static struct {
    struct registration **entries; /* by registrar, then by start */
    size_t count, capacity;
    struct list idle;                  /* least recently used first */
    size_t pinned_bytes, pinned_count; /* of all registrations, cached or not */
    size_t default_byte_limit;
} cache = {.idle = LIST_EMPTY(cache.idle)};

enum { SHORTEST_CACHED_BLOCK = 4 * KIB }; /* shorter ones are not worth noting */

static void *alloc_mem_blocks; /* a tree of <search.h>, of struct address_range */

static size_t size_of(struct address_range range)
{
    return range.end - range.start;
}

static size_t byte_limit(void)
{
    if (parameters.registration_bytes)
        return (size_t)parameters.registration_bytes;
    if (!cache.default_byte_limit) {
        /* The rest of the allowance is for the transports' own buffers. */
        struct rlimit locked = {0, 0};
        getrlimit(RLIMIT_MEMLOCK, &locked);
        size_t memory = (size_t)sysconf(_SC_PHYS_PAGES) * (size_t)getpagesize();
        size_t share = memory / 8 / (size_t)MAX(this_job.local_size, 1);
        cache.default_byte_limit = MIN(locked.rlim_cur / 4 * 3, share);
    }
    return cache.default_byte_limit;
}

/* How many entries come before this place or are at it. */
static size_t count_up_to(const struct registrar *registrar, uintptr_t start)
{
    size_t low = 0, high = cache.count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        const struct registration *entry = cache.entries[middle];
        if (entry->registrar == registrar ? entry->range.start <= start
                                          : (uintptr_t)entry->registrar < (uintptr_t)registrar)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static void destroy(struct registration *registration)
{
    assert(registration->uses == 0 && !registration->cached);
    assert(cache.pinned_count > 0 && cache.pinned_bytes >= size_of(registration->range));
    cache.pinned_bytes -= size_of(registration->range);
    cache.pinned_count--;
    registration->registrar->dereg(registration->registrar, registration->region);
    free(registration);
}

static void drop_entry(size_t index)
{
    assert(index < cache.count);
    struct registration *entry = cache.entries[index];
    cache.count--;
    memmove(&cache.entries[index], &cache.entries[index + 1],
            (cache.count - index) * sizeof *cache.entries);
    entry->cached = false;
    if (entry->uses == 0) {
        list_remove(&entry->idle_link);
        destroy(entry);
    }
}

static size_t drop_overlapping(struct address_range range)
{
    size_t before = cache.count;
    for (size_t i = cache.count; i-- > 0;)
        if (ranges_overlap(cache.entries[i]->range, range))
            drop_entry(i);
    return before - cache.count;
}

static void invalidate(struct address_range range)
{
    counters.registration_invalidations += drop_overlapping(range);
}

/* Evicts until no more than this is pinned, or all that is left is in use. */
static void evict_down_to(size_t bytes, size_t count)
{
    while ((cache.pinned_bytes > bytes || cache.pinned_count > count) &&
           !list_is_empty(&cache.idle)) {
        struct registration *oldest = CONTAINER_OF(cache.idle.next, struct registration, idle_link);
        drop_entry(count_up_to(oldest->registrar, oldest->range.start) - 1);
        counters.registration_evictions++;
    }
}

static size_t subtract_or_zero(size_t amount, size_t part)
{
    return amount - MIN(amount, part);
}

static struct registration *find(const struct registrar *registrar, struct address_range range)
{
    size_t count = count_up_to(registrar, range.start);
    struct registration *entry = count ? cache.entries[count - 1] : NULL;
    return entry && entry->registrar == registrar && range_covers(entry->range, range) ? entry
                                                                                       : NULL;
}

static bool grow(void)
{
    size_t capacity = MAX(16, 2 * cache.capacity);
    struct registration **entries = reallocarray(cache.entries, capacity, sizeof *entries);
    if (!entries)
        return false;
    cache.entries = entries;
    cache.capacity = capacity;
    return true;
}

static void insert(struct registration *added)
{
    if (cache.count == cache.capacity && !grow())
        return;
    size_t index = count_up_to(added->registrar, added->range.start - 1);
    while (index < cache.count && cache.entries[index]->registrar == added->registrar &&
           range_covers(added->range, cache.entries[index]->range))
        drop_entry(index);
    memmove(&cache.entries[index + 1], &cache.entries[index],
            (cache.count - index) * sizeof *cache.entries);
    cache.entries[index] = added;
    cache.count++;
    added->cached = true;
}

static struct registration *create(struct registrar *registrar, struct address_range range,
                                   bool keep)
{
    struct registration *registration = malloc(sizeof *registration);
    if (!registration)
        return NULL;
    size_t size = size_of(range);
    evict_down_to(subtract_or_zero(byte_limit(), size),
                  (size_t)parameters.registration_entries - 1);
    void *region;
    while (!(region = registrar->reg(registrar, (void *)range.start, size))) {
        if (list_is_empty(&cache.idle)) {
            free(registration);
            return NULL;
        }
        evict_down_to(subtract_or_zero(cache.pinned_bytes, size), SIZE_MAX);
    }
    *registration =
        (struct registration){.region = region, .registrar = registrar, .range = range, .uses = 1};
    cache.pinned_bytes += size;
    cache.pinned_count++;
    if (keep)
        insert(registration);
    return registration;
}

static struct address_range pages_of(const void *start, size_t size)
{
    size_t page = (size_t)getpagesize();
    return (struct address_range){(uintptr_t)start / page * page,
                                  round_up((uintptr_t)start + size, page)};
}

static struct address_range bytes_of(const void *start, size_t size)
{
    return (struct address_range){(uintptr_t)start, (uintptr_t)start + size};
}

/* Blocks that overlap are equal. */
static int compare_blocks(const void *first, const void *second)
{
    const struct address_range *a = first, *b = second;
    return (a->start >= b->end) - (b->start >= a->end);
}

static struct address_range *alloc_mem_block_around(struct address_range bytes)
{
    struct address_range **found = tfind(&bytes, &alloc_mem_blocks, compare_blocks);
    return found && range_covers(**found, bytes) ? *found : NULL;
}

void registrations_add_alloc_mem(const void *start, size_t size)
{
    struct address_range *block = size < SHORTEST_CACHED_BLOCK ? NULL : malloc(sizeof *block);
    if (!block)
        return;
    *block = bytes_of(start, size);
    struct address_range **noted = tsearch(block, &alloc_mem_blocks, compare_blocks);
    if (!noted || *noted != block)
        free(block);
}

void registrations_remove_alloc_mem(const void *start)
{
    struct address_range *block = alloc_mem_block_around(bytes_of(start, 1));
    if (!block)
        return;
    registrations_clear_range(start, size_of(*block));
    tdelete(block, &alloc_mem_blocks, compare_blocks);
    free(block);
}

bool registration_is_cacheable(const void *start, size_t size)
{
    return parameters.registration_cache &&
           (parameters.registration_cache_all || alloc_mem_block_around(bytes_of(start, size)));
}

static struct registration *find_current(const struct registrar *registrar,
                                         struct address_range range)
{
    struct registration *entry = find(registrar, range);
    if (!entry || memory_monitor_still_watches(range))
        return entry;
    invalidate(range);
    return NULL;
}

struct registration *registration_acquire(struct registrar *registrar, const void *start,
                                          size_t size)
{
    assert(size > 0);
    struct address_range bytes = bytes_of(start, size), pages = pages_of(start, size);
    bool cacheable = !registrar->never_cached && registration_is_cacheable(start, size) &&
                     memory_monitor_collect(invalidate);
    struct registration *registration = cacheable ? find_current(registrar, pages) : NULL;
    if (registration) {
        counters.registration_hits++;
        if (registration->uses++ == 0)
            list_remove(&registration->idle_link);
        return registration;
    }

    counters.registration_misses++;
    bool keep = cacheable && memory_monitor_watch(pages, invalidate);
    return create(registrar, keep ? pages : bytes, keep);
}

struct registration *registration_share(struct registration *registration)
{
    assert(registration->uses > 0);
    registration->uses++;
    return registration;
}

void registration_release(struct registration *registration)
{
    assert(registration->uses > 0);
    if (--registration->uses > 0)
        return;
    if (registration->cached) {
        list_append(&cache.idle, &registration->idle_link);
        evict_down_to(byte_limit(), (size_t)parameters.registration_entries);
    } else {
        destroy(registration);
    }
}

void registrations_clear_range(const void *start, size_t size)
{
    if (size > 0)
        drop_overlapping(pages_of(start, size));
}

void registrations_clear(void)
{
    drop_overlapping((struct address_range){0, UINTPTR_MAX});
    memory_monitor_stop();
}
