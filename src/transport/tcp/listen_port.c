/* Opening a listening socket on one of tcp_ports, for the transport and for MPI_Open_port. */
#include "base/close_on_fork.h"
#include "base/parameter.h"
#include "transport/tcp/interfaces.h"

#include <ctype.h>
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct tcp_port_range {
    long first, last;
};

static bool take_port(const char **text, long *port)
{
    char *end;
    *port = strtol(*text, &end, 10);
    for (*text = end; isspace((unsigned char)**text);)
        ++*text;
    return *port > 0 && *port <= UINT16_MAX;
}

static bool parse_ports(const char *text, struct tcp_port_range *range)
{
    *range = (struct tcp_port_range){0, 0};
    if (!*text)
        return true;
    if (!take_port(&text, &range->first))
        return false;
    range->last = range->first;
    if (*text == '-' || *text == ':') {
        text++;
        if (!take_port(&text, &range->last))
            return false;
    }
    return !*text && range->first <= range->last;
}

/* One socket serves both families. With no address to publish, it stays on loopback. */
static struct tcp_address listening_address(const struct tcp_interfaces *interfaces)
{
    struct tcp_address any = tcp_loopback;
    for (int i = 0; i < interfaces->count; i++) {
        if (!tcp_address_is_v4(&interfaces->addresses[i]))
            return (struct tcp_address){.prefix = 0};
        memset(any.bytes + sizeof any.bytes - sizeof(struct in_addr), 0, sizeof(struct in_addr));
    }
    return any;
}

static int listen_on(const struct tcp_address *address, uint16_t port, uint16_t *bound)
{
    static const int yes = 1, no = 0;
    union tcp_socket_address local;
    socklen_t size = tcp_address_to(address, port, &local);
    int descriptor = socket(local.any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (descriptor < 0)
        return -1;
    if (local.any.sa_family == AF_INET6)
        setsockopt(descriptor, IPPROTO_IPV6, IPV6_V6ONLY, &no, sizeof no);
    if (port != 0) /* the connections of an earlier job may linger on it */
        setsockopt(descriptor, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes);
    /* The kernel cuts the backlog down to net.core.somaxconn. */
    if (bind(descriptor, &local.any, size) != 0 || listen(descriptor, INT_MAX) != 0 ||
        getsockname(descriptor, &local.any, &size) != 0) {
        int cause = errno;
        close(descriptor);
        errno = cause;
        return -1;
    }
    close_on_fork(descriptor);
    *bound = ntohs(local.v4.sin_port); /* in the same place for both families */
    return descriptor;
}

int tcp_interfaces_listen(struct tcp_interfaces *interfaces, char reason[WEFT_REASON_SIZE])
{
    struct tcp_port_range range;
    if (!parse_ports(parameters.tcp_ports, &range)) {
        snprintf(reason, WEFT_REASON_SIZE,
                 "tcp_ports is \"%.60s\", not a range of ports such as 40000-40127",
                 parameters.tcp_ports);
        return -1;
    }
    struct tcp_address address = listening_address(interfaces);
    for (long port = range.first; port <= range.last; port++) {
        int descriptor = listen_on(&address, (uint16_t)port, &interfaces->port);
        if (descriptor >= 0)
            return descriptor;
        if (errno != EADDRINUSE && errno != EACCES)
            break;
    }
    snprintf(reason, WEFT_REASON_SIZE, "cannot listen on a TCP port of %s (%m)%s", interfaces->host,
             range.first ? ": tcp_ports needs a free one for each rank of the host" : "");
    return -1;
}
