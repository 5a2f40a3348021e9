/* The monitor misses no change, also among threads, and leaves the program's memory as it was.
 * labels: threads */
#include "check.h"

#include "memory/monitor.h"

#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { SIZE = 16 * 65536, PART = 65536 };

static struct address_range subject;
static bool subject_changed;

static void changed(struct address_range range)
{
    subject_changed |= ranges_overlap(range, subject);
}

static char *map(int protection, int flags, int file)
{
    char *memory = mmap(NULL, SIZE, protection, flags, file, 0);
    CHECK(memory != MAP_FAILED);
    return memory;
}

static char *map_private(void)
{
    return map(PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1);
}

/* Watches the second part of a mapping. */
static bool watch(const char *memory)
{
    memory_monitor_collect(changed);
    subject = (struct address_range){(uintptr_t)memory + PART, (uintptr_t)memory + 2 * PART};
    subject_changed = false;
    return memory_monitor_watch(subject, NULL);
}

static bool has_changed(void)
{
    CHECK(memory_monitor_collect(changed));
    return subject_changed;
}

static void only_private_anonymous_memory_is_watched(void)
{
    int file = memfd_create("test", 0);
    CHECK_EQUAL(ftruncate(file, SIZE), 0);
    CHECK(!watch(map(PROT_READ | PROT_WRITE, MAP_SHARED, file)));
    CHECK(!watch(map(PROT_READ | PROT_WRITE, MAP_PRIVATE, file)));
    CHECK(!watch(map(PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1)));
    CHECK(!watch(map(PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1)));

    char *memory = map_private();
    CHECK(watch(memory));
    char *middle = memory + PART + getpagesize();
    CHECK(mmap(middle, 1, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, file, 0) == middle);
    CHECK(!watch(memory));
    close(file);
}

static void watched_memory_behaves_as_before(void)
{
    char *memory = map_private();
    CHECK(watch(memory));
    CHECK_EQUAL(madvise(memory, SIZE, MADV_DONTNEED), 0);
    int ends[2];
    CHECK_EQUAL(pipe(ends), 0);
    CHECK_EQUAL(write(ends[1], "x", 1), 1);
    CHECK_EQUAL(read(ends[0], memory + PART, 1), 1);
    CHECK(mremap(memory, SIZE, 4 * SIZE, MREMAP_MAYMOVE) != MAP_FAILED);
}

static void no_change_is_lost_in_a_flood(void)
{
    char *memory = map_private();
    CHECK(watch(memory));
    CHECK_EQUAL(madvise(memory, PART, MADV_DONTNEED), 0);
    CHECK(!has_changed());
    for (int i = 0; i < 100; i++)
        CHECK_EQUAL(madvise(memory, PART, MADV_DONTNEED), 0);
    CHECK_EQUAL(munmap(memory + PART, PART), 0);
    CHECK(has_changed());
}

static void a_child_neither_waits_nor_holds_the_parent_up(void)
{
    char *memory = map_private();
    CHECK(watch(memory));
    int ends[2];
    CHECK_EQUAL(pipe(ends), 0);
    pid_t child = fork();
    if (child == 0) {
        CHECK(has_changed() && !watch(memory));
        CHECK_EQUAL(munmap(memory, SIZE), 0);
        _exit(read(ends[0], &(char){0}, 1) != 1);
    }
    CHECK(has_changed());
    memory_monitor_stop();
    CHECK_EQUAL(munmap(memory, SIZE), 0);
    CHECK_EQUAL(write(ends[1], "x", 1), 1);
    int status;
    CHECK_EQUAL(waitpid(child, &status, 0), child);
    CHECK_EQUAL(status, 0);
}

static void *unmap(void *memory)
{
    CHECK_EQUAL(munmap(memory, SIZE), 0);
    return NULL;
}

/* One thread may reuse an address before the other's munmap has returned. */
static void a_change_is_known_as_soon_as_it_can_be_seen(void)
{
    for (int round = 0; round < 100; round++) {
        char *memory = map_private();
        CHECK(watch(memory));
        pthread_t thread;
        CHECK_EQUAL(pthread_create(&thread, NULL, unmap, memory), 0);
        while (msync(memory + PART, PART, MS_ASYNC) == 0)
            sched_yield();
        CHECK(!memory_monitor_collect(changed) || subject_changed);
        pthread_join(thread, NULL);
    }
}

int main(void)
{
    if (!watch(map_private()))
        test_skip("userfaultfd is not available");
    only_private_anonymous_memory_is_watched();
    watched_memory_behaves_as_before();
    no_change_is_lost_in_a_flood();
    a_child_neither_waits_nor_holds_the_parent_up();
    a_change_is_known_as_soon_as_it_can_be_seen();
    memory_monitor_stop();
    return 0;
}
