/* Reconnects to a child agent whose connection has fallen silent or been reset, as when one network
 * of several fails.
 *
 * Each agent tells its parent its addresses. The parent logs in at all of them, and runs a relay to
 * the agent's Unix socket. The channel then moves to the first relay that answers. So ssh still
 * authenticates and encrypts, and no agent listens on the network. */
#pragma once

#include "launcher/common/channel.h"

#include <netinet/in.h>
#include <sys/types.h>

enum { RECONNECT_ADDRESS_LIMIT = 8 };

/* The body of LAUNCHER_MSG_HOST_ADDRESSES. */
struct reconnect_addresses {
    uint64_t number;                                       /* names the agent's socket */
    char texts[RECONNECT_ADDRESS_LIMIT][INET6_ADDRSTRLEN]; /* empty if unused */
};

/* The first bytes from a relay. One signed message replaces a handshake: ssh and the kernel
 * authenticate the user, and the sequence number rules out a replay. */
struct reconnect_request {
    uint64_t sequence; /* rises, so that a request that was held up cannot undo a later one */
    struct channel_position position;
    struct mac mac;
};

struct mac reconnect_sign(const struct reconnect_request *request, uint64_t number);

struct reconnect_attempt {
    struct reconnect *reconnect;
    pid_t shell; /* 0 unless it runs */
    struct event_watch watch;
    struct byte_queue output;
};

/* The parent's state for one child. Set the first two members. */
struct reconnect {
    const char *host;
    struct launcher_channel *channel;

    bool is_possible;
    struct reconnect_addresses addresses;
    struct reconnect_attempt attempts[RECONNECT_ADDRESS_LIMIT + 1]; /* the last is by name */
    uint64_t sequence;
    pid_t shell;               /* of the relay that the channel uses, or 0 */
    struct byte_queue retired; /* old connections, which the child may still be using */
};

/* Takes LAUNCHER_MSG_HOST_ADDRESSES. False if it is malformed. */
bool reconnect_set_addresses(struct reconnect *reconnect, const struct launcher_message *message);

/* Starts the attempts that are not under way. */
void reconnect_start(struct reconnect *reconnect);

/* Whether an attempt is under way. */
bool reconnect_in_progress(const struct reconnect *reconnect);

/* The child has answered, or is given up: ends all connections but the one in use. */
void reconnect_finish(struct reconnect *reconnect);

/* A child has ended. True if it carried the channel. */
bool reconnect_reaped(struct reconnect *reconnect, pid_t process);
