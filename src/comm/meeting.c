#include "comm/meeting.h"

#include "base/mac.h"
#include "bootstrap/bootstrap.h"
#include "comm/calls.h"
#include "comm/properties.h"
#include "comm/record.h"
#include "p2p/operation.h"
#include "p2p/peer.h"
#include "progress/socket_wait.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

/* Folds more bytes into a hash. */
static void mix(struct secret *hash, const void *bytes, size_t size)
{
    _Static_assert(sizeof(struct mac) == sizeof(struct secret), "a result is the next key");
    struct mac next = mac_compute(hash, bytes, size);
    memcpy(hash, &next, sizeof next);
}

void meeting_without_parent(struct meeting *meeting, struct group *group, const char *stringtag)
{
    struct secret hash = {{0}};
    mix(&hash, stringtag, strlen(stringtag));
    for (int rank = 0; rank < group->size; rank++) {
        struct weft_name name = process_name(group_process(group, rank));
        mix(&hash, &name, sizeof name);
    }
    uint64_t halves[2];
    memcpy(halves, &hash, sizeof halves);

    struct context_id reserved = {.slot = CONTEXT_PARENTLESS};
    *meeting = (struct meeting){
        .comm = &meeting->parentless,
        .tag = (int)(halves[0] & INT_MAX),
        .check = halves[1],
        .parentless = {.object.references = 1,
                       .rank = group->rank,
                       .size = group->size,
                       .remote_size = group->size,
                       .context = context_find(reserved),
                       .common_context = reserved,
                       .remote_group = group,
                       .group = group},
    };
}

static int refuse_stranger(void)
{
    return fail(WEFT_ERR_OTHER, "a message for the making of another communicator arrived; give "
                                "each one that is made at the same time a different tag");
}

/* With sessions alone, a process of this job may not have started MPI yet. Once it has been to a
 * meeting with this one, or with one that this one meets, it has. */
static int await_card(const struct meeting *meeting, int rank)
{
    int process = group_process(meeting->comm->remote_group, rank);
    while (!this_job.all_published && !processes.peers[process]) {
        uint8_t card[PUBLISHED_ADDRESS_LIMIT];
        size_t size;
        int error = process_address(process, card, &size);
        if (is_ft_error(error))
            return peer_get(process, &(struct weft_peer *){NULL}); /* which counts it as failed */
        TRY(error);
        if (size > 0)
            break;
        sockets_wait(NULL, 0, NO_DEADLINE);
    }
    return 0;
}

int meeting_exchange(struct meeting *meeting, const void *out, size_t out_size, int destination,
                     void *in, size_t in_size, int source)
{
    TRY(await_card(meeting, destination));
    TRY(await_card(meeting, source));
    struct datatype *bytes = datatype_predefined(WEFT_BYTE);
    struct request receive = {0};
    request_prepare(&receive);
    int error = p2p_start_receive(in, (int64_t)in_size, bytes, source, meeting->tag, meeting->comm,
                                  CHANNEL_INTERNAL, &receive);
    if (error && !operation_keep_error(&receive, error))
        return error;
    /* Where one of the two has failed, the other is still served. */
    error = p2p_send(out, (int64_t)out_size, bytes, destination, meeting->tag, meeting->comm,
                     CHANNEL_INTERNAL, 0);
    if (error && !is_ft_error(error) && !receive.complete)
        p2p_cancel_receive(&receive);
    request_wait(&receive);
    TRY(error);
    TRY(receive.status.error);
    return receive.status.bytes == (int64_t)in_size ? 0 : refuse_stranger();
}

struct greeting {
    struct context_id context;
    uint64_t check;
    int64_t present; /* 0 in a greeting that a failure has kept from arriving */
};

/* The meeting's rank for the member that is `distance` after us in the group, counted in a ring. */
static int rank_at(const struct meeting *meeting, const struct group *group, int64_t distance)
{
    int rank = (int)((group->rank + distance + group->size) % group->size);
    return group_rank_of(meeting->comm->group, group_process(group, rank));
}

/* Bruck's allgather. `ring` has zeroed room for twice the group, and ends up in the order of ranks.
 * It goes on after a member's failure, as the others do not watch for that. */
static int gather_greetings(struct meeting *meeting, const struct group *group,
                            struct context_id own, struct greeting *ring)
{
    struct greeting *known = ring + group->rank;
    *known = (struct greeting){own, meeting->check, true};
    for (int64_t count = 1; count < group->size; count *= 2) {
        size_t size = MIN(count, group->size - count) * sizeof *ring;
        int error = meeting_exchange(meeting, known, size, rank_at(meeting, group, -count),
                                     known + count, size, rank_at(meeting, group, count));
        if (error && error_class(error) != WEFT_ERR_PROC_FAILED)
            return error;
        if (error)
            memset(known + count, 0, size);
    }
    memcpy(ring, ring + group->size, group->rank * sizeof *ring);
    for (int rank = 0; rank < group->size; rank++) {
        if (!ring[rank].present)
            return fail(WEFT_ERR_PROC_FAILED, "a member of the group has failed; leave it out");
        if (ring[rank].check != meeting->check)
            return refuse_stranger();
    }
    return 0;
}

int meeting_make_comm(struct meeting *meeting, struct group *group, struct errhandler *errhandler,
                      struct comm **comm)
{
    struct comm *made;
    TRY(comm_open(errhandler, false, &made));
    comm_set_groups(made, group, group);
    struct greeting *ring = calloc(group->size, 2 * sizeof *ring);
    if (!ring)
        return comm_finish(made, fail_no_memory("a communicator"), comm);
    int error = gather_greetings(meeting, group, made->context->id, ring);
    if (!error)
        error = comm_set_contexts(made, &ring->context, sizeof *ring);
    free(ring);
    return comm_finish(made, error, comm);
}

int weft_comm_create_group(struct comm *comm, struct group *group, int tag, struct comm **newcomm)
{
    TRY(comm_require_intra(comm));
    TRY(comm_require_subgroup(comm, group));
    if (group->rank == WEFT_UNDEFINED)
        return 0;
    struct meeting meeting;
    meeting_on(&meeting, comm, tag);
    return meeting_make_comm(&meeting, group, comm->errhandler, newcomm);
}

int check_parentless_arguments(const struct group *group, const char *stringtag,
                               const struct errhandler *errhandler)
{
    TRY(errhandler_check(errhandler, OBJECT_COMM));
    if (strnlen(stringtag, WEFT_MAX_STRINGTAG_LEN + 1) > WEFT_MAX_STRINGTAG_LEN)
        return fail(WEFT_ERR_ARG, "stringtag is too long; keep it within MPI_MAX_STRINGTAG_LEN");
    if (group->size > 0 && group->rank == WEFT_UNDEFINED)
        return fail(WEFT_ERR_GROUP,
                    "this process is not in the group; only members make this call");
    return 0;
}

int weft_comm_create_from_group(struct group *group, const char *stringtag, struct info *info,
                                struct errhandler *errhandler, struct comm **newcomm)
{
    TRY(check_parentless_arguments(group, stringtag, errhandler));
    if (group->size == 0)
        return 0;
    struct meeting meeting;
    meeting_without_parent(&meeting, group, stringtag);
    TRY(meeting_make_comm(&meeting, group, errhandler, newcomm));
    comm_take_hints(*newcomm, info);
    return 0;
}
