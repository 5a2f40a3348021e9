/* Joining groups through ports and sockets, and parting them. */
#pragma once

#include "dpm/socket_line.h"

/* Collective over `local` and the other group. The root brings a socket to the other root, which is
 * closed here, or the error that it got instead. */
int comm_bridge_over_socket(struct comm *local, int root, struct socket_line *line, int root_error,
                            struct comm **inter);
