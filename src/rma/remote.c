/* Opening a window to a fabric's remote reads and writes. Its memory is registered only when an
 * origin first asks for the key, and until that comes the origin sends frames. */
#include "base/parameter.h"
#include "p2p/rdma_access.h"
#include "rma/protocol.h"

/* Pinning the origin's buffer for one access costs more than copying a short one. */
static bool is_worth_pinning(const struct access *access, const struct weft_endpoint *rail)
{
    bool put = access->source.type;
    return access->size >= parameters.rma_remote_threshold &&
           (access->size >= parameters.rma_bulk_threshold || rail->traits & WEFT_REGISTERS_FREELY ||
            pinned_may_last(rail, put ? access->source.start : access->result.start,
                            (size_t)access->size, put ? PIN_TO_PUT : PIN_TO_GET));
}

static bool suits_fabric(const struct window *window, const struct access *access,
                         const struct weft_endpoint *rail)
{
    const struct datatype *own = access->source.type ? access->source.type : access->result.type;
    return rail->traits & WEFT_NEEDS_REGISTRATION && !access->atomic &&
           window->flavor != WEFT_WIN_FLAVOR_DYNAMIC && access->type->contiguous &&
           own->contiguous && is_worth_pinning(access, rail) &&
           (size_t)access->size <= rail->remote_limit &&
           access->size % access->type->size == 0; /* it may fall back to a message */
}

bool remote_is_possible(struct window *window, const struct access *access, struct weft_peer *peer)
{
    struct outbound *out = &access->member->out;
    if (LIKELY(!suits_fabric(window, access, peer->rails[0])))
        return false;
    if (!out->asked_for_key) {
        out->asked_for_key = signal_send(window, access->member, SIGNAL_WANT_KEY) == 0;
        out->unconfirmed = true; /* so that the key arrives before the window is freed */
    }
    return out->remote_base != 0;
}

/* Origins that come by the same card share one registration. This process's own member holds the
 * first one, which usually spares the search. */
static struct registration *pin_window(struct window *window, const struct weft_endpoint *rail)
{
    struct member *self = &window->members[window->rank];
    if (!self->in.pin)
        self->in.pin = pinned_acquire(rail, self->base, (size_t)self->size, PIN_AS_WINDOW);
    if (!self->in.pin)
        return NULL;
    for (int i = 0; i < window->size; i++) {
        struct registration *pin = window->members[(window->rank + i) % window->size].in.pin;
        if (pin && pinned_is_on(pin, rail))
            return registration_share(pin);
    }
    return pinned_acquire(rail, self->base, (size_t)self->size, PIN_AS_WINDOW);
}

int remote_serve_key(struct window *window, struct member *member, struct weft_peer *peer)
{
    const struct member *self = &window->members[window->rank];
    if (!(peer->rails[0]->traits & WEFT_NEEDS_REGISTRATION) || self->size == 0 || member->in.pin)
        return 0;
    struct registration *pin = pin_window(window, peer->rails[0]);
    if (!pin)
        return 0;
    if (member == self)
        registration_release(pin); /* it holds a use already */
    member->in.pin = pin;
    struct key_header header = {header_for(window, member), .base = (uintptr_t)self->base};
    memcpy(header.key, pinned_key(member->in.pin), sizeof header.key);
    return am_send(peer, rma_kinds.key, &header, NULL, WEFT_MORE);
}
