#include "dpm/port.h"

#include "base/clock.h"
#include "base/handshake.h"
#include "base/hex.h"
#include "bootstrap/agent_contact.h"
#include "p2p/wait_reason.h"
#include "progress/long_wait.h"
#include "transport/registry.h"
#include "transport/tcp/interfaces.h"

#include <ctype.h>
#include <errno.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/socket.h>
#include <unistd.h>

enum { ADDRESS_LIMIT = 5, HANDSHAKE_SECONDS = 10 };
enum { LOCAL, NETWORK, LISTENERS };
static const char prefix[] = "weft:";

/* A port's name is the prefix and this, in hexadecimal, up to its last address. */
struct port_address {
    struct secret secret;
    uint16_t tcp_port;
    struct tcp_address addresses[ADDRESS_LIMIT];
};
_Static_assert(sizeof prefix + 2 * sizeof(struct port_address) <= PORT_NAME_SIZE, "a name fits");

struct dpm_port {
    struct list link;
    struct secret secret,
        key; /* the first is in its name, and clients must know the second; usually equal */
    int listeners[LISTENERS];
};

/* The server is the initiator, and signs its hello, so that a client can tell it from whatever else
 * answers at one of the addresses. */
static const struct handshake_protocol protocol = {
    .purpose = "port", .version = 1, .signs_hello = true};

static struct list ports = LIST_EMPTY(ports);

/* Anybody on the host can read a socket's name. */
static uint64_t socket_number(const struct secret *secret)
{
    struct mac digest;
    handshake_sign(&(struct handshake_context){.protocol = &protocol, .secret = secret}, &digest);
    uint64_t number;
    memcpy(&number, digest.bytes, sizeof number);
    return number;
}

/* Names pass through files and terminals, so blanks around them and letter case do not matter. */
static int read_name(const char *name, struct port_address *target, int *address_count)
{
    static const char blanks[] = " \t\r\n", byte_order_mark[] = "\xef\xbb\xbf";
    const char *text = name + (strncmp(name, byte_order_mark, 3) == 0 ? 3 : 0);
    text += strspn(text, blanks);
    size_t length = strcspn(text, blanks), fixed = offsetof(struct port_address, addresses);
    size_t size = (length - strlen(prefix)) / 2;
    bool valid = strncasecmp(text, prefix, strlen(prefix)) == 0 && size >= fixed &&
                 size <= sizeof *target && (size - fixed) % sizeof(struct tcp_address) == 0 &&
                 !text[length + strspn(text + length, blanks)];
    char digits[PORT_NAME_SIZE] = "";
    for (size_t i = strlen(prefix); valid && i < length; i++)
        digits[i - strlen(prefix)] = (char)tolower((unsigned char)text[i]);
    if (!valid || !hex_decode(target, size, digits))
        return fail(WEFT_ERR_PORT,
                    "\"%.24s\" is not a port's name; pass on the whole text that "
                    "MPI_Open_port gave",
                    text);
    *address_count = (int)((size - fixed) / sizeof(struct tcp_address));
    return 0;
}

static int find_port(const char *name, struct dpm_port **port)
{
    struct port_address target;
    int address_count;
    TRY(read_name(name, &target, &address_count));
    LIST_FOR_EACH (link, &ports) {
        *port = CONTAINER_OF(link, struct dpm_port, link);
        if (memcmp(&(*port)->secret, &target.secret, sizeof target.secret) == 0)
            return 0;
    }
    return fail(WEFT_ERR_PORT, "this process has no such port open; use a port only in the process "
                               "that opened it, and before MPI_Close_port");
}

static void destroy(struct dpm_port *port)
{
    for (int i = 0; i < LISTENERS; i++)
        if (port->listeners[i] >= 0)
            close(port->listeners[i]);
    list_remove(&port->link);
    free(port);
}

void ports_close_all(void)
{
    LIST_FOR_EACH_SAFE (link, &ports)
        destroy(CONTAINER_OF(link, struct dpm_port, link));
}

