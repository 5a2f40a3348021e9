/* Whoever records all that two jobs send as they connect, in a spawn or in MPI_Comm_join, finds
 * neither job's own secret there, nor the one that they then share, whole or as two halves that
 * combine. The test spawns itself, and then joins a second copy of itself, on whose host the only
 * cryptographic library is OpenSSL. */
#include "bootstrap/bootstrap.h"
#include "check.h"
#include "dpm/calls.h"
#include "init/calls.h"
#include "objects/comm.h"
#include "p2p/peer/peer.h"
#include "progress/global_lock.h"

#include <dlfcn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

static uint8_t captured[64 * KIB];
static size_t captured_size;

static bool has_only_openssl;

void *dlopen(const char *file, int mode)
{
    void *(*next)(const char *, int);
    memcpy(&next, &(void *){dlsym(RTLD_NEXT, "dlopen")}, sizeof next);
    bool is_missing =
        has_only_openssl && file && (strstr(file, "hogweed") || strstr(file, "sodium"));
    return is_missing ? NULL : next(file, mode);
}

static ssize_t record(const void *bytes, ssize_t size)
{
    if (size > 0 && (size_t)size <= sizeof captured - captured_size) {
        memcpy(captured + captured_size, bytes, size);
        captured_size += size;
    }
    return size;
}

ssize_t send(int fd, const void *buf, size_t n, int flags)
{
    return record(buf, sendto(fd, buf, n, flags, NULL, 0));
}

ssize_t recv(int fd, void *buf, size_t n, int flags)
{
    return record(buf, recvfrom(fd, buf, n, flags, NULL, NULL));
}

static struct secret combine(struct secret secret, const uint8_t *bytes)
{
    for (size_t i = 0; i < SECRET_SIZE; i++)
        secret.bytes[i] ^= bytes[i];
    return secret;
}

static void check_no_halves(struct secret whole)
{
    for (size_t at = 0; at + SECRET_SIZE <= captured_size; at++)
        CHECK(!memmem(captured, captured_size, combine(whole, captured + at).bytes, SECRET_SIZE));
}

static void check_capture_and_disconnect(struct comm *inter)
{
    int other = group_process(inter->remote_group, 0);
    struct weft_name name = process_name(other);
    CHECK(memmem(captured, captured_size, &name, sizeof name));
    CHECK(!memmem(captured, captured_size, &this_job.secret, SECRET_SIZE));
    CHECK(!memmem(captured, captured_size, process_secret(other), SECRET_SIZE));
    struct secret shared = *process_secret(other);
    check_no_halves(shared);
    /* Nor are the halves there under masks that anybody can make from the jobs' ids. */
    shared = combine(shared, mac_compute(&(struct secret){{0}}, &name.job, sizeof name.job).bytes);
    check_no_halves(combine(
        shared, mac_compute(&(struct secret){{0}}, &this_job.id, sizeof this_job.id).bytes));
    CHECK_EQUAL(weft_comm_disconnect(&inter), 0);
}

static void spawn(char *program)
{
    struct comm *children;
    CHECK_EQUAL(weft_comm_spawn(program, (char *[]){"child", NULL}, 2, NULL, 0,
                                object_find(OBJECT_COMM, WEFT_COMM_SELF), &children, NULL,
                                &(int){0}),
                0);
    check_capture_and_disconnect(children);
}

int main(int argc, char **argv)
{
    int ends[2], status = 0;
    CHECK_EQUAL(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
    pid_t copy = argc == 1 ? fork() : 0;
    has_only_openssl = argc == 1 && copy == 0;
    struct comm *other;
    global_lock();
    CHECK_EQUAL(weft_init(), 0);
    if (copy > 0)
        spawn(argv[0]);
    if (argc == 1) {
        CHECK_EQUAL(weft_comm_join(ends[copy > 0], &other), 0);
        check_capture_and_disconnect(other);
    } else {
        weft_comm_get_parent(&other);
        CHECK_EQUAL(weft_comm_disconnect(&other), 0);
    }
    CHECK_EQUAL(weft_finalize(), 0);
    global_unlock();
    if (copy > 0)
        CHECK_EQUAL(waitpid(copy, &status, 0), copy);
    CHECK_EQUAL(status, 0);
    return 0;
}
