/* A pair that has exchanged a message holds one page a side, and a ring is backed before either
 * side touches more of it. */
#include "shm_fixture.h"

enum { CELLS = 512 };

static off_t backed_bytes(void)
{
    return segment_status().st_blocks * 512;
}

/* A page that a poll has faulted in would show as a size between the two. */
static void ring_grows_with_use(void)
{
    off_t page = getpagesize(), before = backed_bytes();
    off_t whole = (off_t)round_up(spare_offset(&shm.layout), (size_t)page);
    for (int frame = 0; frame < 3 * CELLS; frame++) {
        ping_pong(0);
        off_t ring = backed_bytes() - before;
        CHECK(ring == (frame < 32 ? page : whole) || (frame < CELLS && ring == page));
    }
    barrier(true);
}

/* No frame waits for the receiver while the ring grows. */
static void burst_fills_the_whole_ring(void)
{
    ping_pong(0);
    barrier(false);
    for (int frame = 0; rank == 0 && frame < CELLS; frame++)
        send_frame(0);
    barrier(false);
    AWAIT(rank == 0 || peer.received == 1 + CELLS);
    barrier(true);
}

static void one_reply_makes_no_bounce_buffer(void)
{
    ping_pong(20 * KIB);
    CHECK_EQUAL(peer_endpoint()->bounce_buffers.made, 0);
    barrier(true);
}

int main(void)
{
    CHECK_EQUAL(parameters_load(false), 0);
    parameters.shm_ring_cells = CELLS;
    run_scenario(ring_grows_with_use, false);
    run_scenario(burst_fills_the_whole_ring, false);
    run_scenario(one_reply_makes_no_bounce_buffer, false);
    return 0;
}
