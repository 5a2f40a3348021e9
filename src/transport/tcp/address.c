#include "transport/tcp/address.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { ALL_BITS = 128, V4_BITS = 32, V4_START = 12, WORD_SIZE = 64 };

static const char separators[] = ", \t\r\n";

const struct tcp_address tcp_loopback = {.bytes = {[10] = 0xff, 0xff, 127, 0, 0, 1},
                                         .prefix = ALL_BITS};

struct tcp_address tcp_address_from(const struct sockaddr *socket_address)
{
    struct tcp_address address = tcp_loopback;
    if (socket_address->sa_family == AF_INET)
        memcpy(address.bytes + V4_START, &((const struct sockaddr_in *)socket_address)->sin_addr,
               sizeof(struct in_addr));
    else
        memcpy(address.bytes, &((const struct sockaddr_in6 *)socket_address)->sin6_addr,
               sizeof address.bytes);
    return address;
}

socklen_t tcp_address_to(const struct tcp_address *address, uint16_t port,
                         union tcp_socket_address *socket_address)
{
    if (tcp_address_is_v4(address)) {
        socket_address->v4 = (struct sockaddr_in){.sin_family = AF_INET, .sin_port = htons(port)};
        memcpy(&socket_address->v4.sin_addr, address->bytes + V4_START, sizeof(struct in_addr));
        return sizeof socket_address->v4;
    }
    socket_address->v6 = (struct sockaddr_in6){.sin6_family = AF_INET6, .sin6_port = htons(port)};
    memcpy(&socket_address->v6.sin6_addr, address->bytes, sizeof address->bytes);
    return sizeof socket_address->v6;
}

struct tcp_address tcp_address_of_end(int descriptor, bool local)
{
    union tcp_socket_address end = {.v6 = {.sin6_family = AF_INET6}};
    socklen_t size = sizeof end;
    if (local)
        getsockname(descriptor, &end.any, &size);
    else
        getpeername(descriptor, &end.any, &size);
    return tcp_address_from(&end.any);
}

bool tcp_address_is_v4(const struct tcp_address *address)
{
    return memcmp(address->bytes, tcp_loopback.bytes, V4_START) == 0;
}

bool tcp_address_equal(const struct tcp_address *a, const struct tcp_address *b)
{
    return memcmp(a->bytes, b->bytes, sizeof a->bytes) == 0;
}

bool tcp_subnet_contains(const struct tcp_address *subnet, const struct tcp_address *address)
{
    unsigned whole = subnet->prefix / 8, rest = subnet->prefix % 8;
    return tcp_address_is_v4(subnet) == tcp_address_is_v4(address) &&
           memcmp(subnet->bytes, address->bytes, whole) == 0 &&
           (rest == 0 || (subnet->bytes[whole] ^ address->bytes[whole]) >> (8 - rest) == 0);
}

const char *tcp_address_text(const struct tcp_address *address, char text[TCP_ADDRESS_TEXT_SIZE])
{
    bool v4 = tcp_address_is_v4(address);
    return inet_ntop(v4 ? AF_INET : AF_INET6, address->bytes + (v4 ? V4_START : 0), text,
                     TCP_ADDRESS_TEXT_SIZE);
}

/* Copies the next word, and steps over it. One that is too long to mean anything is cut. */
static bool take_word(const char **list, char word[WORD_SIZE])
{
    *list += strspn(*list, separators);
    size_t length = strcspn(*list, separators);
    snprintf(word, WORD_SIZE, "%.*s", (int)length, *list);
    *list += length;
    return length > 0;
}

static bool parse_subnet(const char *word, struct tcp_address *subnet)
{
    char text[WORD_SIZE];
    const char *slash = strchrnul(word, '/');
    snprintf(text, sizeof text, "%.*s", (int)(slash - word), word);
    *subnet = tcp_loopback;
    bool v4 = inet_pton(AF_INET, text, subnet->bytes + V4_START) == 1;
    if (!v4 && inet_pton(AF_INET6, text, subnet->bytes) != 1)
        return false;
    if (!*slash)
        return true;
    char *end;
    unsigned long bits = strtoul(slash + 1, &end, 10), most = v4 ? V4_BITS : ALL_BITS;
    subnet->prefix = (uint8_t)(ALL_BITS - most + bits);
    return isdigit((unsigned char)slash[1]) && !*end && bits <= most;
}

bool tcp_filter_check(const char *parameter, const char *filter, char reason[WEFT_REASON_SIZE])
{
    struct tcp_address subnet;
    for (char word[WORD_SIZE]; take_word(&filter, word);) {
        bool numeric = strchr(word, '/') || word[strspn(word, "0123456789.")] == '\0';
        if (numeric && !parse_subnet(word, &subnet)) {
            snprintf(reason, WEFT_REASON_SIZE,
                     "%s has \"%s\", which is neither an interface such as eth0 nor a subnet such "
                     "as 10.1.0.0/16",
                     parameter, word);
            return false;
        }
    }
    return true;
}

bool tcp_filter_is_empty(const char *filter)
{
    return filter[strspn(filter, separators)] == '\0';
}

bool tcp_filter_matches(const char *filter, const char *interface,
                        const struct tcp_address *address)
{
    struct tcp_address subnet;
    for (char word[WORD_SIZE]; take_word(&filter, word);)
        if (parse_subnet(word, &subnet) ? tcp_subnet_contains(&subnet, address)
                                        : fnmatch(word, interface, FNM_CASEFOLD) == 0)
            return true;
    return false;
}
