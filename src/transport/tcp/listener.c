/* The port that peers connect to, and the callee's side of the handshake. */
#include "base/close_on_fork.h"
#include "base/counter.h"
#include "transport/tcp/tcp.h"

#include <ctype.h>
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    /* When there is no room for more, a stranger of this age gives way. A true peer calls again. */
    CROWDED_PATIENCE = 250 * MILLISECOND,
    PAUSE = 50 * MILLISECOND,
};

/* An accepted connection that has proved nothing yet. */
struct stranger {
    struct event_watch watch;
    struct event_timer timer;
    struct list link;
    int64_t arrived;
    bool challenged;
    struct tcp_handshake handshake;
};

struct port_range {
    long first, last;
};

static struct event_watch listener = {.descriptor = -1};
static struct event_timer pause_timer;
static struct list strangers = LIST_EMPTY(strangers); /* oldest first */

static void forget(struct stranger *stranger)
{
    event_watch_close(&tcp.loop, &stranger->watch);
    event_timer_stop(&tcp.loop, &stranger->timer);
    list_remove(&stranger->link);
    tcp.strangers--;
    free(stranger);
}

static void turn_away(struct stranger *stranger)
{
    counters.tcp_strangers++;
    forget(stranger);
}

static void refuse(struct stranger *stranger, enum tcp_step refusal)
{
    tcp_handshake_say(&stranger->handshake, stranger->watch.descriptor, refusal, NULL);
    turn_away(stranger);
}

static void challenge(struct stranger *stranger)
{
    struct tcp_handshake *handshake = &stranger->handshake;
    struct tcp_terms *terms = &handshake->terms;
    *terms = handshake->heard.terms;
    stranger->challenged = true;
    struct tcp_address local = tcp_address_of_end(stranger->watch.descriptor, true);
    if (memcmp(&terms->callee, &tcp.host->name, sizeof terms->callee) != 0 ||
        memcmp(terms->address, local.bytes, sizeof local.bytes) != 0)
        refuse(stranger, TCP_WRONG_PROCESS);
    else if (!tcp_knows(&terms->caller))
        refuse(stranger, TCP_NOT_KNOWN);
    else if (handshake_begin(&handshake->nonces) != 0 ||
             !tcp_handshake_accept(handshake, TCP_HELLO, NULL) ||
             !tcp_handshake_say(handshake, stranger->watch.descriptor, TCP_CHALLENGE,
                                &terms->caller))
        forget(stranger);
}

static void admit(struct stranger *stranger)
{
    int descriptor = stranger->watch.descriptor;
    struct tcp_peer *peer = tcp_peer_named(&stranger->handshake.terms.caller);
    if (!peer) {
        refuse(stranger, TCP_NOT_KNOWN);
        return;
    }
    struct tcp_ends ends = tcp_peer_ends(peer, descriptor);
    if (!tcp_peer_has_room(peer, ends)) {
        tcp_handshake_say(&stranger->handshake, descriptor, TCP_SPARE, NULL);
        tcp_health_try_links(peer, TCP_NUDGE); /* the caller may know that one is broken */
    } else {
        struct tcp_link *link = tcp_link_create(peer, &stranger->watch, ends);
        if (link && tcp_handshake_say(&stranger->handshake, descriptor, TCP_WELCOME, NULL))
            tcp_peer_add_link(link);
        else if (link)
            tcp_link_destroy(link);
    }
    forget(stranger);
}

static void hear_stranger(struct event_watch *watch)
{
    struct stranger *stranger = CONTAINER_OF(watch, struct stranger, watch);
    struct tcp_handshake *handshake = &stranger->handshake;
    enum tcp_hearing hearing = tcp_handshake_hear(handshake, watch->descriptor);
    bool greeted = hearing == TCP_HEARD_GREETING;
    if (hearing == TCP_HEARD_END)
        forget(stranger);
    else if (hearing == TCP_HEARD_OTHER_VERSION)
        refuse(stranger, TCP_WRONG_VERSION);
    else if (greeted && !stranger->challenged && handshake->heard.step == TCP_HELLO)
        challenge(stranger);
    else if (greeted && stranger->challenged &&
             tcp_handshake_accept(handshake, TCP_RESPONSE, &handshake->terms.caller))
        admit(stranger);
    else if (hearing != TCP_HEARD_PART)
        turn_away(stranger);
}

static void tire_of_stranger(struct event_timer *timer)
{
    turn_away(CONTAINER_OF(timer, struct stranger, timer));
}

/* The listener takes all addresses, also those that the user has ruled out. */
static bool came_by_our_address(int descriptor)
{
    struct tcp_address local = tcp_address_of_end(descriptor, true);
    return tcp_address_equal(&local, &tcp_loopback) ||
           tcp_card_interface(&tcp.card, &local) != TCP_NO_INTERFACE;
}

