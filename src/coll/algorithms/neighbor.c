/* The neighbourhood collectives: one block to each destination in the topology, and one from
 * each source. */
#include "coll/algorithms/algorithms.h"
#include "objects/topology.h"

void plan_neighbors(struct plan *plan, const struct comm_topology *topology,
                    const struct collective *call)
{
    struct team sources = {.size = topology->source_count, .ranks = topology->sources};
    struct team destinations = {.size = topology->destination_count,
                                .ranks = topology->destinations};
    for (int step = 0; step < sources.size; step++) {
        /* Both neighbours in a dimension may be one rank. What it sends first, which is downwards,
         * arrives from above. */
        int index = topology->kind == WEFT_CART ? step ^ 1 : step;
        if (sources.ranks[index] != WEFT_PROC_NULL)
            plan_receive_block(plan, &sources, index, block_at(&call->receive, index));
    }
    for (int index = 0; index < destinations.size; index++)
        if (destinations.ranks[index] != WEFT_PROC_NULL)
            plan_send_block(plan, &destinations, index, block_at(&call->send, index));
    plan_wait(plan);
}