static bool uses_tcp(void)
{
    for (int i = 0; i < transports.active_count; i++)
        if (strcmp(transports.active[i]->name, "tcp") == 0)
            return true;
    return false;
}

static int start_listening(struct dpm_port *port, char name[PORT_NAME_SIZE])
{
    TRY(random_fill(&port->secret, sizeof port->secret));
    port->key = port->secret;
    port->listeners[LOCAL] =
        abstract_socket_bind(SOCKET_PORT, socket_number(&port->secret), SOCK_NONBLOCK);
    if (port->listeners[LOCAL] < 0 || listen(port->listeners[LOCAL], SOMAXCONN) != 0)
        return fail(WEFT_ERR_OTHER, "cannot listen on a Unix socket (%m); raise `ulimit -n`");
    struct tcp_interfaces interfaces = {0};
    char reason[WEFT_REASON_SIZE];
    if (uses_tcp() &&
        !tcp_interfaces_discover(&interfaces, &(struct tcp_interface_names){0}, reason))
        return fail(WEFT_ERR_OTHER, "%s", reason);
    if (interfaces.count > 0 &&
        (port->listeners[NETWORK] = tcp_interfaces_listen(&interfaces, reason)) < 0)
        return fail(WEFT_ERR_OTHER, "%s, and one for each open port", reason);

    struct port_address target = {.secret = port->secret, .tcp_port = interfaces.port};
    size_t list_size = MIN(interfaces.count, ADDRESS_LIMIT) * sizeof(struct tcp_address);
    memcpy(target.addresses, interfaces.addresses, list_size);
    hex_encode(stpcpy(name, prefix), &target, offsetof(struct port_address, addresses) + list_size);
    return 0;
}

int port_open(char name[PORT_NAME_SIZE])
{
    struct dpm_port *port = malloc(sizeof *port);
    if (!port)
        return fail_no_memory("a port");
    *port = (struct dpm_port){.listeners = {-1, -1}};
    list_append(&ports, &port->link);
    int error = start_listening(port, name);
    if (error)
        destroy(port);
    return error;
}

int port_set_key(const char *name, const struct secret *key)
{
    struct dpm_port *port;
    TRY(find_port(name, &port));
    port->key = *key;
    return 0;
}

int port_close(const char *name)
{
    struct dpm_port *port;
    TRY(find_port(name, &port));
    destroy(port);
    return 0;
}

int64_t port_deadline(int64_t seconds)
{
    return seconds > 0 && seconds <= INT32_MAX ? clock_now() + seconds * SECOND : NO_DEADLINE;
}

