#include "rma/completion.h"

#include "p2p/request/request.h"
#include "rma/protocol.h"

int rma_complete_locally(struct window *window, struct rma_target_set targets)
{
    int error = window->control ? window->failure : 0;
    fence_stores(window);
    for (int i = 0; i < targets.count && !window->control; i++)
        KEEP_FIRST(error, rma_origin_wait(window, target_at(window, targets, i)));
    return error;
}

int rma_complete_remotely(struct window *window, struct rma_target_set targets)
{
    int error = 0;
    for (int i = 0; i < targets.count && !window->control; i++)
        KEEP_FIRST(error, rma_origin_start_flush(window, target_at(window, targets, i)));
    KEEP_FIRST(error, rma_complete_locally(window, targets));
    return error;
}
