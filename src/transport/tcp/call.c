/* Connecting to a peer by all promising routes at once, and the caller's side of the handshake.
 *
 * Only the callee's kernel is held to time limits. The callee answers when it next calls MPI, which
 * may be hours away. */
#include "base/proof.h"
#include "transport/tcp/tcp.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    RESERVE_DELAY = 100 * MILLISECOND,
    SHORTEST_PAUSE = MILLISECOND,
    LONGEST_PAUSE = 250 * MILLISECOND,
    LATENESS = 200 * MILLISECOND,
    EXCUSE_LIMIT = 100,
};

static bool is_ringing(const struct tcp_call *call)
{
    return call->state != TCP_CALL_WAITING && call->state != TCP_CALL_OVER;
}

static void enter(struct tcp_call *call, enum tcp_call_state state)
{
    tcp.calls_ringing -= is_ringing(call);
    call->state = state;
    tcp.calls_ringing += is_ringing(call);
    tcp_timer_cancel(&call->timer);
    if (!is_ringing(call))
        tcp_watch_close(&call->watch);
}

/* Without an outcome, errno tells it. */
static void end_call(struct tcp_call *call, const char *outcome)
{
    call->error = errno;
    call->outcome = outcome;
    enter(call, TCP_CALL_OVER);
    if (call->peer->link_count == 0 && tcp_calls_are_over(call->peer))
        tcp_peer_doubt(call->peer);
}

/* The source address that we chose may be what the peer has no route to. */
static void note_no_connection(struct tcp_call *call, const char *outcome)
{
    if (!call->route.local || call->peer->link_count > 0) {
        end_call(call, outcome);
        return;
    }
    call->route.local = NULL;
    enter(call, TCP_CALL_WAITING);
    tcp_timer_set(&call->timer, 0);
}

/* Patience is spent by the pauses alone, so time that either side computes does not count. */
static void call_again(struct tcp_call *call, const char *outcome)
{
    if (call->paused >= tcp_timeout()) {
        end_call(call, outcome);
        return;
    }
    int64_t pause = MIN(SHORTEST_PAUSE + call->paused, LONGEST_PAUSE);
    call->paused += pause;
    enter(call, TCP_CALL_WAITING);
    tcp_timer_set(&call->timer, pause);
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
    if (call->peer->link_count > 0)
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
    tcp_probe_when_idle(descriptor);
    if (random_fill(call->handshake.terms.caller_nonce, TCP_NONCE_SIZE) != 0)
        end_call(call, "no random numbers here");
    else if (!tcp_handshake_say(&call->handshake, descriptor, TCP_HELLO, NULL))
        note_hang_up(call);
    else
        tcp_watch_for(&call->watch, EPOLLIN);
}

static void respond(struct tcp_call *call)
{
    struct tcp_handshake *handshake = &call->handshake;
    struct tcp_peer *peer = call->peer;
    memcpy(handshake->terms.callee_nonce, handshake->heard.callee_nonce, TCP_NONCE_SIZE);
    if (!tcp_handshake_verify(handshake, TCP_CHALLENGE, &peer->name)) {
        end_call(call, "does not know the secret");
        return;
    }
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
    if (peer->link_count < peer->rail_count)
        link = tcp_link_create(peer, &call->watch, call->ends);
    if (link)
        tcp_peer_add_link(link);
    end_call(call, link ? "connected" : "no room for the connection here");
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
    else if (step == TCP_NOT_KNOWN)
        call_again(call, "does not know this rank");
    else
        end_call(call, "another process answers");
}

