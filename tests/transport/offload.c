#include "offload.h"

#include "check.h"
#include "pins.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/uio.h>

bool offload_start(void)
{
    if (!getenv("TEST_OFFLOAD"))
        return false;
    pins_pretend();
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY, 0, 0,
          0); /* for Yama, as hosts have different agents */
    return true;
}

uint32_t offload_traits(void)
{
    const char *setting = getenv("TEST_OFFLOAD");
    if (!setting)
        return WEFT_SOFTWARE_ATOMICS;
    if (strcmp(setting, "accesses") == 0)
        return WEFT_SOFTWARE_ATOMICS | WEFT_NIC_ACCESSES | WEFT_LATE_PUTS;
    return 0;
}

bool offload_read(pid_t process, uint64_t remote, void *local, size_t size)
{
    return process_vm_readv(process, &(struct iovec){local, size}, 1,
                            &(struct iovec){(void *)(uintptr_t)remote, size}, 1,
                            0) == (ssize_t)size;
}

bool offload_write(pid_t process, uint64_t remote, const void *local, size_t size)
{
    return process_vm_writev(process, &(struct iovec){(void *)local, size}, 1,
                             &(struct iovec){(void *)(uintptr_t)remote, size}, 1,
                             0) == (ssize_t)size;
}

/* Any file of the process will do, if each rail has another. */
int offload_lock_rail(pid_t process, uint32_t rail)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/%s", process, rail == 0 ? "stat" : "status");
    int file = open(path, O_RDONLY | O_CLOEXEC);
    CHECK(file >= 0 && flock(file, LOCK_EX) == 0);
    return file;
}
