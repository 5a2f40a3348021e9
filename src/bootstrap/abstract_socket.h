/* Weft's Unix sockets in the abstract namespace. These leave no file behind, and a name is free
 * again as soon as its holder has gone. */
#pragma once

#include "base/compiler.h"

#include <sys/socket.h>

enum socket_name {
    SOCKET_AGENT,         /* where ranks say hello */
    SOCKET_KILL_ON_CLOSE, /* see kill_on_close_connect */
    SOCKET_CPU,           /* held by the job that has bound a rank to this CPU */
    SOCKET_RANK,          /* held by the process that is this rank, to mark that it lives */
    SOCKET_TOP,           /* where `weft` reaches the front end that has this pid */
    SOCKET_SPAWNED,       /* where the front ends of spawned jobs register with an agent */
    SOCKET_SLOTS,         /* where they ask for slots */
    SOCKET_RECONNECT,     /* where a second login reaches an agent whose first has fallen silent */
    SOCKET_PORT,          /* from MPI_Open_port */
    SOCKET_CRASH,         /* where the dying ranks of this job reach the stack reader */
    SOCKET_INPUT,         /* where an agent gets the standard input of a front end on its host */
};

/* These return a close-on-exec socket, or -1 with errno set. `flags` is 0 or SOCK_NONBLOCK. */
int abstract_socket_bind(enum socket_name name, uint64_t number, int flags);
int abstract_socket_connect(enum socket_name name, uint64_t number, int flags);

/* Who is at the other end. The uid is nobody's if that cannot be told. */
struct ucred socket_peer_credentials(int descriptor);
