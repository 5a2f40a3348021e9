/* Revocation and agreement number the members of both groups of a communicator together, in an
 * order on which all agree. */
#pragma once

#include "objects/comm.h"

static inline int ft_member_count(const struct comm *comm)
{
    return comm->size + (comm->inter ? comm->remote_size : 0);
}

/* The number of the local group's rank 0, and that of the remote group's. */
int ft_local_start(const struct comm *comm);
int ft_remote_start(const struct comm *comm);

static inline int ft_own_member(const struct comm *comm)
{
    return ft_local_start(comm) + comm->rank;
}

/* The intracommunicator or intercommunicator whose remote group has the member, and its rank. */
const struct comm *ft_member_locate(const struct comm *comm, int member, int *rank);

int ft_member_process(const struct comm *comm, int member);

/* The number of a process, or WEFT_UNDEFINED. */
int ft_member_find(const struct comm *comm, int process);
