/* A handshake holds between two sides that have everything alike, and no other message passes. */
#include "base/handshake.h"
#include "check.h"

static const struct handshake_protocol protocol = {"test", 1, .signs_hello = true};
static struct secret secret;
static uint8_t terms[HANDSHAKE_TERMS_LIMIT + 1];

static bool prove(const struct weft_name *other, const void *text, size_t size,
                  uint8_t mac[MAC_SIZE])
{
    memcpy(mac, mac_compute(&secret, text, size).bytes, MAC_SIZE);
    return other != NULL;
}

static void fill(void *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++)
        ((uint8_t *)bytes)[i] = (uint8_t)random_next();
}

static void flip(void *bytes, size_t size)
{
    ((uint8_t *)bytes)[random_below((int64_t)size)] ^= (uint8_t)(1 << random_below(8));
}

static bool passes(struct handshake receiver, const struct handshake_context *context,
                   enum handshake_step step, const struct handshake_message *message)
{
    return handshake_accept(&receiver, context, step, message);
}

static void check_other_contexts(const struct handshake *receiver,
                                 const struct handshake_context *context, enum handshake_step step,
                                 const struct handshake_message *message)
{
    struct handshake_protocol purpose = protocol, version = protocol;
    struct secret other_secret = secret;
    uint8_t other_terms[sizeof terms];
    memcpy(other_terms, terms, sizeof terms);
    flip(purpose.purpose, sizeof purpose.purpose);
    flip(&version.version, sizeof version.version);
    flip(&other_secret, sizeof other_secret);
    flip(other_terms, context->terms_size);
    struct handshake_context others[] = {*context, *context, *context, *context, *context};
    others[0].protocol = &purpose;
    others[1].protocol = &version;
    others[2].secret = &other_secret;
    others[3].terms = other_terms;
    others[4].terms_size--;
    struct mac single;
    CHECK(handshake_sign(context, &single) && handshake_verify(context, &single));
    for (size_t i = 0; i < COUNT_OF(others); i++)
        CHECK(!passes(*receiver, &others[i], step, message) &&
              !handshake_verify(&others[i], &single));
}

static void check_step(const struct handshake *sender, struct handshake *receiver,
                       const struct handshake_context *context, enum handshake_step step)
{
    struct handshake_message message, damaged;
    CHECK(handshake_compose(sender, context, step, &message));
    damaged = message;
    flip(&damaged, sizeof damaged);
    CHECK(!passes(*receiver, context, step, &damaged));
    for (enum handshake_step other = HANDSHAKE_HELLO; other <= HANDSHAKE_RESPONSE; other++)
        CHECK_EQUAL(passes(*receiver, context, other, &message), other == step);
    CHECK(!handshake_verify(context, &message.mac));
    check_other_contexts(receiver, context, step, &message);

    struct handshake later = *receiver; /* only a hello can be replayed or reflected */
    flip(&later.own, sizeof later.own);
    CHECK_EQUAL(passes(later, context, step, &message), step == HANDSHAKE_HELLO);
    CHECK_EQUAL(passes(*sender, context, step, &message), step == HANDSHAKE_HELLO);

    struct handshake_context by_host = *context;
    by_host.secret = NULL;
    by_host.prove = prove;
    CHECK(!passes(*receiver, &by_host, step, &message));
    by_host.other = (const struct weft_name *)terms;
    CHECK(handshake_accept(receiver, &by_host, step, &message));
}

static void check_unsigned_hello(void)
{
    static const struct handshake_protocol plain = {"test", 1, .signs_hello = false};
    struct handshake_context keyless = {.protocol = &plain, .prove = prove};
    struct handshake initiator, responder;
    struct handshake_message message;
    CHECK(handshake_begin(&initiator) == 0 && handshake_begin(&responder) == 0);
    CHECK(memcmp(&initiator.own, &responder.own, NONCE_SIZE) != 0);
    CHECK(handshake_compose(&initiator, &keyless, HANDSHAKE_HELLO, &message));
    CHECK(handshake_accept(&responder, &keyless, HANDSHAKE_HELLO, &message));
    CHECK(!handshake_accept(&responder, &keyless, HANDSHAKE_RESPONSE, &message));
    CHECK(!handshake_compose(&responder, &keyless, HANDSHAKE_CHALLENGE, &message));
}

int main(void)
{
    random_seed(0);
    struct handshake_context context = {.protocol = &protocol, .terms = terms, .secret = &secret};
    for (int round = 0; round < 2000; round++) {
        struct handshake initiator = {0}, responder = {0};
        fill(&secret, sizeof secret);
        fill(terms, sizeof terms);
        fill(&initiator.own, NONCE_SIZE);
        fill(&responder.own, NONCE_SIZE);
        context.terms_size = 1 + (size_t)round % HANDSHAKE_TERMS_LIMIT;
        check_step(&initiator, &responder, &context, HANDSHAKE_HELLO);
        check_step(&responder, &initiator, &context, HANDSHAKE_CHALLENGE);
        check_step(&initiator, &responder, &context, HANDSHAKE_RESPONSE);
    }
    context.terms_size = sizeof terms;
    CHECK(!handshake_sign(&context, &(struct mac){{0}}));
    check_unsigned_hello();
    return 0;
}
