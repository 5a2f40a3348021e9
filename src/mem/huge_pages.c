#include "mem/huge_pages.h"

#include "base/clock.h"
#include "base/parameter.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define SETTINGS "/sys/kernel/mm/transparent_hugepage/"
#define NODES "/sys/devices/system/node/online" /* such as 0, or 0-1,4 */

enum {
    SMALL_PAGE = 4 * KIB,
    SMALL_PER_HUGE = HUGE_PAGE / SMALL_PAGE,
    MOST_HOLES = SMALL_PER_HUGE / 32, /* malloc leaves a few pages untouched between buffers */
    /* Moving a page takes as long as it saves in 7 to 60 uses. That is risked early only where
     * there are few. */
    LONGEST_SMALL_BUFFER = 4 * HUGE_PAGE,
    USES_OF_SMALL_BUFFER = 3,
    USES_OF_LARGE_BUFFER = 48,
    WAIT_AFTER_FAILURE = 2, /* as multiples of the uses so far */
    WAIT_AFTER_SUCCESS = 4,
    /* One use starts no further move after this long, and a tenth or so of its own time. */
    TIME_FOR_MOVES = MILLISECOND,
    BYTES_PER_FURTHER_NANOSECOND = 64,
};

/* Bits of an entry in /proc/self/pagemap. */
static const uint64_t PRESENT = 1ull << 63, SWAPPED = 1ull << 62, FILE_OR_SHARED = 1ull << 61,
                      EXCLUSIVE = 1ull << 56;

/* The place of one huge page. The program may have mapped it anew, so it is tried again, ever more
 * rarely. Places 2 GiB apart share a record, so a much longer buffer is never moved. */
static struct block {
    uintptr_t start;
    uint64_t bytes_copied, bytes_at_next_try;
    bool is_huge;
} blocks[1024];

static enum { UNTRIED, ALLOWED, REFUSED } permission;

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

/* MADV_COLLAPSE itself takes no notice of the administrator's choices, which stand in brackets. */
static bool settings_allow_them(void)
{
    return file_has(SETTINGS "enabled", "[") && !file_has(SETTINGS "enabled", "[never]") &&
           !file_has(SETTINGS "hugepages-2048kB/enabled", "[never]") &&
           !file_has(SETTINGS "defrag", "[never]") && !file_has(SETTINGS "defrag", "[defer]");
}

bool huge_pages_are_allowed(void)
{
    return sysconf(_SC_PAGESIZE) == SMALL_PAGE && madvise(NULL, 0, MADV_COLLAPSE) == 0 &&
           prctl(PR_GET_THP_DISABLE, 0, 0, 0, 0) == 0 && settings_allow_them();
}

/* A huge page lies on one node, which would undo a finer placement. */
static bool is_on_one_node(uintptr_t start)
{
    if (!file_has(NODES, "-") && !file_has(NODES, ","))
        return true;
    uintptr_t pages[SMALL_PER_HUGE];
    int nodes[SMALL_PER_HUGE], common = -1;
    for (int page = 0; page < SMALL_PER_HUGE; page++)
        pages[page] = start + (uintptr_t)page * SMALL_PAGE;
    /* Without target nodes it only tells where the pages are. */
    if (syscall(SYS_move_pages, 0, (unsigned long)SMALL_PER_HUGE, pages, NULL, nodes, 0) != 0)
        return false;
    for (int page = 0; page < SMALL_PER_HUGE; page++) {
        if (nodes[page] >= 0 && common >= 0 && nodes[page] != common)
            return false;
        common = MAX(common, nodes[page]);
    }
    return true;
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
        permission = huge_pages_are_allowed() ? ALLOWED : REFUSED;
    if (permission == REFUSED || !is_filled_with_own_pages(start) || !is_on_one_node(start))
        return false;
    if (madvise((void *)start, HUGE_PAGE, MADV_COLLAPSE) == 0)
        return true;
    /* Memory or the cgroup's share of it is short, and each further try would search for long. */
    if (errno == ENOMEM || errno == EBUSY)
        permission = REFUSED;
    return false;
}

static bool note_use(uintptr_t start, size_t bytes, uint64_t uses_needed, int64_t deadline)
{
    struct block *block = &blocks[start / HUGE_PAGE % COUNT_OF(blocks)];
    if (block->start != start)
        *block = (struct block){.start = start};
    block->bytes_copied += bytes;
    if (block->bytes_copied >= MAX(block->bytes_at_next_try, uses_needed * HUGE_PAGE) &&
        clock_now() < deadline) {
        block->is_huge = make_huge(start);
        block->bytes_at_next_try =
            block->bytes_copied * (block->is_huge ? WAIT_AFTER_SUCCESS : WAIT_AFTER_FAILURE);
    }
    return block->is_huge;
}

bool huge_pages_note_use(uintptr_t start, size_t size)
{
    if (!parameters.huge_pages)
        return false;
    int64_t deadline = clock_now() + TIME_FOR_MOVES + (int64_t)size / BYTES_PER_FURTHER_NANOSECOND;
    uint64_t uses_needed =
        size <= LONGEST_SMALL_BUFFER ? USES_OF_SMALL_BUFFER : USES_OF_LARGE_BUFFER;
    size_t in_huge_pages = 0;
    for (uintptr_t at = start, end = start + size, next; at < end; at = next) {
        uintptr_t block = at - at % HUGE_PAGE;
        next = MIN(block + HUGE_PAGE, end);
        in_huge_pages += note_use(block, next - at, uses_needed, deadline) ? next - at : 0;
    }
    return in_huge_pages >= size / 2;
}
