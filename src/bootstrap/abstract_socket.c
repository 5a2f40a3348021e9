#include "bootstrap/abstract_socket.h"

#include "base/hex.h"

#include <errno.h>
#include <string.h>
#include <sys/un.h>
#include <unistd.h>

static socklen_t make_address(struct sockaddr_un *address, enum socket_name name, uint64_t number)
{
    static const char *const prefixes[] = {
        [SOCKET_AGENT] = "weft-agent-", [SOCKET_KILL_ON_CLOSE] = "weft-kill-",
        [SOCKET_CPU] = "weft-cpu-",     [SOCKET_RANK] = "weft-rank-",
        [SOCKET_TOP] = "weft-top-",     [SOCKET_RECONNECT] = "weft-reconnect-",
        [SOCKET_PORT] = "weft-port-",   [SOCKET_SPAWNED] = "weft-spawn-",
        [SOCKET_INPUT] = "weft-input-", [SOCKET_SLOTS] = "weft-slots-",
        [SOCKET_CRASH] = "weft-crash-"};
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    char *digits = stpcpy(address->sun_path + 1, prefixes[name]);
    hex_encode(digits, &number, sizeof number);
    return digits + 2 * sizeof number - (char *)address;
}

static int close_and_fail(int descriptor)
{
    int saved_errno = errno;
    close(descriptor);
    errno = saved_errno;
    return -1;
}

int abstract_socket_bind(enum socket_name name, uint64_t number, int flags)
{
    struct sockaddr_un address;
    socklen_t length = make_address(&address, name, number);
    int descriptor = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | flags, 0);
    if (descriptor >= 0 && bind(descriptor, (struct sockaddr *)&address, length) != 0)
        return close_and_fail(descriptor);
    return descriptor;
}

int abstract_socket_connect(enum socket_name name, uint64_t number, int flags)
{
    struct sockaddr_un address;
    socklen_t length = make_address(&address, name, number);
    int descriptor = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | flags, 0);
    while (descriptor >= 0 && connect(descriptor, (struct sockaddr *)&address, length) != 0)
        if (errno != EINTR)
            return close_and_fail(descriptor);
    return descriptor;
}

struct ucred socket_peer_credentials(int descriptor)
{
    struct ucred peer = {.uid = (uid_t)-1};
    socklen_t size = sizeof peer;
    getsockopt(descriptor, SOL_SOCKET, SO_PEERCRED, &peer, &size);
    return peer;
}
