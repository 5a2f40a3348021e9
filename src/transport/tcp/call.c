/* Connecting to a peer by one route, and the caller's side of the handshake.
 *
 * Only the callee's kernel is held to time limits. The callee answers when it next calls MPI, which
 * may be hours away, or it may be stopped. Another program that accepts a call and says nothing is
 * told from that by the mark on a listener's packets. */
#include "transport/tcp/tcp.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>

enum {
    SHORTEST_PAUSE = MILLISECOND,
    LONGEST_PAUSE = 250 * MILLISECOND,
    LEISURELY_PAUSE = 2 * SECOND, /* while other rails work */
    LATENESS = 200 * MILLISECOND,
    EXCUSE_LIMIT = 100,
};

static void enter(struct tcp_call *call, enum tcp_call_state state)
{
    tcp.calls_ringing -= tcp_call_is_ringing(call);
    call->state = state;
    tcp.calls_ringing += tcp_call_is_ringing(call);
    event_timer_stop(&tcp.loop, &call->timer);
    if (!tcp_call_is_ringing(call))
        event_watch_close(&tcp.loop, &call->watch);
}

/* Without an outcome, errno tells it. */
static void note_outcome(struct tcp_call *call, const char *outcome)
{
    call->error = errno;
    call->outcome = outcome;
}

static void end_call(struct tcp_call *call, const char *outcome)
{
    note_outcome(call, outcome);
    enter(call, TCP_CALL_OVER);
    if (!call->peer->joined && tcp_calls_are_over(call->peer))
        tcp_peer_doubt(call->peer);
}

void tcp_call_wait(struct tcp_call *call, int64_t pause)
{
    enter(call, TCP_CALL_WAITING);
    event_timer_start(&tcp.loop, &call->timer, pause);
}

/* Patience is spent by the pauses alone, so time that either side computes does not count. */
static void call_again(struct tcp_call *call, const char *outcome)
{
    if (call->paused >= tcp_timeout() && !call->reopening) {
        end_call(call, outcome);
        return;
    }
    bool urgent = !call->reopening || call->peer->link_count == 0;
    int64_t pause = MIN(SHORTEST_PAUSE + call->paused, urgent ? LONGEST_PAUSE : LEISURELY_PAUSE);
    call->paused += pause;
    note_outcome(call, outcome);
    tcp_call_wait(call, pause);
}

/* Something answers, but not the peer. Where the peer used to be, that means that it is gone. */
static void note_rebuff(struct tcp_call *call, const char *outcome)
{
    if (!call->reopening) {
        end_call(call, outcome);
        return;
    }
    call_again(call, outcome);
    if (call->peer->link_count == 0)
        tcp_peer_doubt(call->peer);
}

static void note_no_connection(struct tcp_call *call, const char *outcome)
{
    bool refused = !outcome && errno == ECONNREFUSED;
    if (call->reopening && refused) {
        note_rebuff(call, outcome);
    } else if (call->reopening) {
        call_again(call, outcome);
        tcp_outage_tell(call->peer);
    } else if (call->route.local && !call->peer->joined) {
        /* The source address that we chose may be what the peer has no route to. */
        call->route.local = NULL;
        tcp_call_wait(call, 0);
    } else {
        end_call(call, outcome);
        if (call->neighbour && !refused) /* the rail may be down for now */
            event_timer_start(&tcp.loop, &call->timer, tcp_timeout());
    }
}

static void note_silence(struct tcp_call *call)
{
    static const char outcome[] = "accepts the call and stays silent";
    if (call->reopening)
        call_again(call, outcome);
    else
        end_call(call, outcome);
}

static void note_hang_up(struct tcp_call *call)
{
    /* A callee hangs up on a slow caller, and when it is crowded by strangers. */
    if ((call->late || call->state == TCP_CALL_RESPONDED) && call->excuses++ < EXCUSE_LIMIT)
        call->paused = 0;
    call_again(call, "hangs up");
}

/* The connection that was kept in place of this one may not have reached us yet. */
static void note_spare(struct tcp_call *call)
{
    static const char outcome[] = "takes no more connections from this rank";
    if (call->peer->link_count > 0 && !call->reopening)
        end_call(call, outcome);
    else
        call_again(call, outcome);
}

