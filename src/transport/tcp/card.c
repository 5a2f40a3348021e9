#include "transport/tcp/card.h"

#include "base/parameter.h"

#include <ifaddrs.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static bool is_live(const struct ifaddrs *entry)
{
    const union tcp_socket_address *address = (const void *)entry->ifa_addr;
    if (!address || !entry->ifa_netmask || !(entry->ifa_flags & IFF_UP) ||
        !(entry->ifa_flags & IFF_RUNNING))
        return false;
    /* A link-local address of IPv6 does not tell a peer which interface to use. */
    return address->any.sa_family == AF_INET ||
           (address->any.sa_family == AF_INET6 && !IN6_IS_ADDR_LINKLOCAL(&address->v6.sin6_addr));
}

static struct tcp_address address_of(const struct ifaddrs *entry)
{
    struct tcp_address address = tcp_address_from(entry->ifa_addr);
    struct tcp_address mask = tcp_address_from(entry->ifa_netmask);
    size_t mask_size = tcp_address_is_v4(&address) ? sizeof(struct in_addr) : sizeof mask.bytes;
    for (size_t i = sizeof mask.bytes - mask_size; i < sizeof mask.bytes; i++)
        address.prefix -= 8 - __builtin_popcount(mask.bytes[i]);
    return address;
}

/* An alias such as eth0:1 belongs to its interface. */
static void add_address(struct tcp_interfaces *card, struct tcp_interface_names *names,
                        const char *label, struct tcp_address address)
{
    if (card->count == TCP_ADDRESS_LIMIT)
        return;
    char *name = names->of[card->count];
    snprintf(name, IF_NAMESIZE, "%.*s", (int)strcspn(label, ":"), label);
    address.interface = card->count;
    for (int i = 0; i < card->count; i++) {
        if (strcmp(names->of[i], name) != 0)
            continue;
        if (tcp_address_is_v4(&card->addresses[i]) == tcp_address_is_v4(&address))
            return;
        address.interface = card->addresses[i].interface;
    }
    card->addresses[card->count++] = address;
}

static void refuse_include(const struct tcp_interfaces *card, const struct ifaddrs *entries,
                           char reason[WEFT_REASON_SIZE])
{
    int used =
        snprintf(reason, WEFT_REASON_SIZE, "tcp_include (%.60s) matches nothing on %s, which has",
                 parameters.tcp_include, card->host);
    for (const struct ifaddrs *entry = entries; entry; entry = entry->ifa_next) {
        if (!is_live(entry) || used >= WEFT_REASON_SIZE)
            continue;
        char text[TCP_ADDRESS_TEXT_SIZE];
        struct tcp_address address = address_of(entry);
        used += snprintf(reason + used, (size_t)(WEFT_REASON_SIZE - used), " %s (%s)",
                         entry->ifa_name, tcp_address_text(&address, text));
    }
}

bool tcp_interfaces_discover(struct tcp_interfaces *card, struct tcp_interface_names *names,
                             char reason[WEFT_REASON_SIZE])
{
    struct ifaddrs *entries;
    if (!tcp_filter_check("tcp_include", parameters.tcp_include, reason) ||
        !tcp_filter_check("tcp_exclude", parameters.tcp_exclude, reason))
        return false;
    if (gethostname(card->host, sizeof card->host) != 0 || getifaddrs(&entries) != 0) {
        snprintf(reason, WEFT_REASON_SIZE, "cannot list the network interfaces (%m)");
        return false;
    }
    bool all = tcp_filter_is_empty(parameters.tcp_include), found = all;
    card->count = 0;
    for (const struct ifaddrs *entry = entries; entry; entry = entry->ifa_next) {
        if (!is_live(entry))
            continue;
        struct tcp_address address = address_of(entry);
        if (!all && !tcp_filter_matches(parameters.tcp_include, entry->ifa_name, &address))
            continue;
        found = true;
        if (!(entry->ifa_flags & IFF_LOOPBACK) &&
            !tcp_filter_matches(parameters.tcp_exclude, entry->ifa_name, &address))
            add_address(card, names, entry->ifa_name, address);
    }
    if (!found)
        refuse_include(card, entries, reason);
    freeifaddrs(entries);
    return found;
}

