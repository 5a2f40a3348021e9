/* Another way to an agent whose connection has fallen silent or been reset, as when one network of
 * several fails.
 *
 * Each agent tells the one above its addresses. That one logs in at all of them, and runs a relay
 * to the agent's Unix socket. The link then moves to the first relay that answers. So ssh still
 * authenticates and encrypts, and no agent listens on the network. */
#pragma once

#include "launcher/tree/link.h"

#include <netinet/in.h>
#include <sys/types.h>

enum { DETOUR_ADDRESS_LIMIT = 8 };

/* The body of MESSAGE_ADDRESSES. */
struct detour_addresses {
    uint64_t number;                                    /* names the agent's socket */
    char texts[DETOUR_ADDRESS_LIMIT][INET6_ADDRSTRLEN]; /* empty if unused */
};

/* What the agent hears first from a relay. One signed message does in place of a handshake: ssh and
 * the kernel vouch for the user, and the turn rules out a replay. */
struct detour_request {
    uint64_t turn; /* rises, so that a request that was held up cannot undo a later one */
    struct link_position position;
    struct mac proof;
};

struct mac detour_proof(const struct detour_request *request, uint64_t number);

struct detour_attempt {
    struct detour *detour;
    pid_t shell; /* 0 unless it runs */
    struct event_watch watch;
    struct buffer heard;
};

/* In the agent above. Set the first two. */
struct detour {
    const char *host;
    struct link *link;

    bool is_possible;
    struct detour_addresses addresses;
    struct detour_attempt attempts[DETOUR_ADDRESS_LIMIT + 1]; /* the last is by name */
    uint64_t turns;
    pid_t shell;           /* of the detour that the link uses, or 0 */
    struct buffer retired; /* the ways that the link has left, of which the agent may not know */
};

/* Takes MESSAGE_ADDRESSES. False if it is malformed. */
bool detour_learn(struct detour *detour, const struct message *message);

/* Starts the attempts that are not under way. */
void detour_seek(struct detour *detour);

/* Whether an attempt is under way. */
bool detour_is_sought(const struct detour *detour);

/* The agent has been heard, or is given up: ends all but the way that the link uses. */
void detour_settle(struct detour *detour);

/* A child has ended. True if it carried the link. */
bool detour_reaped(struct detour *detour, pid_t process);
