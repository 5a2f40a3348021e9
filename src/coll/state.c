#include "coll/state.h"

#include "base/parameter.h"
#include "boot/boot.h"
#include "coll/coll.h"

#include <stdlib.h>

static int real_host(const void *group, int rank)
{
    return boot_host_of(group_process(group, rank));
}

static int declared_host(const void *group, int rank)
{
    return group_process(group, rank) / (int)parameters.coll_host_ranks;
}

/* Only then do all members know the same about hosts. */
static bool is_of_one_job(const struct group *group)
{
    for (int rank = 0; rank < group->size; rank++)
        if (group_process(group, rank) >= boot_job.size)
            return false;
    return true;
}

static int survey(const struct comm *comm, struct collective_state *state)
{
    bool declared = parameters.coll_host_ranks > 0;
    int hosts =
        declared ? (boot_job.size - 1) / (int)parameters.coll_host_ranks + 1 : boot_job.host_count;
    if (hosts == 1 || !is_of_one_job(comm->group))
        return 0;
    return placement_create(comm->rank, comm->size, hosts, declared ? declared_host : real_host,
                            comm->group, &state->placement);
}

int collective_state_get(struct comm *comm, struct collective_state **state)
{
    if (UNLIKELY(!comm->collectives)) {
        struct collective_state surveyed = {0};
        TRY(survey(comm, &surveyed));
        comm->collectives = malloc(sizeof surveyed);
        if (!comm->collectives) {
            free(surveyed.placement);
            return fail_no_memory("a communicator's first collective");
        }
        *comm->collectives = surveyed;
    }
    *state = comm->collectives;
    return 0;
}

void coll_forget(struct comm *comm)
{
    struct collective_state *state = comm->collectives;
    if (!state)
        return;
    free(state->placement);
    free(state);
    comm->collectives = NULL;
}