size_t tcp_card_size(const struct tcp_interfaces *card)
{
    return offsetof(struct tcp_interfaces, addresses) + card->count * sizeof *card->addresses;
}

bool tcp_card_parse(const void *bytes, size_t size, struct tcp_interfaces *card)
{
    if (size < offsetof(struct tcp_interfaces, addresses) || size > sizeof *card)
        return false;
    memcpy(card, bytes, size);
    if (size != tcp_card_size(card) || !memchr(card->host, '\0', sizeof card->host))
        return false;
    for (int i = 0; i < card->count; i++)
        if (card->addresses[i].prefix > 8 * sizeof card->addresses[i].bytes ||
            card->addresses[i].interface >= TCP_ADDRESS_LIMIT)
            return false;
    return true;
}

const struct tcp_address *tcp_card_find(const struct tcp_interfaces *card,
                                        const struct tcp_address *address)
{
    for (int i = 0; i < card->count; i++)
        if (tcp_address_equal(&card->addresses[i], address))
            return &card->addresses[i];
    return NULL;
}

int tcp_card_interface(const struct tcp_interfaces *card, const struct tcp_address *address)
{
    const struct tcp_address *entry = tcp_card_find(card, address);
    return entry ? entry->interface : TCP_NO_INTERFACE;
}

/* An address that both hosts have, as docker0's often is, cannot lead from one to the other. */
static bool is_shared(const struct tcp_address *address, const struct tcp_interfaces *other)
{
    return tcp_card_interface(other, address) != TCP_NO_INTERFACE;
}

static uint32_t bit_of(const struct tcp_address *address)
{
    return UINT32_C(1) << address->interface;
}

static int count_distinct_interfaces(const struct tcp_interfaces *card,
                                     const struct tcp_interfaces *other)
{
    uint32_t interfaces = 0;
    for (int i = 0; i < card->count; i++)
        if (!is_shared(&card->addresses[i], other))
            interfaces |= bit_of(&card->addresses[i]);
    return __builtin_popcount(interfaces);
}

/* Our address on the narrowest subnet of `remote`, which is the one that the kernel routes by, on
 * an interface that is not among `taken`. */
static const struct tcp_address *find_neighbour(const struct tcp_interfaces *own,
                                                const struct tcp_interfaces *peer,
                                                const struct tcp_address *remote, uint32_t taken)
{
    const struct tcp_address *best = NULL;
    for (const struct tcp_address *local = own->addresses; local < own->addresses + own->count;
         local++)
        if (!(taken & bit_of(local)) && !is_shared(local, peer) &&
            tcp_subnet_contains(local, remote) && (!best || local->prefix > best->prefix))
            best = local;
    return best;
}

void tcp_plan_routes(const struct tcp_interfaces *own, const struct tcp_interfaces *peer,
                     struct tcp_plan *plan)
{
    int rails = MIN(count_distinct_interfaces(own, peer), count_distinct_interfaces(peer, own));
    plan->rail_count = MAX(1, MIN(rails, WEFT_RAIL_LIMIT));
    plan->route_count = 0;
    if (rails == 0) {
        /* Either the two share a network stack, or nothing joins them. */
        plan->routes[plan->route_count++] = (struct tcp_route){.remote = tcp_loopback};
        return;
    }
    uint32_t local_taken = 0, remote_taken = 0, planned = 0;
    for (int i = 0; i < peer->count; i++) {
        const struct tcp_address *remote = &peer->addresses[i];
        const struct tcp_address *local = find_neighbour(own, peer, remote, local_taken);
        if (!local || is_shared(remote, own) || (remote_taken & bit_of(remote)))
            continue;
        plan->routes[plan->route_count++] = (struct tcp_route){*remote, local, false};
        local_taken |= bit_of(local);
        remote_taken |= bit_of(remote);
        planned |= UINT32_C(1) << i;
    }
    for (int i = 0; i < peer->count; i++)
        if (!(planned >> i & 1) && !is_shared(&peer->addresses[i], own))
            plan->routes[plan->route_count++] =
                (struct tcp_route){peer->addresses[i], NULL, planned != 0};
}
