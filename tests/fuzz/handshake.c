/* The TCP handshake. The first byte says whether the rest is a caller's words, a callee's, or a
 * card. Words must never make a link while the secret is kept. No card is ever called. */
#include "base/counter.h"
#include "fuzz/support/tcp.h"

#include <poll.h>

enum speech { AS_CALLER, AS_CALLEE, AS_CARD, SPEECHES };

static void deliver(struct weft_peer *from, uint8_t kind, const void *header, size_t header_size,
                    const void *data, size_t size)
{
    (void)from, (void)kind, (void)header, (void)header_size, (void)data, (void)size;
    CHECK(secret_is_out);
}

static void *place(struct weft_peer *from, uint8_t kind, const void *header, size_t header_size,
                   size_t size)
{
    deliver(from, kind, header, header_size, NULL, size);
    return NULL;
}

static struct tcp_interfaces card_on_subnets(uint8_t host)
{
    struct tcp_interfaces card = {.port = 1, .count = 3, .host = "node"};
    for (uint8_t i = 0; i < card.count; i++)
        card.addresses[i] = (struct tcp_address){{0x20, 1, 0xd, 0xb8, i, [15] = host}, 64, i};
    return card;
}

void fuzz_start(void)
{
    static struct weft_host host = {.deliver = deliver, .place = place};
    static struct draft draft;
    open_transport(&host);
    draft_add(&draft, &(uint8_t){AS_CALLER}, 1);
    add_call(&draft);
    draft_finish(&draft);

    struct tcp_greeting answers[] = {greeting(TCP_CHALLENGE, own_name, peer_name),
                                     greeting(TCP_WELCOME, own_name, peer_name)};
    draft_add(&draft, &(uint8_t){AS_CALLEE}, 1);
    draft_add(&draft, answers, sizeof answers);
    draft_finish(&draft);

    struct tcp_interfaces card = card_on_subnets(2);
    draft_add(&draft, &(uint8_t){AS_CARD}, 1);
    draft_add(&draft, &card, tcp_card_size(&card));
    draft_finish(&draft);
}

static bool plan_routes(const uint8_t *bytes, size_t size)
{
    struct tcp_interfaces own = card_on_subnets(1), card;
    struct tcp_plan plan, reverse;
    if (!tcp_card_parse(bytes, size, &card))
        return false;
    tcp_plan_routes(&own, &card, &plan);
    tcp_plan_routes(&card, &own, &reverse);
    CHECK(plan.route_count >= 1 && plan.route_count <= TCP_ADDRESS_LIMIT);
    CHECK(plan.rail_count >= 1 && plan.rail_count <= WEFT_RAIL_LIMIT);
    CHECK_EQUAL(plan.rail_count, reverse.rail_count);
    return true;
}

static int be_called(void)
{
    struct weft_frame frame;
    CHECK_EQUAL(tcp_transport.reserve(peer_named(&peer_name)->rail, 0, 0, &frame), WEFT_AGAIN);
    poll(&(struct pollfd){peer.listener, POLLIN, 0}, 1, -1);
    return accept(peer.listener, NULL, NULL);
}

static bool makes_a_link(enum speech speech, const uint8_t *bytes, size_t size, bool knows_secret)
{
    uint64_t links_before = counters.tcp_links;
    secret_is_out = knows_secret;
    int connection = speech == AS_CALLER ? call_transport() : be_called();
    say(connection, bytes, size / 3);
    say(connection, bytes + size / 3, size - size / 3);
    CHECK(knows_secret || speech == AS_CALLEE || !peer.rail);
    hang_up(connection);
    return counters.tcp_links > links_before;
}

bool fuzz_one(const uint8_t *bytes, size_t size)
{
    if (size-- == 0)
        return false;
    enum speech speech = *bytes++ % SPEECHES;
    if (speech == AS_CARD)
        return plan_routes(bytes, size);
    CHECK(!makes_a_link(speech, bytes, size, false));
    return makes_a_link(speech, bytes, size, true);
}
