#include "ft/active_message.h"

struct ft_header ft_header_for(const struct comm *comm, int member, uint32_t type)
{
    int rank;
    const struct comm *route = ft_member_locate(comm, member, &rank);
    return (struct ft_header){.sender = ft_own_member(comm),
                              .receiver = member,
                              .type = type,
                              .from = comm->context->id,
                              .to = comm_context_of(route, rank)};
}

bool ft_sender_is_valid(const struct comm *comm, const struct ft_header *header,
                        const struct weft_peer *peer)
{
    return header->sender >= 0 && header->sender < ft_member_count(comm) &&
           header->sender != ft_own_member(comm) &&
           ft_member_process(comm, header->sender) == peer->process;
}

void ft_send(struct weft_peer *peer, uint8_t kind, void *header, const struct am_payload *payload)
{
    int error = am_send(peer, kind, header, payload, 0);
    if (error)
        peer_fail(peer, error);
}