/* The two sides take turns, and the server begins. */
static bool run_handshake(int descriptor, struct secret key, bool is_server)
{
    setsockopt(descriptor, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    struct leader_socket channel = leader_socket_over(descriptor, port_deadline(HANDSHAKE_SECONDS));
    struct handshake_context context = {.protocol = &protocol, .secret = &key};
    struct handshake handshake;
    bool good = handshake_begin(&handshake) == 0;
    for (enum handshake_step step = HANDSHAKE_HELLO; good && step <= HANDSHAKE_RESPONSE; step++) {
        struct handshake_message message;
        if (is_server == (step != HANDSHAKE_CHALLENGE))
            good = handshake_compose(&handshake, &context, step, &message) &&
                   channel.base.sendrecv(&channel.base, &message, sizeof message, NULL, 0) == 0;
        else
            good = channel.base.sendrecv(&channel.base, NULL, 0, &message, sizeof message) == 0 &&
                   handshake_accept(&handshake, &context, step, &message);
    }
    return good;
}

/* Gives -1 if no connection is pending. */
static int accept_connection(const struct dpm_port *port, int *descriptor)
{
    *descriptor = -1;
    for (int i = 0; i < LISTENERS && *descriptor < 0 && port->listeners[i] >= 0; i++) {
        *descriptor = accept4(port->listeners[i], NULL, NULL, SOCK_CLOEXEC);
        if (*descriptor < 0 && (errno == EMFILE || errno == ENFILE))
            return fail(WEFT_ERR_OTHER, "cannot accept a connection (%m); raise `ulimit -n`");
    }
    return 0;
}

int port_accept(const char *name, int64_t deadline, const _Atomic bool *abandoned,
                struct leader_socket *channel)
{
    for (bool in_time = true; in_time && !(abandoned && *abandoned);) {
        struct dpm_port *port; /* another thread may close it whenever this one waits */
        TRY(find_port(name, &port));
        int descriptor;
        TRY(accept_connection(port, &descriptor));
        if (descriptor < 0) {
            struct pollfd sockets[] = {{port->listeners[LOCAL], POLLIN, 0},
                                       {port->listeners[NETWORK], POLLIN, 0}};
            in_time = sockets_wait(sockets, LISTENERS, deadline);
            if (deadline == NO_DEADLINE)
                long_wait_for_other_job();
        } else if (run_handshake(descriptor, port->key, true)) {
            *channel = leader_socket_over(descriptor, NO_DEADLINE);
            return 0;
        } else {
            close(descriptor);
            in_time = clock_now() < deadline;
        }
    }
    return fail(WEFT_ERR_PORT, "nobody connected in time; allow more with the info key `timeout`");
}

static int connect_over_tcp(const struct tcp_address *address, uint16_t tcp_port)
{
    union tcp_socket_address remote;
    socklen_t size = tcp_address_to(address, tcp_port, &remote);
    int descriptor = socket(remote.any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (descriptor < 0 || connect(descriptor, &remote.any, size) == 0 || errno == EINPROGRESS)
        return descriptor;
    close(descriptor);
    return -1;
}

/* Takes the first attempt that passes the handshake out of the list, and closes those that fail. */
static int await_connection(struct pollfd *attempts, int count, const struct secret *secret,
                            int64_t deadline, struct leader_socket *channel)
{
    for (bool any = true; any;) {
        if (!sockets_wait(attempts, count, deadline))
            return fail(WEFT_ERR_PORT,
                        "the port did not accept in time; check that its owner calls "
                        "MPI_Comm_accept and can be reached, or raise WEFT_CONNECT_TIMEOUT");
        any = false;
        for (struct pollfd *attempt = attempts; attempt < attempts + count; attempt++) {
            any |= attempt->fd >= 0;
            if (!attempt->revents)
                continue;
            int descriptor = attempt->fd;
            attempt->fd = -1;
            if (run_handshake(descriptor, *secret, false)) {
                *channel = leader_socket_over(descriptor, NO_DEADLINE);
                return 0;
            }
            close(descriptor);
        }
    }
    return fail(WEFT_ERR_PORT,
                "the port is closed, or cannot be reached from this host; check that "
                "its owner still runs, and uses the tcp transport if it is elsewhere");
}

/* If the port is on another host, any user here could take its name and relay the handshake. */
static int connect_locally(const struct port_address *target, bool has_addresses)
{
    struct ucred owner;
    int descriptor =
        abstract_socket_connect(SOCKET_PORT, socket_number(&target->secret), SOCK_NONBLOCK);
    if (descriptor < 0 || !has_addresses ||
        (getsockopt(descriptor, SOL_SOCKET, SO_PEERCRED, &owner, &(socklen_t){sizeof owner}) == 0 &&
         owner.uid == geteuid()))
        return descriptor;
    close(descriptor);
    return -1;
}

int port_connect(const char *name, const struct secret *key, int64_t deadline,
                 struct leader_socket *channel)
{
    struct port_address target;
    int count;
    TRY(read_name(name, &target, &count));
    struct pollfd attempts[ADDRESS_LIMIT];
    attempts[0] = (struct pollfd){connect_locally(&target, count > 0), POLLIN, 0};
    if (attempts[0].fd >= 0)
        count = 1;
    else
        for (int i = 0; i < count; i++)
            attempts[i] =
                (struct pollfd){connect_over_tcp(&target.addresses[i], target.tcp_port), POLLIN, 0};
    int error = await_connection(attempts, count, key ? key : &target.secret, deadline, channel);
    for (int i = 0; i < count; i++)
        if (attempts[i].fd >= 0)
            close(attempts[i].fd);
    return error;
}
