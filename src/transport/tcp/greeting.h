/* The greetings that carry base/handshake.h over a TCP connection. The caller is the initiator.
 *
 * The callee ends it with WELCOME, and may answer with a refusal at any step. It has the last word,
 * so it is free to hang up on a slow caller until then: no frame has been sent. */
#pragma once

#include "base/handshake.h"
#include "transport/transport.h"

enum { TCP_PROTOCOL_VERSION = 4 };

enum tcp_step {
    TCP_HELLO = HANDSHAKE_HELLO,
    TCP_CHALLENGE = HANDSHAKE_CHALLENGE,
    TCP_RESPONSE = HANDSHAKE_RESPONSE,
    TCP_WELCOME,
    TCP_SPARE,         /* the two are joined on this rail already */
    TCP_NOT_KNOWN,     /* the callee shares no secret with the caller, or not yet */
    TCP_WRONG_PROCESS, /* the callee is not whom the caller wants */
    TCP_WRONG_VERSION,
    TCP_STEPS
};

struct tcp_terms {
    struct weft_name caller, callee;
    uint8_t address[16]; /* that was called, so that whoever answers at another cannot relay */
};

/* Every step is one of these. All versions begin with the magic and the version. */
struct tcp_greeting {
    char magic[4];
    uint16_t version, step;
    struct tcp_terms terms;
    struct handshake_message message; /* zeros in WELCOME and refusals */
};

struct tcp_handshake {
    struct handshake nonces;
    struct tcp_terms terms; /* as this side understands them */
    struct tcp_greeting heard;
    size_t heard_size;
};

enum tcp_hearing {
    TCP_HEARD_PART,
    TCP_HEARD_GREETING,
    TCP_HEARD_OTHER_VERSION,
    TCP_HEARD_RUBBISH,
    TCP_HEARD_END
};

/* Judges the first `size` bytes of a greeting. */
enum tcp_hearing tcp_greeting_judge(const struct tcp_greeting *greeting, size_t size);

/* Reads no further than the end of one greeting, which is then in `heard`. */
enum tcp_hearing tcp_handshake_hear(struct tcp_handshake *handshake, int descriptor);

/* Sends the terms as this step. `other` is whom a proof is for, in the steps that have one. */
bool tcp_handshake_say(struct tcp_handshake *handshake, int descriptor, enum tcp_step step,
                       const struct weft_name *other);

/* Whether what was heard is this step, and unless that is HELLO, proved by `other` on our terms. */
bool tcp_handshake_accept(struct tcp_handshake *handshake, enum tcp_step step,
                          const struct weft_name *other);

/* Whether this process shares a secret with the other. */
bool tcp_knows(const struct weft_name *other);
