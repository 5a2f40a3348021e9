#include "mem/huge_pages.h"

#include "base/parameter.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/mman.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    SMALL_PAGE = 4 * KIB,
    HUGE_PAGE = 2 * MIB,
    SMALL_PER_HUGE = HUGE_PAGE / SMALL_PAGE,
    MOST_HOLES = SMALL_PER_HUGE / 32, /* malloc leaves a few pages untouched between buffers */
    /* Moving costs about as much as it saves in this many bytes. */
    BYTES_TO_PAY_OFF = 3 * HUGE_PAGE,
};

/* Bits of an entry in /proc/self/pagemap. */
static const uint64_t PRESENT = 1ull << 63, SWAPPED = 1ull << 62, FILE_OR_SHARED = 1ull << 61,
                      EXCLUSIVE = 1ull << 56;

/* The place of one huge page. The program may have mapped it anew, so it is tried again, ever more
 * rarely. */
static struct block {
    uintptr_t start;
    uint64_t bytes_copied, bytes_at_next_try;
    bool is_huge;
} blocks[1024];

static enum { UNTRIED, ALLOWED, REFUSED } permission;

/* MADV_COLLAPSE itself takes no notice of the administrator's choice. */
static bool system_allows_them(void)
{
    char choices[64] = "";
    int file = open("/sys/kernel/mm/transparent_hugepage/enabled", O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return false;
    bool is_known = read(file, choices, sizeof choices - 1) > 0;
    close(file);
    return is_known && !strstr(choices, "[never]") && sysconf(_SC_PAGESIZE) == SMALL_PAGE;
}

/* Pages that were never written, or that a forked child shares, would take more memory after. */
static bool is_filled_with_own_pages(uintptr_t start)
{
    uint64_t entries[SMALL_PER_HUGE];
    int file = open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return false;
    off_t place = (off_t)(start / SMALL_PAGE * sizeof *entries);
    bool is_known = pread(file, entries, sizeof entries, place) == sizeof entries;
    close(file);
    int holes = 0;
    for (int page = 0; is_known && page < SMALL_PER_HUGE; page++) {
        if (entries[page] & (SWAPPED | FILE_OR_SHARED))
            return false;
        holes += !(entries[page] & PRESENT && entries[page] & EXCLUSIVE);
    }
    return is_known && holes <= MOST_HOLES;
}

static COLD bool make_huge(uintptr_t start)
{
    if (permission == UNTRIED)
        permission = system_allows_them() ? ALLOWED : REFUSED;
    if (permission == REFUSED || !is_filled_with_own_pages(start))
        return false;
    if (madvise((void *)start, HUGE_PAGE, MADV_COLLAPSE) == 0)
        return true;
    /* Memory or the cgroup's share of it is short, and each further try would search for long. */
    if (errno == ENOMEM || errno == EBUSY)
        permission = REFUSED;
    return false;
}

static bool note_use(uintptr_t start, size_t bytes)
{
    struct block *block = &blocks[start / HUGE_PAGE % COUNT_OF(blocks)];
    if (block->start != start)
        *block = (struct block){.start = start, .bytes_at_next_try = BYTES_TO_PAY_OFF};
    block->bytes_copied += bytes;
    if (block->bytes_copied >= block->bytes_at_next_try) {
        block->is_huge = make_huge(start);
        block->bytes_at_next_try *= block->is_huge ? 16 : 2;
    }
    return block->is_huge;
}

bool huge_pages_note_use(uintptr_t start, size_t size)
{
    if (!parameters.huge_pages)
        return false;
    size_t in_huge_pages = 0;
    for (uintptr_t at = start, end = start + size, next; at < end; at = next) {
        uintptr_t block = at - at % HUGE_PAGE;
        next = MIN(block + HUGE_PAGE, end);
        in_huge_pages += note_use(block, next - at) ? next - at : 0;
    }
    return in_huge_pages >= size / 2;
}
