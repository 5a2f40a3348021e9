/* The TCP transport on loopback, with a peer that is only a socket of this process. */
#pragma once

#include "base/mac.h"
#include "fuzz/support/fuzz.h"
#include "transport/tcp/tcp.h"

#include <netinet/tcp.h>
#include <unistd.h>

struct weft_peer {
    struct weft_endpoint *rail; /* NULL until the transport has been told of the peer */
    struct tcp_interfaces card;
    int listener;
};

static const struct weft_name own_name = {7, 0}, peer_name = {7, 1};
static struct weft_peer peer;

/* While this is on every proof is all zeros, so that an input can know it. */
static bool secret_is_out = true;

static bool prove(const struct weft_name *other, const void *text, size_t size,
                  uint8_t proof[WEFT_PROOF_SIZE])
{
    struct mac made =
        secret_is_out ? (struct mac){0} : mac_compute(&(struct secret){0}, text, size);
    memcpy(proof, made.bytes, WEFT_PROOF_SIZE);
    return memcmp(other, &peer_name, sizeof *other) == 0;
}

static struct weft_peer *peer_named(const struct weft_name *name)
{
    struct weft_endpoint *rails[WEFT_RAIL_LIMIT];
    CHECK(memcmp(name, &peer_name, sizeof *name) == 0);
    if (!peer.rail) {
        CHECK_EQUAL(tcp_transport.reach(&peer, name, &peer.card, tcp_card_size(&peer.card), rails),
                    1);
        peer.rail = rails[0];
    }
    return &peer;
}

static void ignore_failure(struct weft_peer *failed, const char *reason)
{
    (void)failed, (void)reason;
}

static void ignore_hold(bool held)
{
    (void)held;
}

static void ignore_warning(const char *format, ...)
{
    (void)format;
}

static void ignore_watch(void)
{
}

/* The host comes with its upcalls for frames. */
static void open_transport(struct weft_host *host)
{
    char reason[WEFT_REASON_SIZE];
    CHECK_EQUAL(parameter_set("tcp_include", "lo", "test"), 0);
    CHECK_EQUAL(parameters_load(false), 0);
    host->name = own_name;
    host->prove = prove;
    host->peer_named = peer_named;
    host->peer_failed = ignore_failure;
    host->hold = ignore_hold;
    host->warn = ignore_warning;
    host->keep_watch = ignore_watch;
    CHECK(tcp_transport.open(host, true, reason) && tcp_transport.init(reason));
    peer.listener = tcp_interfaces_listen(&peer.card, reason);
    CHECK(peer.listener >= 0);
    tcp_socket_mark(peer.listener);
}

static struct tcp_greeting greeting(enum tcp_step step, struct weft_name caller,
                                    struct weft_name callee)
{
    struct tcp_greeting made = {.version = TCP_PROTOCOL_VERSION,
                                .step = step,
                                .terms = {.caller = caller, .callee = callee}};
    memcpy(made.magic, "Weft", sizeof made.magic);
    memcpy(made.terms.address, tcp_loopback.bytes, sizeof made.terms.address);
    return made;
}

static void add_call(struct draft *draft)
{
    struct tcp_greeting steps[] = {greeting(TCP_HELLO, peer_name, own_name),
                                   greeting(TCP_RESPONSE, peer_name, own_name)};
    draft_add(draft, steps, sizeof steps);
}

static int call_transport(void)
{
    union tcp_socket_address address;
    socklen_t size = tcp_address_to(&tcp_loopback, tcp.card.port, &address);
    int connection = socket(address.any.sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    CHECK_EQUAL(connect(connection, &address.any, size), 0);
    while (tcp.strangers == 0) /* or it might turn up during the next input */
        tcp_transport.poll(true);
    return connection;
}

/* Loopback has mostly delivered by the time that `send` returns. */
static void say(int connection, const void *bytes, size_t size)
{
    tcp_socket_set(connection, IPPROTO_TCP, TCP_NODELAY, 1);
    send(connection, bytes, size, MSG_NOSIGNAL);
    while (tcp_transport.poll(true))
        continue;
}

/* Whatever was said, nothing may be left of the connection afterwards. */
static void hang_up(int connection)
{
    if (peer.rail)
        tcp_transport.disconnect(peer.rail);
    peer.rail = NULL;
    secret_is_out = false; /* so that no late greeting makes a link */
    tcp_socket_reset_on_close(connection);
    close(connection);
    do
        tcp_transport.poll(true);
    while (tcp.strangers > 0);
    while ((connection = accept(peer.listener, NULL, NULL)) >= 0)
        close(connection);
    CHECK(tcp.link_count == 0 && tcp.calls_ringing == 0 && tcp.holds == 0);
}