static void greet(struct tcp_call *call)
{
    int descriptor = call->watch.descriptor, error = 0;
    getsockopt(descriptor, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof error});
    if (error != 0 && error != ECONNRESET && error != EPIPE) {
        errno = error;
        note_no_connection(call, NULL);
        return;
    }
    enter(call, TCP_CALL_GREETED);
    call->late = clock_now() - call->began > LATENESS;
    call->handshake =
        (struct tcp_handshake){.terms = {.caller = tcp.host->name, .callee = call->peer->name}};
    memcpy(call->handshake.terms.address, call->route.remote.bytes,
           sizeof call->route.remote.bytes);
    tcp_socket_probe(descriptor, (int)parameters.tcp_timeout);
    tcp_socket_set(descriptor, IPPROTO_TCP, TCP_USER_TIMEOUT,
                   (int)(2 * tcp_timeout() / MILLISECOND));
    event_timer_start(&tcp.loop, &call->timer, tcp_timeout() / 2);
    if (handshake_begin(&call->handshake.nonces) != 0)
        call_again(call, "no random numbers here");
    else if (!tcp_handshake_say(&call->handshake, descriptor, TCP_HELLO, NULL))
        note_hang_up(call);
    else
        event_watch_set(&tcp.loop, &call->watch, EPOLLIN);
}

static void respond(struct tcp_call *call)
{
    struct tcp_handshake *handshake = &call->handshake;
    struct tcp_peer *peer = call->peer;
    if (!tcp_handshake_accept(handshake, TCP_CHALLENGE, &peer->name)) {
        note_rebuff(call, "does not know the secret");
        return;
    }
    tcp_socket_demand_mark(call->watch.descriptor, false);
    call->ends = tcp_peer_ends(peer, call->watch.descriptor);
    if (!tcp_peer_has_room(peer, call->ends)) {
        note_spare(call);
        return;
    }
    enter(call, TCP_CALL_RESPONDED);
    if (!tcp_handshake_say(handshake, call->watch.descriptor, TCP_RESPONSE, &peer->name))
        note_hang_up(call);
}

/* The callee may have sent frames already, so there is no way back. */
static void establish(struct tcp_call *call)
{
    struct tcp_peer *peer = call->peer;
    struct tcp_link *link = NULL;
    if (!tcp_peer_lacks(peer, call->ends))
        tcp_health_try_links(peer, TCP_NUDGE); /* the callee has seen one of them end */
    if (peer->link_count < TCP_LINK_LIMIT)
        link = tcp_link_create(peer, &call->watch, call->ends);
    if (link) {
        link->route.remote = call->route.remote; /* a socket that is reset already does not tell */
        tcp_peer_add_link(link);
    } else {
        tcp_peer_give_up(peer, "out of memory");
    }
    end_call(call, "connected");
}

static void take_answer(struct tcp_call *call)
{
    enum tcp_step step = call->handshake.heard.step;
    if (step == TCP_CHALLENGE && call->state == TCP_CALL_GREETED)
        respond(call);
    else if (step == TCP_WELCOME && call->state == TCP_CALL_RESPONDED)
        establish(call);
    else if (step == TCP_SPARE)
        note_spare(call);
    else if (step == TCP_NOT_KNOWN && call->reopening)
        note_rebuff(call, "has given this rank up");
    else if (step == TCP_NOT_KNOWN)
        call_again(call, "does not know this rank");
    else
        note_rebuff(call, "another process answers");
}

static void advance(struct event_watch *watch)
{
    struct tcp_call *call = CONTAINER_OF(watch, struct tcp_call, watch);
    if (call->state == TCP_CALL_CONNECTING) {
        greet(call);
        return;
    }
    errno = 0;
    switch (tcp_handshake_hear(&call->handshake, watch->descriptor)) {
    case TCP_HEARD_PART:
        break;
    case TCP_HEARD_GREETING:
        take_answer(call);
        break;
    case TCP_HEARD_OTHER_VERSION:
        note_rebuff(call, "another version of Weft answers");
        break;
    case TCP_HEARD_RUBBISH:
        note_rebuff(call, "another program answers");
        break;
    case TCP_HEARD_END:
        if (errno == ETIMEDOUT)
            note_silence(call);
        else
            note_hang_up(call);
        break;
    }
}

