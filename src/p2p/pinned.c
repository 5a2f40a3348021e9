#include "p2p/pinned.h"

#include "transport/registry.h"

static struct card {
    struct registrar registrar;
    const struct weft_transport *transport;
    uint32_t rail;
} cards[TRANSPORT_LIMIT * WEFT_RAIL_LIMIT];

static void *card_register(struct registrar *registrar, void *start, size_t size, bool writable)
{
    const struct card *card = CONTAINER_OF(registrar, struct card, registrar);
    return card->transport->reg(card->rail, start, size, writable);
}

static void card_deregister(struct registrar *registrar, void *region)
{
    CONTAINER_OF(registrar, struct card, registrar)->transport->dereg(region);
}

struct registration *pinned_acquire(const struct weft_endpoint *rail, const void *start,
                                    size_t size, bool writable)
{
    for (struct card *card = cards; card < cards + COUNT_OF(cards); card++) {
        if (!card->transport)
            *card = (struct card){{card_register, card_deregister}, rail->transport, rail->rail};
        if (card->transport == rail->transport && card->rail == rail->rail)
            return registration_acquire(&card->registrar, start, size, writable);
    }
    return NULL;
}

void pinned_access_abandon(struct pinned_access *access)
{
    if (access->registration)
        registration_release(access->registration);
    access->registration = NULL;
}

static void access_ended(struct weft_completion *completion, bool succeeded)
{
    struct pinned_access *access = CONTAINER_OF(completion, struct pinned_access, completion);
    pinned_access_abandon(access);
    access->ended(access, succeeded);
}

bool pinned_access_start(struct pinned_access *access)
{
    struct weft_endpoint *rail = access->rail;
    if (!access->registration && access->size <= rail->remote_limit)
        access->registration = pinned_acquire(rail, access->local, access->size, !access->put);
    enum weft_result result = WEFT_FAILED;
    if (access->registration) {
        struct weft_access wanted = {access->local, access->registration->region, access->remote,
                                     access->key, access->size};
        access->completion.complete = access_ended;
        result = (access->put ? rail->transport->put : rail->transport->get)(rail, &wanted,
                                                                             &access->completion);
    }
    if (result == WEFT_DONE || result == WEFT_FAILED)
        access_ended(&access->completion, result == WEFT_DONE);
    return result != WEFT_AGAIN;
}
