/* Whoever records all that two jobs say as they meet does not learn the secret that they then
 * share, which is their two keys combined. The test spawns itself. */
#include "check.h"
#include "comm/calls.h"
#include "core/comm.h"
#include "core/lane.h"
#include "core/peer.h"

#include <sys/socket.h>

static uint8_t tape[64 * KIB];
static size_t tape_size;

static ssize_t record(const void *bytes, ssize_t size)
{
    if (size > 0 && (size_t)size <= sizeof tape - tape_size) {
        memcpy(tape + tape_size, bytes, size);
        tape_size += size;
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

static void check_tape(int child)
{
    struct weft_name name = process_name(child);
    CHECK(memmem(tape, tape_size, &name, sizeof name));
    for (size_t at = 0; at + SECRET_SIZE <= tape_size; at++) {
        struct secret other_key = *process_secret(child);
        for (size_t i = 0; i < SECRET_SIZE; i++)
            other_key.bytes[i] ^= tape[at + i];
        CHECK(!memmem(tape, tape_size, &other_key, sizeof other_key));
    }
}

int main(int argc, char **argv)
{
    struct comm *other;
    lane_enter();
    CHECK_EQUAL(weft_init(), 0);
    weft_comm_get_parent(&other);
    if (argc == 1) {
        CHECK_EQUAL(weft_comm_spawn(argv[0], (char *[]){"child", NULL}, 2, NULL, 0,
                                    object_find(OBJECT_COMM, WEFT_COMM_SELF), &other, NULL,
                                    &(int){0}),
                    0);
        check_tape(group_process(other->remote_group, 0));
    }
    CHECK_EQUAL(weft_comm_disconnect(&other), 0);
    CHECK_EQUAL(weft_finalize(), 0);
    lane_leave();
    return 0;
}
