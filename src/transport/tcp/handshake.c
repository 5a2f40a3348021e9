#include "transport/tcp/handshake.h"

#include "transport/tcp/tcp.h"

#include <errno.h>
#include <string.h>

static const char magic[4] = {'W', 'e', 'f', 't'};

enum tcp_handshake_read tcp_handshake_classify(const struct tcp_handshake_packet *packet,
                                               size_t size)
{
    if (memcmp(packet->magic, magic, MIN(size, sizeof magic)) != 0)
        return TCP_READ_INVALID;
    if (size >= offsetof(struct tcp_handshake_packet, step) &&
        packet->version != TCP_PROTOCOL_VERSION)
        return TCP_READ_OTHER_VERSION;
    if (size < sizeof *packet)
        return TCP_READ_PARTIAL;
    return packet->step < TCP_STEPS ? TCP_READ_COMPLETE : TCP_READ_INVALID;
}

enum tcp_handshake_read tcp_handshake_receive(struct tcp_handshake *handshake, int descriptor)
{
    ssize_t size = recv(descriptor, (char *)&handshake->received + handshake->received_size,
                        sizeof handshake->received - handshake->received_size, 0);
    if (size <= 0)
        return size < 0 && errno == EAGAIN ? TCP_READ_PARTIAL : TCP_READ_CLOSED;
    handshake->received_size += (size_t)size;
    enum tcp_handshake_read result =
        tcp_handshake_classify(&handshake->received, handshake->received_size);
    if (result != TCP_READ_PARTIAL)
        handshake->received_size = 0;
    return result;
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

bool tcp_handshake_send(struct tcp_handshake *handshake, int descriptor, enum tcp_step step,
                        const struct weft_name *other)
{
    struct handshake_context context = context_of(handshake, other);
    struct tcp_handshake_packet packet = {
        .version = TCP_PROTOCOL_VERSION, .step = step, .terms = handshake->terms};
    memcpy(packet.magic, magic, sizeof magic);
    if (step <= TCP_RESPONSE && !handshake_compose(&handshake->nonces, &context,
                                                   (enum handshake_step)step, &packet.message))
        return false;
    /* A new socket has room for a handshake packet, so a short write means a broken one. */
    return tcp_socket_send_whole(descriptor, &packet, sizeof packet);
}

bool tcp_handshake_accept(struct tcp_handshake *handshake, enum tcp_step step,
                          const struct weft_name *other)
{
    struct handshake_context context = context_of(handshake, other);
    return handshake->received.step == step &&
           handshake_accept(&handshake->nonces, &context, (enum handshake_step)step,
                            &handshake->received.message);
}

bool tcp_shares_secret(const struct weft_name *other)
{
    uint8_t proof[WEFT_PROOF_SIZE];
    return tcp.host->prove(other, magic, sizeof magic, proof);
}
