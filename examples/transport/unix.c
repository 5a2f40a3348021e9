/* A small transport: one datagram on a Unix socket for each frame, within one host.
 *
 *     cc -shared -fPIC -I PREFIX/include unix.c -o FOLDER/libweft_unix.so
 *     WEFT_TRANSPORT_PATH=FOLDER WEFT_TRANSPORTS=self,unix mpiexec -n 4 ./program */
#include <weft/transport.h>

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

enum { FRAME_LIMIT = 8192 };

struct datagram {
    struct weft_name sender;
    uint8_t proof[WEFT_PROOF_SIZE];
    uint32_t kind, header_size;
    uint64_t header[WEFT_HEADER_LIMIT / 8];
    char data[FRAME_LIMIT];
};

struct unix_link {
    struct weft_endpoint endpoint;
    struct unix_link *next;
    struct sockaddr_un address;
    socklen_t address_size;
    struct datagram outgoing;
    size_t unsent; /* the size of `outgoing` while it waits for room, or 0 */
};

extern const struct weft_transport weft_transport;
static const struct weft_host *host;
static struct unix_link *links;
static int own_socket = -1;
static bool waiting; /* some link has an unsent datagram */

static bool unix_open(const struct weft_host *given, bool requested, char reason[WEFT_REASON_SIZE])
{
    host = given;
    snprintf(reason, WEFT_REASON_SIZE, "it needs to be named, in a job on one host");
    return requested && host->host_count == 1;
}

static bool unix_init(char reason[WEFT_REASON_SIZE])
{
    /* Given no name, the kernel makes one up. */
    struct sockaddr nameless = {.sa_family = AF_UNIX};
    own_socket = socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (own_socket >= 0 && bind(own_socket, &nameless, sizeof nameless.sa_family) == 0)
        return true;
    snprintf(reason, WEFT_REASON_SIZE, "it has no socket: %s", strerror(errno));
    return false;
}

static void unix_close(void)
{
    close(own_socket);
}

static size_t unix_address(void *address, size_t room)
{
    socklen_t size = (socklen_t)room;
    getsockname(own_socket, address, &size);
    return size;
}

static int unix_reach(struct weft_peer *peer, const struct weft_name *name, const void *address,
                      size_t size, struct weft_endpoint *endpoints[WEFT_RAIL_LIMIT])
{
    if (size > sizeof(struct sockaddr_un))
        return 0;
    struct unix_link *link = calloc(1, sizeof *link);
    if (!link)
        return -1;
    link->endpoint = (struct weft_endpoint){.transport = &weft_transport,
                                            .peer = peer,
                                            .frame_limit = FRAME_LIMIT,
                                            .eager_limit = FRAME_LIMIT};
    memcpy(&link->address, address, size);
    link->address_size = (socklen_t)size;
    link->outgoing.sender = host->name;
    host->prove(name, &host->name, sizeof host->name, link->outgoing.proof);
    link->next = links;
    links = link;
    endpoints[0] = &link->endpoint;
    return 1;
}

static void unix_disconnect(struct weft_endpoint *endpoint)
{
    struct unix_link **place = &links;
    while (&(*place)->endpoint != endpoint)
        place = &(*place)->next;
    *place = (*place)->next;
    free(endpoint);
}

/* Says whether the datagram is gone. One for a process that has ended is dropped. */
static bool transmit(struct unix_link *link)
{
    if (sendto(own_socket, &link->outgoing, link->unsent, 0, (struct sockaddr *)&link->address,
               link->address_size) >= 0 ||
        errno == ECONNREFUSED)
        link->unsent = 0;
    return link->unsent == 0;
}

static void set_waiting(bool now)
{
    if (waiting != now)
        host->hold(now);
    waiting = now;
}

static enum weft_result unix_reserve(struct weft_endpoint *endpoint, size_t header_size,
                                     size_t size, struct weft_frame *frame)
{
    struct unix_link *link = (struct unix_link *)endpoint;
    if (link->unsent)
        return WEFT_AGAIN;
    link->outgoing.header_size = (uint32_t)header_size;
    link->unsent = offsetof(struct datagram, data) + size;
    *frame = (struct weft_frame){link->outgoing.header, link->outgoing.data};
    return WEFT_DONE;
}

static enum weft_result unix_commit(struct weft_endpoint *endpoint, uint8_t kind, unsigned hints)
{
    struct unix_link *link = (struct unix_link *)endpoint;
    link->outgoing.kind = kind;
    if (!(hints & WEFT_MORE) && transmit(link))
        return WEFT_DONE;
    set_waiting(true);
    return WEFT_PENDING;
}

static bool unix_flush(void)
{
    return !waiting;
}

static bool receive(void)
{
    static struct datagram in;
    ssize_t size = recv(own_socket, &in, sizeof in, 0) - (ssize_t)offsetof(struct datagram, data);
    uint8_t proof[WEFT_PROOF_SIZE];
    if (size < 0 || !host->prove(&in.sender, &in.sender, sizeof in.sender, proof) ||
        memcmp(proof, in.proof, sizeof proof) != 0)
        return false;
    struct weft_peer *peer = host->peer_named(&in.sender);
    if (peer)
        host->deliver(peer, (uint8_t)in.kind, in.header, in.header_size, in.data, (size_t)size);
    return true;
}

static bool unix_poll(__attribute__((unused)) bool thorough)
{
    bool happened = receive(), left = false;
    for (struct unix_link *link = links; link && waiting; link = link->next) {
        happened |= link->unsent && transmit(link);
        left |= link->unsent > 0;
    }
    set_waiting(left);
    return happened;
}

/* The socket does not tell when a peer has room again. */
static enum weft_result unix_arm(int *descriptor)
{
    *descriptor = own_socket;
    return waiting ? WEFT_PENDING : WEFT_DONE;
}

const struct weft_transport weft_transport = {
    .version = WEFT_TRANSPORT_VERSION,
    .name = "unix",
    .priority = 25,
    .open = unix_open,
    .init = unix_init,
    .close = unix_close,
    .address = unix_address,
    .reach = unix_reach,
    .disconnect = unix_disconnect,
    .reserve = unix_reserve,
    .commit = unix_commit,
    .flush = unix_flush,
    .poll = unix_poll,
    .arm = unix_arm,
};
