/* The segment's ranges are used again, a shuttle that cannot grow is passed over, and a frame is
 * found however late it becomes visible. */
#include "shm_rig.h"
#include "transport/shm/ring.h"

#include <errno.h>
#include <sys/syscall.h>

static off_t refused_size;
static int refusals;

/* In place of the C library's. */
int fallocate(int descriptor, int mode, off_t offset, off_t size)
{
    if (mode != 0 || size != refused_size)
        return (int)syscall(SYS_fallocate, descriptor, mode, offset, size);
    refusals++;
    errno = ENOMEM;
    return -1;
}

/* Each range keeps its own mark, so one that overlaps another shows. */
static void ranges_are_used_again(void)
{
    enum { RANGES = 12, LONGEST = 64 * KIB };
    struct {
        char *memory;
        size_t size;
        uint64_t token;
    } ranges[RANGES] = {{0}};
    struct stat first = segment_status();
    random_seed((uint64_t)rank);
    for (int step = 0; step < 1000 + RANGES; step++) {
        int i = step < 1000 ? (int)random_below(RANGES) : step - 1000;
        if (ranges[i].memory) {
            for (size_t at = 0; at < ranges[i].size; at += 512)
                CHECK_EQUAL(ranges[i].memory[at], i + 1);
            transport->unshare(ranges[i].memory, ranges[i].size, ranges[i].token);
            ranges[i].memory = NULL;
        } else if (step < 1000) {
            ranges[i].size = (size_t)random_between(1, LONGEST);
            CHECK((ranges[i].memory = transport->share(ranges[i].size, &ranges[i].token)));
            for (size_t at = 0; at < ranges[i].size; at += 512)
                CHECK_EQUAL(ranges[i].memory[at], 0);
            memset(ranges[i].memory, i + 1, ranges[i].size);
        }
    }
    CHECK(segment_status().st_size <= first.st_size + 2 * RANGES * LONGEST);
    CHECK_EQUAL(segment_status().st_blocks, first.st_blocks);
    uint64_t token; /* all the holes have become one, which grows */
    CHECK(transport->share(4 * RANGES * LONGEST, &token));
    CHECK_EQUAL(token, first.st_size);
}

static void shuttle_cannot_grow(void)
{
    struct shuttles *shuttles = &contact()->shuttles;
    for (int i = 0; i < 3; i++)
        bounce(100);
    refused_size = SHUTTLE_SIZE;
    for (int i = 0; i < 6; i++)
        bounce(i % 2 ? 100 : 20 * KIB);
    CHECK(refusals > 0);
    for (uint32_t i = 0; i < shuttles->held; i++)
        CHECK(!(shuttles->names[i] & WHOLE_SHUTTLE));
    refused_size = 0;
    for (int i = 0; i < 2; i++)
        bounce(20 * KIB);
    CHECK(rank == 1 || shuttles->names[shuttles->held - 1] & WHOLE_SHUTTLE);
    meet(true);
}

/* The sender saw its bit before the ring was dropped. The receiver only polls, and never sleeps. */
static void late_store_is_found(void)
{
    bounce(0);
    struct shm_endpoint *endpoint = contact();
    meet(false);
    if (rank == 1)
        shm.mailbox->busy[0] = 0;
    meet(false);
    if (rank == 0) {
        struct cell *cell = ring_reserve_cell(peer.rail, sizeof peer.sent, 0);
        CHECK(cell);
        memcpy(cell->header, &peer.sent, sizeof peer.sent);
        cell->stamp = stamp_at(&shm.layout, endpoint->produced++);
    }
    meet(false);
    for (int i = 0; i < 100; i++)
        transport->poll(true);
    CHECK_EQUAL(peer.received, 1 + rank);
    meet(false);
}

int main(void)
{
    CHECK_EQUAL(parameters_load(false), 0);
    run_scene(ranges_are_used_again, false);
    run_scene(shuttle_cannot_grow, false);
    run_scene(late_store_is_found, false);
    return 0;
}
