/* IP addresses, and the lists of interfaces and subnets that users choose among them with. */
#pragma once

#include "transport/transport.h"

#include <netinet/in.h>

enum { TCP_ADDRESS_TEXT_SIZE = INET6_ADDRSTRLEN };

/* Also its form on the wire. An IPv4 address is held as ::ffff:a.b.c.d. */
struct tcp_address {
    uint8_t bytes[16];
    uint8_t prefix;    /* leading bits of the 128 that name its subnet */
    uint8_t interface; /* tells the interfaces of its host apart */
};

union tcp_socket_address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

extern const struct tcp_address tcp_loopback;

/* The socket address must be of IPv4 or IPv6. The result is a subnet of one. */
struct tcp_address tcp_address_from(const struct sockaddr *socket_address);
socklen_t tcp_address_to(const struct tcp_address *address, uint16_t port,
                         union tcp_socket_address *socket_address);

/* The address of this end of a connection, or of the other; all zeros if it is broken. */
struct tcp_address tcp_address_of_end(int descriptor, bool local);

bool tcp_address_is_v4(const struct tcp_address *address);
bool tcp_address_equal(const struct tcp_address *a, const struct tcp_address *b);
bool tcp_subnet_contains(const struct tcp_address *subnet, const struct tcp_address *address);

/* Returns `text`. */
const char *tcp_address_text(const struct tcp_address *address, char text[TCP_ADDRESS_TEXT_SIZE]);

/* A filter lists interface names (with * and ?), addresses and subnets. */
bool tcp_filter_check(const char *parameter, const char *filter, char reason[WEFT_REASON_SIZE]);
bool tcp_filter_is_empty(const char *filter);
bool tcp_filter_matches(const char *filter, const char *interface,
                        const struct tcp_address *address);
