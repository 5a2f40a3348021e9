/* MPI_Comm_accept, MPI_Comm_connect and MPI_Comm_join. */
#pragma once

#include "dpm/leader_socket.h"

/* Collective over `local` and the other group. The root passes a socket to the other root, which is
 * closed here, or the error that it got instead. */
int intercomm_setup_over_socket(struct comm *local, int root, struct leader_socket *channel,
                                int root_error, struct comm **inter);
