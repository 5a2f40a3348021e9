#include "transport/tcp/greeting.h"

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

static struct handshake_context context_of(const struct tcp_handshake *handshake,
                                           const struct weft_name *other)
{
    static const struct handshake_protocol protocol = {.purpose = "tcp",
                                                       .version = TCP_PROTOCOL_VERSION};
    return (struct handshake_context){.protocol = &protocol,
                                      .terms = &handshake->terms,
                                      .terms_size = sizeof handshake->terms,
                                      .prove = tcp.host->prove,
                                      .other = other};
}

bool tcp_handshake_say(struct tcp_handshake *handshake, int descriptor, enum tcp_step step,
                       const struct weft_name *other)
{
    struct handshake_context context = context_of(handshake, other);
    struct tcp_greeting greeting = {
        .version = TCP_PROTOCOL_VERSION, .step = step, .terms = handshake->terms};
    memcpy(greeting.magic, magic, sizeof magic);
    if (step <= TCP_RESPONSE && !handshake_compose(&handshake->nonces, &context,
                                                   (enum handshake_step)step, &greeting.message))
        return false;
    /* A new socket has room for a greeting, so a short write means a broken one. */
    return tcp_socket_send_whole(descriptor, &greeting, sizeof greeting);
}

bool tcp_handshake_accept(struct tcp_handshake *handshake, enum tcp_step step,
                          const struct weft_name *other)
{
    struct handshake_context context = context_of(handshake, other);
    return handshake->heard.step == step &&
           handshake_accept(&handshake->nonces, &context, (enum handshake_step)step,
                            &handshake->heard.message);
}

bool tcp_knows(const struct weft_name *other)
{
    uint8_t proof[WEFT_PROOF_SIZE];
    return tcp.host->prove(other, magic, sizeof magic, proof);
}
