#include "ft/members.h"

#include "comm/construct.h"

#include <assert.h>

int ft_local_start(const struct comm *comm)
{
    bool second = comm->inter && process_precedes(group_process(comm->remote_group, 0),
                                                  group_process(comm->group, 0));
    return second ? comm->remote_size : 0;
}

int ft_remote_start(const struct comm *comm)
{
    return comm->inter && ft_local_start(comm) == 0 ? comm->size : 0;
}

const struct comm *ft_member_locate(const struct comm *comm, int member, int *rank)
{
    assert(member >= 0 && member < ft_member_count(comm));
    *rank = member - ft_remote_start(comm);
    if (*rank >= 0 && *rank < comm->remote_size)
        return comm;
    *rank = member - ft_local_start(comm);
    return comm->local;
}

int ft_member_process(const struct comm *comm, int member)
{
    int rank;
    const struct comm *route = ft_member_locate(comm, member, &rank);
    return group_process(route->remote_group, rank);
}

int ft_member_find(const struct comm *comm, int process)
{
    int rank = group_rank_of(comm->group, process);
    if (rank != WEFT_UNDEFINED)
        return ft_local_start(comm) + rank;
    rank = group_rank_of(comm->remote_group, process);
    return rank == WEFT_UNDEFINED ? rank : ft_remote_start(comm) + rank;
}