static void receive_stranger(int descriptor)
{
    struct stranger *stranger = came_by_our_address(descriptor) ? malloc(sizeof *stranger) : NULL;
    if (!stranger) {
        close(descriptor);
        return;
    }
    *stranger = (struct stranger){.watch = {.descriptor = descriptor, .ready = hear_stranger},
                                  .timer.expired = tire_of_stranger,
                                  .arrived = clock_now()};
    list_append(&strangers, &stranger->link);
    tcp.strangers++;
    event_timer_start(&tcp.loop, &stranger->timer, tcp_timeout());
    if (event_watch_set(&tcp.loop, &stranger->watch, EPOLLIN))
        hear_stranger(&stranger->watch);
    else
        forget(stranger);
}

static void pause_listening(void)
{
    event_watch_set(&tcp.loop, &listener, 0);
    event_timer_start(&tcp.loop, &pause_timer, PAUSE);
}

static void resume_listening(struct event_timer *timer)
{
    (void)timer;
    int64_t now = clock_now();
    LIST_FOR_EACH_SAFE (link, &strangers) {
        struct stranger *stranger = CONTAINER_OF(link, struct stranger, link);
        if (now - stranger->arrived >= CROWDED_PATIENCE)
            turn_away(stranger);
    }
    if (!event_watch_set(&tcp.loop, &listener, EPOLLIN))
        pause_listening();
}

static void warn_of_shortage(void)
{
    static bool warned;
    if (!warned)
        tcp.host->warn("cannot accept a TCP connection (%s), so a peer has to wait; raise "
                       "`ulimit -n`",
                       strerror(errno));
    warned = true;
}

static void accept_strangers(struct event_watch *watch)
{
    for (int tries = 0; tries < TCP_STRANGER_LIMIT; tries++) {
        if (tcp.strangers == TCP_STRANGER_LIMIT) {
            pause_listening();
            return;
        }
        int descriptor = accept4(watch->descriptor, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (descriptor >= 0) {
            receive_stranger(descriptor);
        } else if (errno == EAGAIN || errno == ECONNABORTED) {
            return;
        } else if (!tcp_raise_descriptor_limit()) {
            if (tcp.strangers == 0)
                warn_of_shortage();
            pause_listening();
            return;
        }
    }
}

static bool take_port(const char **text, long *port)
{
    char *end;
    *port = strtol(*text, &end, 10);
    for (*text = end; isspace((unsigned char)**text);)
        ++*text;
    return *port > 0 && *port <= UINT16_MAX;
}

static bool parse_ports(const char *text, struct port_range *range)
{
    *range = (struct port_range){0, 0};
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
static struct tcp_address listening_address(const struct tcp_interfaces *card)
{
    struct tcp_address any = tcp_loopback;
    for (int i = 0; i < card->count; i++) {
        if (!tcp_address_is_v4(&card->addresses[i]))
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

int tcp_interfaces_listen(struct tcp_interfaces *card, char reason[WEFT_REASON_SIZE])
{
    struct port_range range;
    if (!parse_ports(parameters.tcp_ports, &range)) {
        snprintf(reason, WEFT_REASON_SIZE,
                 "tcp_ports is \"%.60s\", not a range of ports such as 40000-40127",
                 parameters.tcp_ports);
        return -1;
    }
    struct tcp_address address = listening_address(card);
    for (long port = range.first; port <= range.last; port++) {
        int descriptor = listen_on(&address, (uint16_t)port, &card->port);
        if (descriptor >= 0)
            return descriptor;
        if (errno != EADDRINUSE && errno != EACCES)
            break;
    }
    snprintf(reason, WEFT_REASON_SIZE, "cannot listen on a TCP port of %s (%m)%s", card->host,
             range.first ? ": tcp_ports needs a free one for each rank of the host" : "");
    return -1;
}

bool tcp_listener_open(char reason[WEFT_REASON_SIZE])
{
    listener.ready = accept_strangers;
    pause_timer.expired = resume_listening;
    listener.descriptor = tcp_interfaces_listen(&tcp.card, reason);
    if (listener.descriptor < 0)
        return false;
    tcp_socket_mark(listener.descriptor);
    if (event_watch_set(&tcp.loop, &listener, EPOLLIN))
        return true;
    snprintf(reason, WEFT_REASON_SIZE, "cannot watch sockets (%m)");
    return false;
}

void tcp_listener_close(void)
{
    LIST_FOR_EACH_SAFE (link, &strangers)
        forget(CONTAINER_OF(link, struct stranger, link));
    event_timer_stop(&tcp.loop, &pause_timer);
    event_watch_close(&tcp.loop, &listener);
}
