#include "base/handshake.h"

#include <string.h>

enum { SINGLE_MESSAGE = HANDSHAKE_RESPONSE + 1 };

/* The input of a MAC, up to the end of the terms. */
struct handshake_transcript {
    char purpose[8];
    uint32_t version, step;
    struct nonce sender, receiver;
    uint8_t terms[HANDSHAKE_TERMS_LIMIT];
};

static const struct nonce no_nonce;

static bool compute_mac(const struct handshake_context *context, uint32_t step,
                        const struct nonce *sender, const struct nonce *receiver, struct mac *mac)
{
    if (context->terms_size > HANDSHAKE_TERMS_LIMIT)
        return false;
    struct handshake_transcript text = {.version = context->protocol->version,
                                        .step = step,
                                        .sender = *sender,
                                        .receiver = step == HANDSHAKE_HELLO ? no_nonce : *receiver};
    memcpy(text.purpose, context->protocol->purpose, sizeof text.purpose);
    if (context->terms_size > 0)
        memcpy(text.terms, context->terms, context->terms_size);
    size_t size = offsetof(struct handshake_transcript, terms) + context->terms_size;
    if (!context->secret)
        return context->prove(context->other, &text, size, mac->bytes);
    *mac = mac_compute(context->secret, &text, size);
    return true;
}

static bool is_signed(const struct handshake_context *context, enum handshake_step step)
{
    return step != HANDSHAKE_HELLO || context->protocol->signs_hello;
}

int handshake_begin(struct handshake *handshake)
{
    handshake->other = no_nonce;
    return random_fill(&handshake->own, sizeof handshake->own);
}

bool handshake_compose(const struct handshake *handshake, const struct handshake_context *context,
                       enum handshake_step step, struct handshake_message *message)
{
    *message = (struct handshake_message){.nonce = handshake->own};
    return !is_signed(context, step) ||
           compute_mac(context, step, &handshake->own, &handshake->other, &message->mac);
}

bool handshake_accept(struct handshake *handshake, const struct handshake_context *context,
                      enum handshake_step step, const struct handshake_message *message)
{
    struct mac expected;
    if (step == HANDSHAKE_RESPONSE && memcmp(&message->nonce, &handshake->other, NONCE_SIZE) != 0)
        return false;
    if (is_signed(context, step) &&
        !(compute_mac(context, step, &message->nonce, &handshake->own, &expected) &&
          mac_equal(&expected, &message->mac)))
        return false;
    handshake->other = message->nonce;
    return true;
}

bool handshake_sign(const struct handshake_context *context, struct mac *mac)
{
    return compute_mac(context, SINGLE_MESSAGE, &no_nonce, &no_nonce, mac);
}

bool handshake_verify(const struct handshake_context *context, const struct mac *mac)
{
    struct mac expected;
    return handshake_sign(context, &expected) && mac_equal(&expected, mac);
}
