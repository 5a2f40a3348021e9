#include "bootstrap/agent_contact.h"

#include "base/hex.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/un.h>
#include <unistd.h>

/* The first byte makes it an abstract name. The contact follows in hexadecimal. */
static const char name_prefix[] = "\0weft-contact-";

enum {
    PREFIX_SIZE = sizeof name_prefix - 1,
    NAME_SIZE =
        offsetof(struct sockaddr_un, sun_path) + PREFIX_SIZE + 2 * sizeof(struct agent_contact),
};

void contact_name_socket(int descriptor, const struct agent_contact *contact)
{
    struct sockaddr_un name = {.sun_family = AF_UNIX};
    hex_encode(mempcpy(name.sun_path, name_prefix, PREFIX_SIZE), contact, sizeof *contact);
    /* A rank that keeps its environment needs no name, so a failure must not stop the job. */
    (void)bind(descriptor, (struct sockaddr *)&name, NAME_SIZE);
}

void contact_restore(void)
{
    struct sockaddr_un name = {0};
    socklen_t size = sizeof name;
    if (getsockname(AGENT_PMI_DESCRIPTOR, (struct sockaddr *)&name, &size) == 0 &&
        size == NAME_SIZE && memcmp(name.sun_path, name_prefix, PREFIX_SIZE) == 0)
        setenv(CONTACT_VARIABLE, name.sun_path + PREFIX_SIZE, false);
}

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
