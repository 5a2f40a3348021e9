/* When a member is lost, a collective ends with an error and leaves no receive posted, over
 * messages and in a shared segment. Rank 0 gives rank 1 up, and the others stay out of the
 * collectives.
 * ranks: 3
 * with: WEFT_COLL_SHARED_AFTER=0 */
#include "check.h"
#include "coll/coll.h"
#include "init/calls.h"
#include "op/op.h"
#include "p2p/am/active_message.h"
#include "p2p/matching/context.h"
#include "progress/global_lock.h"

static void fail_a_member(struct comm *world)
{
    struct datatype *type = datatype_predefined(WEFT_INT);
    int own = 1, all[3], sums[2];
    struct request *requests[3];
    CHECK_EQUAL(weft_igather(&own, 1, type, all, 1, type, 0, world, &requests[0]), 0);
    for (int index = 0; index < 2; index++)
        CHECK_EQUAL(weft_iallreduce(&own, &sums[index], 1, type, op_predefined(WEFT_SUM), world,
                                    &requests[1 + index]),
                    0);
    progress_poll(true);
    CHECK(!requests[0]->complete && !requests[1]->complete);

    peer_fail(processes.peers[1], fail(WEFT_ERR_PROC_ABORTED, "lost"));
    for (size_t index = 0; index < COUNT_OF(requests); index++) {
        CHECK_EQUAL(error_class(request_wait(requests[index])), WEFT_ERR_PROC_ABORTED);
        request_destroy(requests[index]);
    }
    CHECK_EQUAL(error_class(weft_allreduce(&own, all, 1, type, op_predefined(WEFT_SUM), world)),
                WEFT_ERR_PROC_ABORTED);
    CHECK(list_is_empty(&world->context->queues[CHANNEL_COLLECTIVE].posted));
}

int main(void)
{
    global_lock();
    CHECK_EQUAL(weft_init(), 0);
    struct comm *world = object_find(OBJECT_COMM, WEFT_COMM_WORLD);
    CHECK_EQUAL(weft_barrier(world), 0);
    if (world->rank == 0)
        fail_a_member(world);
    CHECK_EQUAL(weft_finalize(), 0);
    global_unlock();
    return 0;
}
