#include "fuzz/support/fuzz.h"

#include <setjmp.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

static jmp_buf *escape;

/* Weft must cope with a peer that asks for an absurd amount of memory. */
__attribute__((visibility("default"))) const char *__asan_default_options(void)
{
    return "allocator_may_return_null=1:max_allocation_size_mb=200";
}

void draft_add(struct draft *draft, const void *bytes, size_t size)
{
    CHECK(size <= sizeof draft->bytes - draft->size);
    if (size > 0)
        memcpy(draft->bytes + draft->size, bytes, size);
    draft->size += size;
}

void draft_finish(struct draft *draft)
{
    fuzz_seed(draft->bytes, draft->size);
    draft->size = 0;
}

char *fuzz_text(const uint8_t *bytes, size_t size)
{
    return memcpy(check_allocate(size + 1), bytes, size);
}

const char *fuzz_file(const void *bytes, size_t size)
{
    static int file = -1;
    static char path[32];
    if (file < 0)
        file = memfd_create("input", MFD_CLOEXEC);
    CHECK_EQUAL(pwrite(file, bytes, size, 0), size);
    CHECK_EQUAL(ftruncate(file, (off_t)size), 0);
    snprintf(path, sizeof path, "/proc/self/fd/%d", file);
    return path;
}

int fuzz_socket(const uint8_t *bytes, size_t size)
{
    static int ends[2] = {-1, -1};
    close(ends[0]);
    CHECK_EQUAL(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends), 0);
    CHECK_EQUAL(write(ends[0], bytes, size), size);
    shutdown(ends[0], SHUT_WR);
    return ends[1];
}

void _exit(int status)
{
    if (escape)
        longjmp(*escape, 1);
    for (;;)
        syscall(SYS_exit_group, status);
}

bool fuzz_without_exit(bool (*code)(void))
{
    static jmp_buf here;
    volatile bool result = false;
    escape = &here;
    if (!setjmp(here))
        result = code();
    escape = NULL;
    return result;
}
