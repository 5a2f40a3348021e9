/* The challenge-response handshake, in which two processes prove that they share a secret.
 *
 *     initiator                       responder
 *     HELLO (nonce)            -->
 *                              <--    CHALLENGE (nonce, MAC)
 *     RESPONSE (nonce, MAC)    -->
 *
 * A MAC covers the protocol's purpose and version, the step, both nonces and the terms. So
 * it is of no use in another protocol, step or connection. The caller moves the messages; apart
 * from drawing the nonce, these functions only compute. */
#pragma once

#include "base/mac.h"

struct weft_name;

enum { NONCE_SIZE = 16, HANDSHAKE_TERMS_LIMIT = 128 };

struct handshake_protocol {
    char purpose[8]; /* unlike any other protocol's */
    uint32_t version;
    bool signs_hello; /* lets the responder tell at once who speaks, though not a replay */
};

/* What both sides must have alike for a MAC to match. */
struct handshake_context {
    const struct handshake_protocol *protocol;
    const void *terms; /* associated data that the MACs also cover, without padding */
    size_t terms_size;
    /* Either the secret, or a transport's host->prove and the process that it is shared with. */
    const struct secret *secret;
    bool (*prove)(const struct weft_name *other, const void *text, size_t size,
                  uint8_t mac[MAC_SIZE]);
    const struct weft_name *other;
};

struct nonce {
    uint8_t bytes[NONCE_SIZE];
};

/* One side's state. */
struct handshake {
    struct nonce own, other;
};

enum handshake_step { HANDSHAKE_HELLO, HANDSHAKE_CHALLENGE, HANDSHAKE_RESPONSE };

struct handshake_message {
    struct nonce nonce; /* the sender's */
    struct mac mac;
};

/* Draws this side's nonce. */
int handshake_begin(struct handshake *handshake);

/* False if there is no shared secret, or the terms are over the limit. */
bool handshake_compose(const struct handshake *handshake, const struct handshake_context *context,
                       enum handshake_step step, struct handshake_message *message);

/* Whether the message is the other side's for this step. If so, its nonce is kept. */
bool handshake_accept(struct handshake *handshake, const struct handshake_context *context,
                      enum handshake_step step, const struct handshake_message *message);

/* A MAC of the terms alone, for one message over a Unix socket whose user the kernel vouches for.
 * There is no nonce, so the terms must name the receiver and make a replay harmless. */
bool handshake_sign(const struct handshake_context *context, struct mac *mac);
bool handshake_verify(const struct handshake_context *context, const struct mac *mac);
