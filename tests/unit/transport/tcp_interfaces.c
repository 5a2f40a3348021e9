/* The TCP transport's interface filters, its published addresses, and the routes that it
 * chooses. */
#include "check.h"
#include "transport/tcp/interfaces.h"

#include <arpa/inet.h>

/* Takes words such as "0=10.0.0.1/24": an interface's number, and an address of it. */
static struct tcp_interfaces interfaces_of(const char *words)
{
    struct tcp_interfaces interfaces = {.host = "host"};
    char copy[256];
    snprintf(copy, sizeof copy, "%s", words);
    for (char *word = strtok(copy, " "); word; word = strtok(NULL, " ")) {
        char *slash = strchr(word, '/');
        *slash = '\0';
        struct tcp_address *address = &interfaces.addresses[interfaces.count++];
        *address = tcp_loopback;
        bool v4 = inet_pton(AF_INET, word + 2, address->bytes + 12) == 1;
        CHECK(v4 || inet_pton(AF_INET6, word + 2, address->bytes) == 1);
        address->prefix = (uint8_t)(strtol(slash + 1, NULL, 10) + (v4 ? 96 : 0));
        address->interface = (uint8_t)(word[0] - '0');
    }
    return interfaces;
}

/* Routes are written "LOCAL>REMOTE", and fallbacks in brackets. */
static void check_plan(const char *own_words, const char *peer_words, int rails, const char *routes)
{
    struct tcp_interfaces own = interfaces_of(own_words), peer = interfaces_of(peer_words);
    struct tcp_routes candidates;
    tcp_routes_choose(&own, &peer, &candidates);
    char text[512] = "", local[TCP_ADDRESS_TEXT_SIZE], remote[TCP_ADDRESS_TEXT_SIZE];
    for (struct tcp_route *route = candidates.routes;
         route < candidates.routes + candidates.route_count; route++)
        sprintf(text + strlen(text), route->fallback ? " [%s>%s]" : " %s>%s",
                route->local ? tcp_address_text(route->local, local) : "",
                tcp_address_text(&route->remote, remote));
    CHECK_TEXT(text + 1, routes);
    CHECK_EQUAL(candidates.rail_count, rails);
}

static void test_plans(void)
{
    check_plan("", "", 1, ">127.0.0.1");
    check_plan("0=10.0.0.1/24 1=10.0.1.1/24", "0=10.0.0.1/24 1=10.0.1.1/24", 1, ">127.0.0.1");
    check_plan("0=10.0.0.1/24 1=10.0.1.1/24", "0=10.0.1.2/24 1=10.0.0.2/24", 2,
               "10.0.1.1>10.0.1.2 10.0.0.1>10.0.0.2");
    check_plan("0=172.17.0.1/16 1=10.0.0.1/24", "0=172.17.0.1/16 1=10.0.0.2/24", 1,
               "10.0.0.1>10.0.0.2");
    check_plan("0=10.0.0.1/24 1=10.0.0.2/24", "0=10.0.0.3/24 1=10.0.0.4/24", 2,
               "10.0.0.1>10.0.0.3 10.0.0.2>10.0.0.4");
    check_plan("0=10.0.0.1/24", "0=10.8.0.1/24 1=10.9.0.1/24", 1, ">10.8.0.1 >10.9.0.1");
    check_plan("0=10.8.0.6/8 1=10.2.0.1/24", "0=10.2.0.2/24", 1, "10.2.0.1>10.2.0.2");
    check_plan("0=10.0.0.1/23", "0=10.0.2.1/23 1=10.0.1.1/23", 1, "10.0.0.1>10.0.1.1 [>10.0.2.1]");
    check_plan("0=10.0.0.1/24 0=fd00::1/64", "0=10.0.0.2/24 0=fd00::2/64", 1,
               "10.0.0.1>10.0.0.2 [>fd00::2]");
    check_plan("0=10.0.0.1/24 0=fd00::1/64", "0=fd00::2/64", 1, "fd00::1>fd00::2");
}

static struct tcp_interfaces random_interfaces(void)
{
    struct tcp_interfaces interfaces = {.count = (uint8_t)random_below(TCP_ADDRESS_LIMIT + 1)};
    for (int i = 0; i < interfaces.count; i++) {
        interfaces.addresses[i] = tcp_loopback;
        interfaces.addresses[i].bytes[14] = (uint8_t)random_below(6);
        interfaces.addresses[i].bytes[15] = (uint8_t)random_below(8);
        interfaces.addresses[i].prefix = (uint8_t)random_between(117, 128);
        interfaces.addresses[i].interface = (uint8_t)random_below(i + 1);
    }
    return interfaces;
}

static void test_both_sides_agree(void)
{
    for (int round = 0; round < 5000; round++) {
        struct tcp_interfaces a = random_interfaces(), b = random_interfaces();
        struct tcp_routes there, back;
        tcp_routes_choose(&a, &b, &there);
        tcp_routes_choose(&b, &a, &back);
        CHECK_EQUAL(there.rail_count, back.rail_count);
        CHECK(there.rail_count >= 1 && there.rail_count <= there.route_count);
    }
}

static void test_damaged_addresses(void)
{
    for (int round = 0; round < 5000; round++) {
        struct tcp_interfaces interfaces = random_interfaces(), own = random_interfaces(), parsed;
        size_t size = tcp_interfaces_size(&interfaces);
        CHECK(tcp_interfaces_parse(&interfaces, size, &parsed));
        CHECK(!tcp_interfaces_parse(&interfaces, (size_t)random_below((int64_t)size), &parsed));
        ((uint8_t *)&interfaces)[random_below((int64_t)size)] = (uint8_t)random_next();
        if (!tcp_interfaces_parse(&interfaces, size, &parsed))
            continue;
        struct tcp_routes candidates;
        tcp_routes_choose(&own, &parsed, &candidates);
        CHECK(candidates.rail_count >= 1 && candidates.rail_count <= candidates.route_count);
    }
}

static void test_filters(void)
{
    struct tcp_interfaces interfaces = interfaces_of("0=10.1.2.3/24 0=fd00:1::3/64");
    const struct tcp_address *v4 = &interfaces.addresses[0], *v6 = &interfaces.addresses[1];
    static const char *const matching[] = {"eth0",     "ETH0",        " ib0 ,\teth0\r", "eth*",
                                           "10.1.2.3", "10.0.0.0/15", "0.0.0.0/0"};
    static const char *const others[] = {"", "eth", "eth01", "10.1.2.4", "10.0.0.0/16", "::/0"};
    static const char *const bad[] = {"10.1.2", "10.0.0.0/33", "10.0.0.0/", "eth0/24", "::/-1"};
    char reason[WEFT_REASON_SIZE];
    for (size_t i = 0; i < sizeof matching / sizeof *matching; i++) {
        CHECK(tcp_filter_check("tcp_include", matching[i], reason));
        CHECK(tcp_filter_matches(matching[i], "eth0", v4));
    }
    for (size_t i = 0; i < sizeof others / sizeof *others; i++)
        CHECK(!tcp_filter_matches(others[i], "eth0", v4));
    for (size_t i = 0; i < sizeof bad / sizeof *bad; i++) {
        CHECK(!tcp_filter_check("tcp_include", bad[i], reason));
        CHECK_CONTAINS(reason, bad[i]);
    }
    CHECK(tcp_filter_matches("fd00:1::/32", "eth0", v6));
    CHECK(!tcp_filter_matches("fd00:2::/32,0.0.0.0/0", "eth0", v6));
}

int main(void)
{
    test_plans();
    test_both_sides_agree();
    test_damaged_addresses();
    test_filters();
    return 0;
}
