/* A buffer that is copied often moves to huge pages with its contents, unless that would take more
 * memory.
 * labels: plain */
#include "mem/huge_pages.h"
#include "base/parameter.h"
#include "check.h"

#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum { SIZE = 2 * HUGE_PAGE, OFTEN = 8 };

/* Each at a new address, in small pages whatever the system's default is. */
static unsigned char *new_buffer(int sharing, size_t written)
{
    char *area =
        mmap(NULL, SIZE + HUGE_PAGE, PROT_READ | PROT_WRITE, sharing | MAP_ANONYMOUS, -1, 0);
    CHECK(area != MAP_FAILED);
    unsigned char *buffer = (unsigned char *)round_up((uintptr_t)area, HUGE_PAGE);
    CHECK_EQUAL(prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0), 0);
    for (size_t i = 0; i < written; i++)
        buffer[i] = (unsigned char)(i % 251);
    for (size_t i = written; i < SIZE; i++)
        CHECK_EQUAL(((volatile unsigned char *)buffer)[i], 0);
    CHECK_EQUAL(prctl(PR_SET_THP_DISABLE, 0, 0, 0, 0), 0);
    return buffer;
}

static bool is_huge_after(int uses, const unsigned char *buffer)
{
    bool is_huge = false;
    while (uses-- > 0)
        is_huge = huge_pages_note_use((uintptr_t)buffer, SIZE);
    return is_huge;
}

static bool system_has_them(void)
{
    return huge_pages_are_allowed() &&
           madvise(new_buffer(MAP_PRIVATE, SIZE), SIZE, MADV_COLLAPSE) == 0;
}

static void stays_shared_with_a_child(void)
{
    const unsigned char *buffer = new_buffer(MAP_PRIVATE, SIZE);
    pid_t child = fork();
    if (child == 0)
        _exit(is_huge_after(OFTEN, buffer));
    int status;
    CHECK_EQUAL(waitpid(child, &status, 0), child);
    CHECK_EQUAL(status, 0);
}

int main(void)
{
    if (!system_has_them())
        test_skip("this system cannot move memory to huge pages");
    const unsigned char *buffer = new_buffer(MAP_PRIVATE, SIZE);
    parameters.huge_pages = false;
    CHECK(!is_huge_after(OFTEN, buffer));
    parameters.huge_pages = true;
    CHECK(!is_huge_after(2, buffer));
    CHECK(is_huge_after(OFTEN, buffer));
    for (size_t i = 0; i < SIZE; i++)
        CHECK_EQUAL(buffer[i], i % 251);

    CHECK(!is_huge_after(OFTEN, new_buffer(MAP_PRIVATE, 0)));
    CHECK(!is_huge_after(OFTEN, new_buffer(MAP_PRIVATE, HUGE_PAGE / 2)));
    CHECK(!is_huge_after(OFTEN, new_buffer(MAP_SHARED, SIZE)));
    stays_shared_with_a_child();
    return 0;
}
