/* Communicators from groups: MPI_Comm_create, MPI_Comm_create_group and
 * MPI_Comm_create_from_group. */
#pragma once

#include "comm/setup_exchange.h"

/* Collective over the group's members only, who all take part in the exchange. */
int comm_create_among(struct setup_exchange *exchange, struct group *group,
                      struct errhandler *errhandler, struct comm **comm);

/* The checks that MPI_Comm_create_from_group and MPI_Intercomm_create_from_groups share. */
int comm_check_from_group_arguments(const struct group *group, const char *stringtag,
                                    const struct errhandler *errhandler);
