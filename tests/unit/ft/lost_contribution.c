/* Rank 1 loses contact with rank 0 while its contribution to an agreement still waits for a
 * connection. Rank 0 would wait for it for ever, so the job has to end. test_recovery.py runs it
 * so, over tcp; alone, it agrees with itself. */
#include "check.h"
#include "ft/calls.h"
#include "init/calls.h"
#include "objects/comm.h"
#include "p2p/peer/peer_failure.h"
#include "p2p/request/request.h"
#include "progress/global_lock.h"

int main(void)
{
    global_lock();
    CHECK_EQUAL(weft_init(), 0);
    struct comm *world = object_find(OBJECT_COMM, WEFT_COMM_WORLD);
    struct request *request;
    int flags = 5;
    CHECK_EQUAL(weft_comm_iagree(world, &flags, &request), 0);
    if (world->rank == 1)
        failure_from_transport(peer_get_or_abort(0), "the test says so");
    CHECK_EQUAL(request_wait(request), 0);
    CHECK_EQUAL(flags, 5);
    request_destroy_or_keep(request);
    CHECK_EQUAL(weft_finalize(), 0);
    global_unlock();
    return 0;
}
