#include "bootstrap/agent_contact.h"

#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

int kill_on_close_connect(uint64_t agent, pid_t owner)
{
    int descriptor = abstract_socket_connect(SOCKET_KILL_ON_CLOSE, agent, SOCK_NONBLOCK);
    if (descriptor >= 0 &&
        (fcntl(descriptor, F_SETOWN, owner) != 0 || fcntl(descriptor, F_SETSIG, SIGKILL) != 0 ||
         fcntl(descriptor, F_SETFL, O_ASYNC) != 0)) {
        close(descriptor);
        return -1;
    }
    return descriptor;
}
