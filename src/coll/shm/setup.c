#include "coll/shm/setup.h"

#include "accelerator/detect.h"
#include "accelerator/device.h"
#include "base/counter.h"
#include "base/temporary.h"
#include "coll/algorithms/algorithms.h"
#include "transport/registry.h"

#include <stdlib.h>
#include <string.h>

#define NO_TOKEN UINT64_MAX

enum setup_stage { TELL_PLACES, CONNECT_GROUPS, TELL_TOKENS, TELL_OUTCOMES, SETUP_ENDS };

/* What each member tells all others, first and last. */
struct setup_report {
    struct hardware_place place;
    bool is_able, oversubscribed, may_have_devices, uses_devices;
};

struct shm_setup {
    enum setup_stage stage;
    bool is_able;
    uint64_t tokens[LEVEL_LIMIT]; /* of the segments, from their leaders */
    struct setup_report *reports;
    struct hardware_place places[];
};

static size_t setup_size(int members)
{
    return sizeof(struct shm_setup) +
           members * (sizeof(struct hardware_place) + sizeof(struct setup_report));
}

static bool has_sharing_transport(void)
{
    for (int index = 0; index < transports.active_count; index++)
        if (transports.active[index]->attach)
            return true;
    return false;
}

int coll_shm_members(const struct comm *comm)
{
    const struct group *group = comm->group;
    if (comm->inter)
        return 1;
    return group->hosts == HOSTS_ONE ? comm->size
           : group->host_map         ? group->host_map->local_size
                                     : 1;
}

/* NULL unless the two can share memory. */
static struct weft_peer *sharing_peer(const struct comm *comm, int rank)
{
    struct weft_peer *peer;
    bool shares = peer_get(group_process(comm->group, rank), &peer) == 0 && !peer->error &&
                  peer_shares_memory(peer);
    return shares ? peer : NULL;
}

struct coll_shm *coll_shm_begin(const struct comm *comm, int64_t limit)
{
    vci_upgrade();
    const struct coll_host_map *host_map = comm->group->host_map;
    struct coll_resources *resources = coll_state(comm)->resources;
    int size = coll_shm_members(comm);
    struct coll_shm *shm =
        coll_shm_create(host_map ? host_map->local_ranks : NULL, size, comm->rank);
    struct shm_setup *setup = temporary_allocate(setup_size(size));
    if (!shm || !setup) {
        free(shm);
        temporary_free(setup, setup_size(size));
        return NULL;
    }
    memset(setup, 0, setup_size(size));
    coll_segments_collect(&resources->released_segments);
    setup->reports = (struct setup_report *)(setup->places + size);
    setup->is_able = resources->shm_count++ < limit && has_sharing_transport();
    shm->setup = setup;
    shm->fills_host = size >= this_job.local_size;
    return shm;
}

static struct span bytes_at(void *address, size_t size)
{
    return span_of(address, (int64_t)size, datatype_predefined(WEFT_BYTE));
}

static void plan_reports(struct plan *plan, const struct coll_shm *shm)
{
    struct setup_report *reports = shm->setup->reports;
    reports[shm->own].place = hardware_own_place();
    reports[shm->own].is_able = shm->setup->is_able;
    reports[shm->own].oversubscribed = this_job.oversubscribed;
    reports[shm->own].may_have_devices = host_may_have_device();
    reports[shm->own].uses_devices = devices_are_in_use();
    struct team team = coll_shm_team(shm);
    plan_allgather_dissemination(plan, &team, bytes_at(reports, shm->size * sizeof *reports),
                                 &(struct span_partition){.each = sizeof *reports}, -1);
}

/* Returns whether all members are able to go on. */
static bool read_reports(struct coll_shm *shm)
{
    bool all_are_able = true;
    for (int member = 0; member < shm->size; member++) {
        const struct setup_report *report = &shm->setup->reports[member];
        all_are_able &= report->is_able;
        shm->oversubscribed |= report->oversubscribed;
        shm->may_have_devices |= report->may_have_devices;
        shm->uses_devices |= report->uses_devices;
        shm->setup->places[member] = report->place;
    }
    return all_are_able;
}

