/* How a rank finds its agent, and the abstract Unix sockets that start-up uses. These leave no file
 * behind, and a name is free again as soon as its holder has gone. */
#pragma once

#include "base/compiler.h"

#include <sys/socket.h>
#include <sys/types.h>

/* Holds a struct contact in hexadecimal. */
#define CONTACT_VARIABLE "_WEFT_CONTACT"

/* In a spawned job and its launcher: the name of the port at which the parents wait. */
#define PARENT_VARIABLE "_WEFT_PARENT"

/* Nothing here is secret, since scripts write their environment to logs. */
struct contact {
    uint64_t agent; /* random; names the agent's sockets */
    int64_t rank;
};

enum socket_name {
    SOCKET_AGENT,         /* where ranks say hello */
    SOCKET_KILL_ON_CLOSE, /* see kill_on_close_connect */
    SOCKET_CPU,           /* held by the job that has bound a rank to this CPU */
    SOCKET_RANK,          /* held by the process that is this rank of another launcher */
    SOCKET_TOP,           /* where `weft top` calls the launcher that has this pid */
    SOCKET_OFFSPRING,     /* where the launchers of spawned jobs call an agent */
    SOCKET_DETOUR,        /* where a second login reaches an agent whose first has fallen silent */
    SOCKET_PORT,          /* from MPI_Open_port */
};

/* Weft's agent writes the number in PMI_FD with a leading zero. That tells its socket, which is for
 * other MPIs, from the socket of a launcher that runs inside the job. */
#define OWN_PMI_FORMAT "0%d"

static inline bool contact_is_own_pmi(const char *number)
{
    return number[0] == '0' && number[1] != '\0';
}

/* Weft's agent gives this as PMIX_NAMESPACE, and no PMIX_RANK. PMIx_Init then fails in a way that
 * Open MPI 5 does not take as leave to run alone. A launcher inside the job overwrites it. */
#define OWN_PMIX_NAMESPACE "weft-serves-no-pmix"

/* These return a close-on-exec socket, or -1 with errno set. `flags` is 0 or SOCK_NONBLOCK. */
int abstract_socket_bind(enum socket_name name, uint64_t number, int flags);
int abstract_socket_connect(enum socket_name name, uint64_t number, int flags);

/* Who is at the other end. The uid is nobody's if that cannot be told. */
struct ucred socket_peer_credentials(int descriptor);

/* Has the kernel kill `owner` (a process, or minus a process group) when the agent goes, however it
 * goes, provided that somebody still holds the socket that is returned. The agent never writes to
 * the connection, so the only event that can raise its signal is its closing. */
int kill_on_close_connect(uint64_t agent, pid_t owner);
