/* Ranks 0 and 1 lose contact with each other, though both live. The launcher kills one of them, and
 * all the others agree on which.
 * test_recovery.py runs it so; alone, it has nobody to lose. */
#include "check.h"
#include "coll/coll.h"
#include "comm/calls.h"
#include "core/lane.h"
#include "p2p/failure.h"

int main(void)
{
    lane_enter();
    CHECK_EQUAL(weft_init(), 0);
    struct comm *world = object_find(OBJECT_COMM, WEFT_COMM_WORLD), *survivors;
    if (world->rank < 2 && world->size > 1)
        failure_from_transport(peer_get_or_abort(1 - world->rank), "the test says so");
    CHECK_EQUAL(weft_comm_shrink(world, &survivors), 0);
    CHECK_EQUAL(weft_barrier(survivors), 0);
    printf("%d with %d\n", survivors->size, group_process(survivors->group, 0));
    CHECK_EQUAL(weft_comm_free(&survivors), 0);
    CHECK_EQUAL(weft_finalize(), 0);
    lane_leave();
    return 0;
}
