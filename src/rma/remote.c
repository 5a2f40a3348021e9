/* Opening a window to a fabric's remote reads and writes. Its memory is registered only when an
 * origin first asks for the key, and until that comes the origin sends frames. */
#include "base/parameter.h"
#include "p2p/pinned.h"
#include "rma/protocol.h"

static bool suits_fabric(const struct window *window, const struct access *access,
                         const struct weft_endpoint *rail)
{
    const struct datatype *own = access->source.type ? access->source.type : access->result.type;
    return rail->traits & WEFT_NEEDS_REGISTRATION && !access->atomic &&
           window->flavor != WEFT_WIN_FLAVOR_DYNAMIC && access->type->contiguous &&
           own->contiguous && access->size >= parameters.rma_remote_threshold &&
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

int remote_serve_key(struct window *window, struct member *member, struct weft_peer *peer)
{
    const struct member *self = &window->members[window->rank];
    if (!(peer->rails[0]->traits & WEFT_NEEDS_REGISTRATION) || self->size == 0 || member->in.pin)
        return 0;
    member->in.pin = pinned_acquire(peer->rails[0], self->base, (size_t)self->size, true);
    if (!member->in.pin)
        return 0;
    struct key_header header = {header_for(window, member), .base = (uintptr_t)self->base};
    memcpy(header.key, pinned_key(member->in.pin), sizeof header.key);
    return wire_send(peer, FRAME_RMA_KEY, &header, NULL, WEFT_MORE);
}
