/* Preloaded, this stands between Weft and the functions that give memory.
 *
 * A site is the innermost SITE_DEPTH of Weft's frames on the stack, also when the C library
 * allocates for Weft. With no FAIL_SITE, each site is printed when it is first met. With one, the
 * first allocation there fails; and with FAIL_FOR_GOOD, so do all of Weft's from then on. */
#include <dlfcn.h>
#include <errno.h>
#include <execinfo.h>
#include <link.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { MOST_FRAMES = 48, TABLE_SIZE = 1 << 20 };

static int depth;
static uint64_t doomed_site;
static bool for_good;
static atomic_bool has_failed;
static _Thread_local bool busy
    __attribute__((tls_model("initial-exec"))); /* or it would allocate */

static uint64_t setting(const char *variable, int base)
{
    const char *text = getenv(variable);
    return text ? strtoull(text, NULL, base) : 0;
}

__attribute__((constructor)) static void start(void)
{
    void *frame;
    backtrace(&frame, 1); /* which loads the unwinder */
    doomed_site = setting("FAIL_SITE", 16);
    depth = (int)setting("SITE_DEPTH", 10);
    for_good = getenv("FAIL_FOR_GOOD");
}

static bool is_weft(const char *file)
{
    return *file ? strstr(file, "/libmpi_abi.") || strstr(file, "/libweft_ofi.")
                 : strcmp(program_invocation_short_name, "mpiexec") == 0;
}

static bool allocates_for_others(const char *file)
{
    return strstr(file, "/libc.") || strstr(file, "/libasan.") ||
           strstr(file, "/failing_allocator");
}

/* 0 unless the allocation is Weft's. The low half is the innermost frame's place in its file. */
static uint64_t find_site(void)
{
    void *frames[MOST_FRAMES];
    struct dl_find_object found;
    uint64_t site = 0;
    int count = backtrace(frames, MOST_FRAMES);
    for (int i = 0, taken = 0; i < count && taken < depth; i++) {
        const char *file = _dl_find_object(frames[i], &found) ? "?" : found.dlfo_link_map->l_name;
        if (is_weft(file)) {
            uint64_t place = (uintptr_t)frames[i] - (uintptr_t)found.dlfo_map_start;
            site = taken++ ? ((site >> 32) * 1000003 + place) << 32 | (uint32_t)site : place;
        } else if (!allocates_for_others(file)) {
            break;
        }
    }
    return site;
}

static void say(const char *word, uint64_t site)
{
    char line[64];
    int length = snprintf(line, sizeof line, "%s %lx\n", word, site);
    if (write(STDOUT_FILENO, line, (size_t)length) != length)
        abort();
}

static bool is_doomed(uint64_t site)
{
    static uint64_t latest[TABLE_SIZE];
    if (!doomed_site && latest[site % (TABLE_SIZE - 1)] != site)
        say("site", latest[site % (TABLE_SIZE - 1)] = site);
    if (site != doomed_site || atomic_exchange(&has_failed, true))
        return has_failed && for_good;
    say("failed", site);
    return true;
}

static bool must_fail(void)
{
    if (!depth || busy)
        return false;
    busy = true;
    int before = errno;
    uint64_t site = find_site();
    bool fails = site && is_doomed(site);
    errno = fails ? ENOMEM : before;
    busy = false;
    return fails;
}

#define STAND_IN(type, name, failure, parameters, ...)                                             \
    type name parameters                                                                           \
    {                                                                                              \
        static type(*real) parameters;                                                             \
        if (!real)                                                                                 \
            real = dlsym(RTLD_NEXT, #name);                                                        \
        return must_fail() ? failure : real(__VA_ARGS__);                                          \
    }

STAND_IN(void *, malloc, NULL, (size_t size), size)
STAND_IN(void *, calloc, NULL, (size_t count, size_t size), count, size)
STAND_IN(void *, realloc, NULL, (void *old, size_t size), old, size)
STAND_IN(void *, reallocarray, NULL, (void *old, size_t count, size_t size), old, count, size)
STAND_IN(void *, aligned_alloc, NULL, (size_t alignment, size_t size), alignment, size)
STAND_IN(int, posix_memalign, ENOMEM, (void **memory, size_t alignment, size_t size), memory,
         alignment, size)
STAND_IN(char *, strdup, NULL, (const char *text), text)
STAND_IN(char *, strndup, NULL, (const char *text, size_t size), text, size)
STAND_IN(int, fallocate, -1, (int file, int mode, off_t offset, off_t size), file, mode, offset,
         size)
STAND_IN(void *, mmap, MAP_FAILED,
         (void *address, size_t size, int protection, int flags, int file, off_t offset), address,
         size, protection, flags, file, offset)