static void advance(struct tcp_watch *watch, uint32_t events)
{
    (void)events;
    struct tcp_call *call = CONTAINER_OF(watch, struct tcp_call, watch);
    if (call->state == TCP_CALL_CONNECTING) {
        greet(call);
        return;
    }
    switch (tcp_handshake_hear(&call->handshake, watch->descriptor)) {
    case TCP_HEARD_PART:
        break;
    case TCP_HEARD_GREETING:
        take_answer(call);
        break;
    case TCP_HEARD_OTHER_VERSION:
        end_call(call, "another version of Weft answers");
        break;
    case TCP_HEARD_RUBBISH:
        end_call(call, "another program answers");
        break;
    case TCP_HEARD_END:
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
           tcp_watch_for(&call->watch, EPOLLOUT);
}

static bool has_connected(const struct tcp_call *call)
{
    return poll(&(struct pollfd){.fd = call->watch.descriptor, .events = POLLOUT}, 1, 0) == 1;
}

static bool interface_is_greeted(const struct tcp_peer *peer, int interface)
{
    for (int i = 0; i < peer->call_count; i++)
        if (peer->calls[i].state == TCP_CALL_GREETED &&
            peer->calls[i].route.remote.interface == interface)
            return true;
    return false;
}

static void dial(struct tcp_call *call)
{
    if (call->peer->link_count == call->peer->rail_count || call->peer->lost) {
        end_call(call, "not needed");
        return;
    }
    /* The callee probably computes, and its queue of calls has only so much room. */
    if (call->route.reserve && !call->postponed &&
        interface_is_greeted(call->peer, call->route.remote.interface)) {
        call->postponed = true;
        tcp_timer_set(&call->timer, tcp_timeout());
        return;
    }
    enter(call, TCP_CALL_CONNECTING);
    call->began = clock_now();
    if (!begin_connecting(call))
        note_no_connection(call, NULL);
    else if (has_connected(call))
        greet(call);
    else
        tcp_timer_set(&call->timer, tcp_timeout());
}

static void expire(struct tcp_timer *timer)
{
    struct tcp_call *call = CONTAINER_OF(timer, struct tcp_call, timer);
    if (call->state == TCP_CALL_WAITING)
        dial(call);
    else if (has_connected(call))
        greet(call);
    else
        note_no_connection(call, "no answer");
}

void tcp_calls_start(struct tcp_peer *peer)
{
    struct tcp_plan plan;
    tcp_plan_routes(&tcp.card, &peer->card, &plan);
    peer->calls = calloc((size_t)plan.route_count, sizeof *peer->calls);
    if (!peer->calls) {
        tcp_peer_doubt(peer);
        return;
    }
    peer->call_count = plan.route_count;
    for (int i = 0; i < plan.route_count; i++)
        peer->calls[i] = (struct tcp_call){.watch = {.descriptor = -1, .ready = advance},
                                           .timer.expire = expire,
                                           .peer = peer,
                                           .route = plan.routes[i]};
    for (struct tcp_call *call = peer->calls; call < peer->calls + peer->call_count; call++) {
        if (call->route.reserve)
            tcp_timer_set(&call->timer, RESERVE_DELAY);
        else
            dial(call);
    }
}

void tcp_calls_stop(struct tcp_peer *peer)
{
    for (int i = 0; i < peer->call_count; i++)
        enter(&peer->calls[i], TCP_CALL_OVER);
    free(peer->calls);
    peer->calls = NULL;
    peer->call_count = 0;
}

bool tcp_calls_are_over(const struct tcp_peer *peer)
{
    for (int i = 0; i < peer->call_count; i++)
        if (peer->calls[i].state != TCP_CALL_OVER)
            return false;
    return true;
}

void tcp_calls_describe(const struct tcp_peer *peer, char *text, size_t room)
{
    size_t used = 0;
    snprintf(text, room, "nothing (out of memory)");
    for (int i = 0; i < peer->call_count && used < room; i++) {
        const struct tcp_call *call = &peer->calls[i];
        char address[TCP_ADDRESS_TEXT_SIZE];
        used += (size_t)snprintf(text + used, room - used, "%s%s (%s)", i ? ", " : "",
                                 tcp_address_text(&call->route.remote, address),
                                 call->outcome ? call->outcome : strerror(call->error));
    }
}
