#include "coll/comm_state.h"

#include "base/parameter.h"
#include "bootstrap/bootstrap.h"
#include "coll/coll.h"
#include "coll/mismatch/digest.h"
#include "coll/mismatch/mismatch.h"
#include "coll/shm/segment.h"

#include <stdlib.h>

enum { RANKS_PER_WAIT = 8, BYTES_PER_CALL = 128 * KIB };

static int real_host(const void *group, int rank)
{
    return bootstrap_host_of(group_process(group, rank));
}

static int declared_host(const void *group, int rank)
{
    return group_process(group, rank) / (int)parameters.coll_host_ranks;
}

static bool is_on_one_host(const struct group *group, host_finder *host_of)
{
    for (int rank = 1; rank < group->size; rank++)
        if (host_of(group, rank) != host_of(group, 0))
            return false;
    return true;
}

static int find_hosts(struct group *group)
{
    bool declared = parameters.coll_host_ranks > 0;
    int hosts =
        declared ? (this_job.size - 1) / (int)parameters.coll_host_ranks + 1 : this_job.host_count;
    host_finder *host_of = declared ? declared_host : real_host;
    /* Only within one job do all members have the same host numbers. */
    if (group->hosts != HOSTS_UNKNOWN || !group_is_of_this_job(group))
        return 0;
    bool is_one = is_on_one_host(group, host_of);
    if (!is_one)
        TRY(coll_host_map_create(group->rank, group->size, hosts, host_of, group,
                                 &group->host_map));
    group->hosts = is_one ? HOSTS_ONE : HOSTS_SEVERAL;
    return 0;
}

/* A member that leaves a segment after a failure could free it while others still read it. */
static bool may_share(const struct comm *comm)
{
    return comm->group->hosts == HOSTS_ONE && !comm->inter && comm->size > 1 &&
           comm->size <= SEGMENT_RANK_LIMIT && !this_job.fault_tolerant;
}

int collective_state_get(struct comm *comm, struct collective_state **state)
{
    if (UNLIKELY(!coll_state(comm))) {
        TRY(digests_add_comm(comm));
        TRY(find_hosts(comm->group));
        struct collective_state *made = malloc(sizeof *made);
        if (!made)
            return fail_no_memory("a communicator's first collective");
        *made = (struct collective_state){.host_map = comm->group->host_map,
                                          .may_share = may_share(comm)};
        list_init(&made->tag_window.admitted);
        list_init(&made->tag_window.deferred);
        comm->extensions[coll_extension.slot].state = made;
    }
    *state = coll_state(comm);
    return 0;
}

int collective_state_want_segment(struct comm *comm, int64_t capacity, int64_t bytes)
{
    struct collective_state *state;
    TRY(comm->closed_error);
    TRY(collective_state_get(comm, &state));
    /* A segment connects every pair of members, so a larger one takes longer to pay off. */
    int64_t threshold =
        parameters.coll_shared_after * ((comm->size + RANKS_PER_WAIT - 1) / RANKS_PER_WAIT);
    state->unshared_calls += 1 + bytes / BYTES_PER_CALL;
    if (!state->may_share || state->unshared_calls <= threshold)
        return 0;
    if (state->segment)
        coll_segment_drain(state->segment);
    /* Many communicators never carry long data, so a small segment may have to do at first. */
    struct coll_segment *segment;
    int error = coll_segment_create(comm, capacity > SMALL_CAPACITY, &segment);
    state->unshared_calls = 0;
    state->may_share = segment != NULL;
    if (segment && state->segment)
        coll_segment_leave(state->segment);
    if (segment)
        state->segment = segment;
    return error;
}

static void destroy_state(struct comm *comm)
{
    struct collective_state *state = coll_state(comm);
    if (comm->closed_channels)
        digests_disable();
    if (!state)
        return;
    if (state->segment)
        coll_segment_leave(state->segment);
    mismatch_free_reports(&state->call_log);
    free(state);
    comm->extensions[coll_extension.slot].state = NULL;
}

struct comm_extension coll_extension = {.destroy = destroy_state};

void coll_init(void)
{
    comm_extension_register(&coll_extension);
    mismatch_init();
}
