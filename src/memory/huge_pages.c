#include "memory/huge_pages.h"

#include "base/parameter.h"

#include <fcntl.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#define SETTINGS "/sys/kernel/mm/transparent_hugepage/"

enum { SMALL_PAGE = 4 * KIB, LONGEST_SPARE = 32 * MIB };

struct huge_block {
    uintptr_t start;
    size_t size;
};

static void *blocks; /* those in use, as a tree of <search.h> */

/* The latest to be freed. A loop that allocates and frees would otherwise clear it each time. */
static struct huge_block spare;

/* False also if there is no such file. */
static bool file_has(const char *path, const char *word)
{
    char text[128] = "";
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return false;
    bool is_known = read(file, text, sizeof text - 1) > 0;
    close(file);
    return is_known && strstr(text, word);
}

/* The administrator's choices stand in brackets. */
static bool system_allows_them(void)
{
    static enum { UNTRIED, ALLOWED, REFUSED } permission;
    if (permission == UNTRIED)
        permission = getpagesize() == SMALL_PAGE && file_has(SETTINGS "enabled", "[") &&
                             !file_has(SETTINGS "enabled", "[never]") &&
                             !file_has(SETTINGS "hugepages-2048kB/enabled", "[never]")
                         ? ALLOWED
                         : REFUSED;
    return permission == ALLOWED && prctl(PR_GET_THP_DISABLE, 0, 0, 0, 0) != 1;
}

/* Blocks that overlap are equal. */
static int compare_blocks(const void *first, const void *second)
{
    const struct huge_block *a = first, *b = second;
    return (a->start >= b->start + b->size) - (b->start >= a->start + a->size);
}

static struct huge_block *block_at(uintptr_t address)
{
    struct huge_block **found = tfind(&(struct huge_block){address, 1}, &blocks, compare_blocks);
    return found ? *found : NULL;
}

static void unmap(struct huge_block block)
{
    if (block.size > 0)
        munmap((void *)block.start, block.size);
}

/* Of size 0 if there is no room. */
static struct huge_block map(size_t size)
{
    char *area =
        mmap(NULL, size + HUGE_PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (area == MAP_FAILED)
        return (struct huge_block){0, 0};
    struct huge_block block = {round_up((uintptr_t)area, HUGE_PAGE), size};
    size_t lead = block.start - (uintptr_t)area;
    unmap((struct huge_block){(uintptr_t)area, lead});
    unmap((struct huge_block){block.start + size, HUGE_PAGE - lead});
    madvise((void *)block.start, size, MADV_HUGEPAGE);
    return block;
}

static struct huge_block take_spare_or_map(size_t size)
{
    struct huge_block block = spare;
    spare = (struct huge_block){0, 0};
    if (block.size == size)
        return block;
    unmap(block);
    return map(size);
}

void *huge_pages_allocate(size_t size, size_t alignment)
{
    if (size < HUGE_PAGE || alignment > HUGE_PAGE || !parameters.huge_pages ||
        !system_allows_them())
        return NULL;
    struct huge_block *block = malloc(sizeof *block);
    if (!block)
        return NULL;
    *block = take_spare_or_map(round_up(size, SMALL_PAGE));
    if (block->size > 0 && tsearch(block, &blocks, compare_blocks))
        return (void *)block->start;
    unmap(*block);
    free(block);
    return NULL;
}

bool huge_pages_free(void *start)
{
    struct huge_block *block = block_at((uintptr_t)start);
    if (!block || block->start != (uintptr_t)start)
        return false;
    tdelete(block, &blocks, compare_blocks);
    if (block->size <= LONGEST_SPARE) {
        unmap(spare);
        spare = *block;
    } else {
        unmap(*block);
    }
    free(block);
    return true;
}

bool huge_pages_contain(uintptr_t address)
{
    return block_at(address) != NULL;
}
