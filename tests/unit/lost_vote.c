/* Rank 1 loses contact with rank 0 while its vote still waits for a connection. Rank 0 would wait
 * for that vote for ever, so the job has to end. test_recovery.py runs it so, over tcp; alone, it
 * agrees with itself. */
#include "check.h"
#include "comm/calls.h"
#include "core/comm.h"
#include "core/lane.h"
#include "core/request.h"
#include "p2p/failure.h"

int main(void)
{
    lane_enter();
    CHECK_EQUAL(weft_init(), 0);
    struct comm *world = object_find(OBJECT_COMM, WEFT_COMM_WORLD);
    struct request *request;
    int flags = 5;
    CHECK_EQUAL(weft_comm_iagree(world, &flags, &request), 0);
    if (world->rank == 1)
        failure_from_transport(peer_get_or_abort(0), "the test says so");
    CHECK_EQUAL(request_wait(request), 0);
    CHECK_EQUAL(flags, 5);
    request_retire(request);
    CHECK_EQUAL(weft_finalize(), 0);
    lane_leave();
    return 0;
}
