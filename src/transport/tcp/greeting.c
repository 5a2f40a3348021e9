#include "transport/tcp/greeting.h"

#include "base/proof.h"
#include "transport/tcp/tcp.h"

#include <errno.h>
#include <string.h>

static const char magic[4] = {'W', 'e', 'f', 't'};

enum tcp_hearing tcp_greeting_judge(const struct tcp_greeting *greeting, size_t size)
{
    if (memcmp(greeting->magic, magic, MIN(size, sizeof magic)) != 0)
        return TCP_HEARD_RUBBISH;
    if (size >= offsetof(struct tcp_greeting, step) && greeting->version != TCP_PROTOCOL_VERSION)
        return TCP_HEARD_OTHER_VERSION;
    if (size < sizeof *greeting)
        return TCP_HEARD_PART;
    return greeting->step < TCP_STEPS ? TCP_HEARD_GREETING : TCP_HEARD_RUBBISH;
}

enum tcp_hearing tcp_handshake_hear(struct tcp_handshake *handshake, int descriptor)
{
    ssize_t size = recv(descriptor, (char *)&handshake->heard + handshake->heard_size,
                        sizeof handshake->heard - handshake->heard_size, 0);
    if (size <= 0)
        return size < 0 && errno == EAGAIN ? TCP_HEARD_PART : TCP_HEARD_END;
    handshake->heard_size += (size_t)size;
    enum tcp_hearing hearing = tcp_greeting_judge(&handshake->heard, handshake->heard_size);
    if (hearing != TCP_HEARD_PART)
        handshake->heard_size = 0;
    return hearing;
}

/* The step is part of the proved text, so neither side's proof can serve as the other's. */
static bool compose(const struct tcp_handshake *handshake, enum tcp_step step,
                    const struct weft_name *other, struct tcp_greeting *greeting)
{
    *greeting = handshake->terms;
    memcpy(greeting->magic, magic, sizeof magic);
    greeting->version = TCP_PROTOCOL_VERSION;
    greeting->step = step;
    return !other ||
           tcp.host->prove(other, greeting, offsetof(struct tcp_greeting, proof), greeting->proof);
}

bool tcp_handshake_say(struct tcp_handshake *handshake, int descriptor, enum tcp_step step,
                       const struct weft_name *other)
{
    struct tcp_greeting greeting;
    /* A new socket has room for a greeting, so a short write means a broken one. */
    return compose(handshake, step, other, &greeting) &&
           tcp_socket_send_whole(descriptor, &greeting, sizeof greeting);
}

bool tcp_handshake_verify(const struct tcp_handshake *handshake, enum tcp_step step,
                          const struct weft_name *other)
{
    struct tcp_greeting expected;
    if (handshake->heard.step != step || !compose(handshake, step, other, &expected))
        return false;
    struct proof ours, theirs;
    memcpy(ours.bytes, expected.proof, sizeof ours.bytes);
    memcpy(theirs.bytes, handshake->heard.proof, sizeof theirs.bytes);
    return proof_equal(&ours, &theirs);
}

bool tcp_knows(const struct weft_name *other)
{
    uint8_t proof[WEFT_PROOF_SIZE];
    return tcp.host->prove(other, magic, sizeof magic, proof);
}
