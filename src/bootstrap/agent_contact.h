/* How a rank finds the agent that started it, and dies with it. */
#pragma once

#include "bootstrap/abstract_socket.h"

#include <sys/types.h>

/* Holds a struct agent_contact in hexadecimal. */
#define CONTACT_VARIABLE "_WEFT_CONTACT"

/* Nothing here is secret, since scripts write their environment to logs. */
struct agent_contact {
    uint64_t agent; /* random; names the agent's sockets */
    int64_t rank;
};

/* Where a rank inherits the agent's PMI socket: above the descriptors that scripts name. */
enum { AGENT_PMI_DESCRIPTOR = 20 };

/* Weft's agent writes the number in PMI_FD with a leading zero. That tells its socket, which is for
 * other MPIs, from the socket of a launcher that runs inside the job. */
#define NATIVE_PMI_FORMAT "0%d"

static inline bool is_native_pmi_descriptor(const char *number)
{
    return number[0] == '0' && number[1] != '\0';
}

/* Weft's agent gives this as PMIX_NAMESPACE, and no PMIX_RANK. PMIx_Init then fails in a way after
 * which Open MPI 5 does not run as a singleton. A launcher inside the job overwrites it. */
#define NATIVE_PMIX_NAMESPACE "weft-serves-no-pmix"

/* A wrapper such as `env -i` clears the environment but keeps descriptors. So the agent also puts
 * the contact into the name of the rank's PMI socket, from which the rank can set CONTACT_VARIABLE
 * again. contact_restore does nothing if the process has no such socket. */
void contact_name_socket(int descriptor, const struct agent_contact *contact);
void contact_restore(void);

/* Has the kernel kill `owner` (a process, or minus a process group) when the agent goes, however it
 * goes, provided that somebody still holds the socket that is returned. The agent never writes to
 * the connection, so the only event that can raise its signal is its closing. */
int kill_on_close_connect(uint64_t agent, pid_t owner);