static bool find_peers(struct coll_segment *segment, const struct comm *comm)
{
    for (int index = 0; index < segment->size; index++) {
        struct coll_segment_member *member = &segment->members[index];
        if (index != segment->own && !(member->peer = sharing_peer(comm, member->rank)))
            return false;
    }
    return true;
}

static void share_segments(struct coll_shm *shm, const struct comm *comm)
{
    struct shm_setup *setup = shm->setup;
    for (int level = 0; level < LEVEL_LIMIT; level++)
        setup->tokens[level] = NO_TOKEN;
    for (int level = 0; level < shm->segment_count && setup->is_able; level++) {
        struct coll_segment *segment = shm->segments[level];
        setup->is_able =
            find_peers(segment, comm) && (segment->own != 0 || coll_segment_share(segment));
        if (setup->is_able && segment->own == 0)
            setup->tokens[level] = segment->token;
    }
}

/* Empty messages connect all pairs of a group, so that any member can wake any other. A token goes
 * from the leader to the others. */
static void plan_in_groups(struct plan *plan, const struct coll_shm *shm, bool tells_tokens)
{
    struct team team = coll_shm_team(shm);
    struct host_group groups[LEVEL_LIMIT];
    int count = host_tree_groups(&shm->tree, shm->own, groups);
    for (int level = 0; level < count; level++) {
        const struct host_group *group = &groups[level];
        struct span data =
            bytes_at(&shm->setup->tokens[level], tells_tokens ? sizeof(uint64_t) : 0);
        for (int index = 0; index < group->size; index++) {
            int member = shm->tree.positions[group->starts[index]].member;
            if (index != group->own && (!tells_tokens || index == 0))
                plan_receive(plan, &team, member, data);
            if (index != group->own && (!tells_tokens || group->own == 0))
                plan_send(plan, &team, member, data);
        }
    }
    plan_wait(plan);
}

static void attach_segments(struct coll_shm *shm)
{
    struct shm_setup *setup = shm->setup;
    for (int level = 0; level < shm->segment_count && setup->is_able; level++)
        if (shm->segments[level]->own != 0)
            setup->is_able = setup->tokens[level] != NO_TOKEN &&
                             coll_segment_attach(shm->segments[level], setup->tokens[level]);
}

static void dispose(struct coll_shm *shm, const struct comm *comm, bool may_be_in_use)
{
    vci_upgrade();
    struct coll_resources *resources = coll_state(comm)->resources;
    for (int level = 0; level < shm->segment_count; level++)
        if (may_be_in_use)
            coll_segment_leave(shm->segments[level], &resources->released_segments);
        else
            coll_segment_destroy(shm->segments[level]);
    coll_segments_collect(&resources->released_segments);
    resources->shm_count--;
    temporary_free(shm->setup, setup_size(shm->size));
    free(shm);
}

void coll_shm_leave(struct coll_shm *shm, const struct comm *comm)
{
    if (!shm->setup)
        coll_shm_add_to_digests(shm);
    dispose(shm, comm, true);
}

static void plan_stage(struct coll_shm *shm, const struct comm *comm, struct plan *plan,
                       enum setup_stage stage)
{
    if (stage == CONNECT_GROUPS)
        shm->setup->is_able = coll_shm_arrange(shm, shm->setup->places);
    else if (stage == TELL_TOKENS)
        share_segments(shm, comm);
    else if (stage == TELL_OUTCOMES)
        attach_segments(shm);
    if (stage == TELL_PLACES || stage == TELL_OUTCOMES)
        plan_reports(plan, shm);
    else
        plan_in_groups(plan, shm, stage == TELL_TOKENS);
}

bool coll_shm_continue(struct coll_shm **shared, const struct comm *comm, struct plan *plan,
                       bool has_failed)
{
    vci_upgrade();
    struct coll_shm *shm = *shared;
    enum setup_stage stage = shm->setup->stage++;
    if (has_failed || ((stage == CONNECT_GROUPS || stage == SETUP_ENDS) && !read_reports(shm))) {
        dispose(shm, comm, has_failed); /* others may have had no error */
        *shared = NULL;
        return false;
    }
    if (stage != SETUP_ENDS) {
        plan_stage(shm, comm, plan, stage);
        return true;
    }
    temporary_free(shm->setup, setup_size(shm->size));
    shm->setup = NULL;
    counters.coll_shared_areas++;
    return false;
}
