/* Ranks 0 and 1 lose contact with each other, though both live. The launcher kills one of them, and
 * all the others agree on which. With an argument, it is rank 0 alone that loses all others.
 * test_recovery.py runs it so; alone, it has nobody to lose. */
#include "check.h"
#include "coll/coll.h"
#include "comm/calls.h"
#include "ft/calls.h"
#include "init/calls.h"
#include "p2p/peer/peer_failure.h"
#include "progress/global_lock.h"

static void lose(int rank)
{
    failure_from_transport(peer_get_or_abort(rank), "the test says so");
}

int main(int argc, char **argv)
{
    (void)argv;
    global_lock();
    CHECK_EQUAL(weft_init(), 0);
    struct comm *world = object_find(OBJECT_COMM, WEFT_COMM_WORLD), *survivors;
    if (argc == 1 && world->rank < 2 && world->size > 1)
        lose(1 - world->rank);
    for (int rank = 1; argc > 1 && world->rank == 0 && rank < world->size; rank++)
        lose(rank);
    CHECK_EQUAL(weft_comm_shrink(world, &survivors), 0);
    CHECK_EQUAL(weft_barrier(survivors), 0);
    printf("%d with %d\n", survivors->size, group_process(survivors->group, 0));
    CHECK_EQUAL(weft_comm_free(&survivors), 0);
    CHECK_EQUAL(weft_finalize(), 0);
    global_unlock();
    return 0;
}
