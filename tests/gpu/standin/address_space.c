/* The addresses that the stand-in hands out lie in one reserved arena, where the CPU faults. Their
 * memory is in a memfd, and is mapped at the same place in a second arena that only the stand-in
 * knows. */
#include "standin.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

static const size_t ARENA_SIZE = (size_t)16 << 30;
static const size_t GAP = 2 << 20; /* from whatever the host maps below the arena */

/* Sorted by their starts. */
struct table {
    struct entry {
        uintptr_t start;
        size_t size;
        struct range *range;
    } * entries;
    size_t count;
};

static struct table taken, ranges;
static uintptr_t arena;
static struct backing unused;

uint64_t newest_range_id;

/* How many entries start at or below the address. */
static size_t table_place(const struct table *table, uintptr_t address)
{
    size_t low = 0, high = table->count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (table->entries[middle].start <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static struct entry *table_find(const struct table *table, uintptr_t address)
{
    size_t place = table_place(table, address);
    struct entry *entry = place ? &table->entries[place - 1] : NULL;
    return entry && address - entry->start < entry->size ? entry : NULL;
}

static void table_add(struct table *table, struct entry entry)
{
    size_t place = table_place(table, entry.start);
    CHECK(table->entries = realloc(table->entries, (table->count + 1) * sizeof entry));
    memmove(table->entries + place + 1, table->entries + place,
            (table->count++ - place) * sizeof entry);
    table->entries[place] = entry;
}

static void table_remove(struct table *table, uintptr_t start)
{
    struct entry *entry = table_find(table, start);
    memmove(entry, entry + 1, (size_t)(table->entries + --table->count - entry) * sizeof *entry);
}

static void *map_nothing(uintptr_t start, size_t size)
{
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | (start ? MAP_FIXED : 0);
    void *mapped = mmap((void *)start, size, PROT_NONE, flags, -1, 0);
    CHECK(mapped != MAP_FAILED);
    return mapped;
}

void address_space_create(void)
{
    arena = whole_pages((uintptr_t)map_nothing(0, 2 * ARENA_SIZE + PAGE));
    unused.descriptor = memfd_create("cuda-stand-in", MFD_CLOEXEC);
    CHECK(unused.descriptor >= 0);
}

uintptr_t addresses_take(size_t size)
{
    uintptr_t start = arena + GAP;
    for (size_t at = 0; at < taken.count && taken.entries[at].start - start < size; at++)
        start = taken.entries[at].start + taken.entries[at].size;
    if (size > arena + ARENA_SIZE - start)
        return 0;
    table_add(&taken, (struct entry){start, whole_pages(size), NULL});
    return start;
}

void addresses_give(uintptr_t start)
{
    table_remove(&taken, start);
}

bool addresses_find(uintptr_t address, uintptr_t *start, size_t *size)
{
    const struct entry *entry = table_find(&taken, address);
    *start = entry ? entry->start : 0;
    *size = entry ? entry->size : 0;
    return entry;
}

struct backing backing_create(size_t size)
{
    struct backing backing = unused;
    unused.offset += (off_t)whole_pages(size);
    if (ftruncate(unused.descriptor, unused.offset) != 0)
        misuse("cannot grow the memfd (%s)", strerror(errno));
    return backing;
}

void backing_discard(struct backing backing, size_t size)
{
    fallocate(backing.descriptor, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, backing.offset,
              (off_t)whole_pages(size));
}

static bool is_in_arena(uintptr_t address)
{
    return address - arena < ARENA_SIZE;
}

char *hidden_address(uintptr_t address)
{
    return (char *)(is_in_arena(address) ? address + ARENA_SIZE : address);
}

static void map_backing(const struct range *range, void *place)
{
    CHECK(mmap(place, range->size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED,
               range->backing.descriptor, range->backing.offset) == place);
}

void range_expose(const struct range *range)
{
    map_backing(range, (void *)range->start);
}

struct range *range_add(struct range range)
{
    struct range *added = check_allocate(sizeof *added);
    *added = range;
    added->id = ++newest_range_id;
    if (is_in_arena(range.start))
        map_backing(added, hidden_address(range.start));
    table_add(&ranges, (struct entry){range.start, range.size, added});
    return added;
}

void range_remove(struct range *range)
{
    map_nothing(range->start, range->size);
    map_nothing((uintptr_t)hidden_address(range->start), range->size);
    table_remove(&ranges, range->start);
    free(range);
}

struct range *range_find(uintptr_t address)
{
    const struct entry *entry = table_find(&ranges, address);
    return entry ? entry->range : NULL;
}

struct range *range_after(uintptr_t address)
{
    size_t place = table_place(&ranges, address);
    return place < ranges.count ? ranges.entries[place].range : NULL;
}

bool is_pageable(uintptr_t address)
{
    return !is_in_arena(address) && !range_find(address) && address >= 4096 && address >> 53 == 0;
}

struct range *range_check(uintptr_t address, size_t size, uint64_t known_id, const char *what)
{
    struct range *first = range_find(address);
    if (!first)
        misuse("%s %zu bytes at %p, which is in no allocation", what, size, (void *)address);
    for (const struct range *range = first;;) {
        if (range->id > known_id)
            misuse("%s %zu bytes at %p, which have been freed and allocated again meanwhile", what,
                   size, (void *)address);
        if (range->has_no_access)
            misuse("%s %zu bytes at %p before cuMemSetAccess", what, size, (void *)address);
        uintptr_t end = range->start + range->size;
        if (size <= end - address)
            return first;
        range = range->kind == RANGE_MAPPED ? range_find(end) : NULL;
        if (!range || range->kind != RANGE_MAPPED)
            misuse("%s %zu bytes at %p, but their allocation ends at %p", what, size,
                   (void *)address, (void *)end);
    }
}
