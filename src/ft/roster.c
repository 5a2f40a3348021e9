#include "ft/roster.h"

#include "comm/record.h"

int roster_local_start(const struct comm *comm)
{
    bool second = comm->inter && process_precedes(group_process(comm->remote_group, 0),
                                                  group_process(comm->group, 0));
    return second ? comm->remote_size : 0;
}

int roster_remote_start(const struct comm *comm)
{
    return comm->inter && roster_local_start(comm) == 0 ? comm->size : 0;
}

/* The intracommunicator or intercommunicator whose remote group has the member, and its rank. */
static const struct comm *locate(const struct comm *comm, int member, int *rank)
{
    *rank = member - roster_remote_start(comm);
    if (*rank >= 0 && *rank < comm->remote_size)
        return comm;
    *rank = member - roster_local_start(comm);
    return comm->local;
}

int roster_process(const struct comm *comm, int member)
{
    int rank;
    const struct comm *route = locate(comm, member, &rank);
    return group_process(route->remote_group, rank);
}

int roster_find(const struct comm *comm, int process)
{
    int rank = group_rank_of(comm->group, process);
    if (rank != WEFT_UNDEFINED)
        return roster_local_start(comm) + rank;
    rank = group_rank_of(comm->remote_group, process);
    return rank == WEFT_UNDEFINED ? rank : roster_remote_start(comm) + rank;
}

struct roster_header roster_header_for(const struct comm *comm, int member, uint32_t word)
{
    int rank;
    const struct comm *route = locate(comm, member, &rank);
    return (struct roster_header){.sender = roster_self(comm),
                                  .receiver = member,
                                  .word = word,
                                  .from = comm->context->id,
                                  .to = comm_context_of(route, rank)};
}

bool roster_is_sender(const struct comm *comm, const struct roster_header *header,
                      const struct weft_peer *peer)
{
    return header->sender >= 0 && header->sender < roster_size(comm) &&
           header->sender != roster_self(comm) &&
           roster_process(comm, header->sender) == peer->process;
}

void roster_send(struct weft_peer *peer, uint8_t kind, void *header, const struct payload *payload)
{
    int error = am_send(peer, kind, header, payload, 0);
    if (error)
        peer_fail(peer, error);
}