static bool bind_source(int descriptor, const struct tcp_address *address)
{
    static const int yes = 1;
    union tcp_socket_address source;
    socklen_t size = tcp_address_to(address, 0, &source);
    /* Leaves the choice of a port to connect, which can use one for many peers. */
    setsockopt(descriptor, IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, &yes, sizeof yes);
    return bind(descriptor, &source.any, size) == 0;
}

static bool begin_connecting(struct tcp_call *call)
{
    union tcp_socket_address target;
    socklen_t size = tcp_address_to(&call->route.remote, call->peer->card.port, &target);
    int descriptor;
    do
        descriptor = socket(target.any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    while (descriptor < 0 && tcp_raise_descriptor_limit());
    call->watch.descriptor = descriptor;
    return descriptor >= 0 && (!call->route.local || bind_source(descriptor, call->route.local)) &&
           (connect(descriptor, &target.any, size) == 0 || errno == EINPROGRESS) &&
           event_watch_set(&tcp.loop, &call->watch, EPOLLOUT);
}

static bool has_connected(const struct tcp_call *call)
{
    return poll(&(struct pollfd){.fd = call->watch.descriptor, .events = POLLOUT}, 1, 0) == 1;
}

static bool interface_is_greeted(const struct tcp_peer *peer, int interface)
{
    LIST_FOR_EACH (item, &peer->calls)
        if (tcp_call_at(item)->state == TCP_CALL_GREETED &&
            tcp_call_at(item)->route.remote.interface == interface)
            return true;
    return false;
}

void tcp_call_dial(struct tcp_call *call)
{
    if (!tcp_peer_lacks(call->peer, call->ends)) {
        end_call(call, "not needed");
        return;
    }
    /* The callee probably computes, and its queue of calls has only so much room. */
    if (call->route.reserve && !call->postponed &&
        interface_is_greeted(call->peer, call->route.remote.interface)) {
        call->postponed = true;
        event_timer_start(&tcp.loop, &call->timer, tcp_timeout());
        return;
    }
    enter(call, TCP_CALL_CONNECTING);
    call->began = clock_now();
    if (!begin_connecting(call))
        note_no_connection(call, NULL);
    else if (has_connected(call))
        greet(call);
    else
        event_timer_start(&tcp.loop, &call->timer,
                          call->reopening ? MAX(tcp_stall_time(), SECOND) : tcp_timeout());
}

static void revive(struct tcp_call *call)
{
    if (!call->peer->joined)
        return;
    call->route.local = call->neighbour;
    call->ends = (struct tcp_ends){call->neighbour->interface, call->route.remote.interface};
    tcp_call_dial(call);
}

static void expire(struct event_timer *timer)
{
    struct tcp_call *call = CONTAINER_OF(timer, struct tcp_call, timer);
    if (call->state == TCP_CALL_WAITING)
        tcp_call_dial(call);
    else if (call->state == TCP_CALL_OVER)
        revive(call);
    else if (call->state == TCP_CALL_GREETED)
        tcp_socket_demand_mark(call->watch.descriptor, true);
    else if (has_connected(call))
        greet(call);
    else
        note_no_connection(call, "no answer");
}

struct tcp_call *tcp_call_create(struct tcp_peer *peer, const struct tcp_route *route)
{
    struct tcp_call *call = malloc(sizeof *call);
    if (!call)
        return NULL;
    *call = (struct tcp_call){.watch = {.descriptor = -1, .ready = advance},
                              .timer.expired = expire,
                              .peer = peer,
                              .route = *route,
                              .neighbour = route->local,
                              .ends = {TCP_NO_INTERFACE, TCP_NO_INTERFACE}};
    list_append(&peer->calls, &call->link);
    return call;
}

void tcp_call_destroy(struct tcp_call *call)
{
    enter(call, TCP_CALL_OVER);
    free(call);
}
