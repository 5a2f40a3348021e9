#include "tools/check/heap_block.h"

#include <dlfcn.h>
#include <gnu/lib-names.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* In glibc's words a block is a chunk. The word before it has its size, which reaches to the start
 * of the next, and flags. */
enum {
    WORD = sizeof(size_t),
    ALIGNMENT = 2 * WORD,
    SMALLEST_CHUNK = 4 * WORD,
    PREVIOUS_IS_IN_USE = 1,
    IS_MAPPED = 2,
    SMALLEST_MAPPED_CHUNK = 128 * KIB,
    LARGEST_CACHED_CHUNK = 1040, /* up to here, a freed chunk may still look as if in use */
    CACHED_CHUNKS = 8,           /* of one size */
};

/* Only a walk from the start of the heap tells a header from data that looks like one. Walks share
 * a budget of steps, so that a heap of millions of blocks does not slow the program down. */
enum { FIRST_STEPS = 1 << 24, STEPS_PER_CALL = 256, STEPS_WITHOUT_SUSPICION = 1 << 14 };
static int64_t steps_left = FIRST_STEPS;

static bool malloc_is_glibc(void)
{
    void *libc = dlopen(LIBC_SO, RTLD_LAZY | RTLD_NOLOAD);
    return libc && dlsym(libc, "malloc") == dlsym(RTLD_DEFAULT, "malloc");
}

/* 0 if the kernel does not tell. */
static uintptr_t read_heap_start(void)
{
    enum { NAME_FIELD = 2, START_BRK_FIELD = 47 };
    char line[2 * KIB] = "";
    FILE *file = fopen("/proc/self/stat", "re");
    if (!file)
        return 0;
    const char *field = fgets(line, sizeof line, file) ? strrchr(line, ')') : NULL;
    fclose(file);
    for (int number = NAME_FIELD; field && number < START_BRK_FIELD; number++)
        field = strchr(field + 1, ' ');
    return field ? strtoull(field, NULL, 10) : 0;
}

static size_t header_of(uintptr_t start)
{
    return *(const volatile size_t *)(start - WORD);
}

/* Where the next block starts; 0 if the header is impossible. After the last one, that is beyond
 * the heap's end. */
static uintptr_t next_block(uintptr_t start, uintptr_t heap_end)
{
    size_t size = header_of(start) & ~(size_t)PREVIOUS_IS_IN_USE;
    bool is_possible =
        size >= SMALLEST_CHUNK && size % ALIGNMENT == 0 && size <= heap_end - start + ALIGNMENT;
    return is_possible ? start + size : 0;
}

static struct heap_block block_from_header(uintptr_t start, uintptr_t heap_end)
{
    uintptr_t next = next_block(start, heap_end);
    if (!next)
        return (struct heap_block){0};
    bool is_in_use = next <= heap_end && header_of(next) & PREVIOUS_IS_IN_USE;
    /* A free chunk ends with its size. If not, it is the last before the program's own sbrk. */
    if (!is_in_use && next <= heap_end && header_of(next - WORD) != next - start)
        return (struct heap_block){0};
    return (struct heap_block){is_in_use ? HEAP_IN_USE : HEAP_FREED, start, next - WORD};
}

static struct heap_block walk_to(uintptr_t address, uintptr_t start, uintptr_t heap_end,
                                 int64_t steps)
{
    for (; steps > 0 && steps_left > 0 && start; steps--, steps_left--) {
        uintptr_t next = next_block(start, heap_end);
        if (next > address)
            return block_from_header(start, heap_end);
        start = next;
    }
    return (struct heap_block){0};
}

/* If malloc hands a block out, it was free. */
static bool is_cached(struct heap_block block)
{
    void *volatile taken[CACHED_CHUNKS];
    bool is_found = false;
    int count = 0;
    while (block.end - block.start < LARGEST_CACHED_CHUNK && count < CACHED_CHUNKS && !is_found) {
        taken[count] = malloc(block.end - block.start);
        is_found = (uintptr_t)taken[count++] == block.start;
    }
    while (count > 0)
        free(taken[--count]);
    return is_found;
}

static struct heap_block block_in_heap(uintptr_t address, size_t wanted, uintptr_t first,
                                       uintptr_t heap_end)
{
    struct heap_block block = {0};
    if (address % ALIGNMENT == 0)
        block = block_from_header(address, heap_end);
    if (block.state != HEAP_IN_USE || wanted > block.end - address) {
        int64_t steps = block.state == HEAP_UNKNOWN ? STEPS_WITHOUT_SUSPICION : FIRST_STEPS;
        block = walk_to(address, first, heap_end, steps);
        if (block.state == HEAP_UNKNOWN)
            return block;
        /* Another thread may have changed a header on the way. */
        struct heap_block again = walk_to(address, first, heap_end, steps);
        if (again.state != block.state || again.start != block.start || again.end != block.end)
            return (struct heap_block){0};
    }
    if (block.state == HEAP_IN_USE && is_cached(block))
        block.state = HEAP_FREED;
    return block;
}

static struct heap_block mapped_block(uintptr_t address)
{
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    if (address % page != ALIGNMENT || header_of(address - WORD) != 0)
        return (struct heap_block){0};
    size_t size = header_of(address) - IS_MAPPED;
    if (size % page != 0 || size < SMALLEST_MAPPED_CHUNK || size > UINTPTR_MAX - address)
        return (struct heap_block){0};
    return (struct heap_block){HEAP_IN_USE, address, address - ALIGNMENT + size};
}

struct heap_block heap_block_at(uintptr_t address, size_t wanted)
{
    static bool has_looked, is_glibc;
    static uintptr_t heap_start;
    if (!has_looked) {
        has_looked = true;
        is_glibc = malloc_is_glibc();
        heap_start = read_heap_start();
    }
    if (!is_glibc)
        return (struct heap_block){0};
    steps_left = MIN(steps_left + STEPS_PER_CALL, FIRST_STEPS);
    uintptr_t first = round_up(heap_start, ALIGNMENT) + ALIGNMENT, heap_end = (uintptr_t)sbrk(0);
    return heap_start && address >= first && address < heap_end
               ? block_in_heap(address, wanted, first, heap_end)
               : mapped_block(address);
}
