/* Frames on their way in: checked, put back in order, and handed to the handler of their kind. */
#include "base/counter.h"
#include "p2p/message.h"
#include "p2p/peer_failure.h"
#include "p2p/stored_frame.h"

#include <stdlib.h>

struct am_handler am_handlers[AM_KINDS];

uint8_t am_register(struct am_handler handler)
{
    static uint8_t next_kind = AM_FIRST_FREE;
    am_handlers[next_kind] = handler;
    return next_kind++;
}

/* Differences stay right when the numbers wrap. */
static int32_t lead_of(const struct weft_peer *peer, const void *header)
{
    uint32_t sequence;
    memcpy(&sequence, header, sizeof sequence);
    return (int32_t)(sequence - peer->expected_sequence);
}

/* Whether an ordered frame is due, and no other waits for it. */
static ALWAYS_INLINE bool is_next(struct weft_peer *peer, const void *header)
{
    return lead_of(peer, header) == 0 && list_is_empty(&peer->early);
}

static struct stored_frame *frame_at(struct list *link)
{
    return CONTAINER_OF(link, struct stored_frame, link);
}

static COLD int keep_early(struct weft_peer *peer, uint8_t kind, const void *header,
                           const void *data, size_t size)
{
    int32_t lead = lead_of(peer, header);
    struct list *before = peer->early.previous;
    while (before != &peer->early && lead_of(peer, frame_at(before)->header) > lead)
        before = before->previous;
    if (lead < 0 || (before != &peer->early && lead_of(peer, frame_at(before)->header) == lead))
        return am_malformed(peer, "a sequence number twice");
    struct stored_frame *frame =
        stored_frame_create(kind, header, &(struct payload){.buffer = data, .size = size});
    if (!frame)
        return fail_no_memory("a message that came early");
    list_append(before->next, &frame->link);
    counters.early_frames++;
    return 0;
}

static COLD int handle_early(struct weft_peer *peer)
{
    while (!list_is_empty(&peer->early) && lead_of(peer, frame_at(peer->early.next)->header) == 0) {
        struct stored_frame *frame = frame_at(list_pop(&peer->early));
        peer->expected_sequence++;
        int error = am_handlers[frame->kind].handle(peer, frame->header, frame->data, frame->size);
        free(frame);
        TRY(error);
    }
    return 0;
}

static bool is_known(uint8_t kind, size_t header_size)
{
    return kind < AM_KINDS && am_handlers[kind].handle &&
           am_handlers[kind].header_size == header_size;
}

static ALWAYS_INLINE int dispatch(struct weft_peer *peer, uint8_t kind, const void *header,
                                  const void *data, size_t size)
{
    const struct am_handler *handler = &am_handlers[kind];
    if (!handler->ordered) {
        peer->unordered_handled += am_is_counted(kind);
        return handler->handle(peer, header, data, size);
    }
    if (UNLIKELY(lead_of(peer, header) != 0))
        return keep_early(peer, kind, header, data, size);
    peer->expected_sequence++;
    TRY(handler->handle(peer, header, data, size));
    return UNLIKELY(!list_is_empty(&peer->early)) ? handle_early(peer) : 0;
}

static NOINLINE void deliver_any(struct weft_peer *peer, uint8_t kind, const void *header,
                                 size_t header_size, const void *data, size_t size)
{
    if (UNLIKELY(peer->error))
        return;
    int error = LIKELY(is_known(kind, header_size))
                    ? dispatch(peer, kind, header, data, size)
                    : am_malformed(peer, "an unknown kind of frame");
    if (UNLIKELY(error))
        peer_fail(peer, error);
}

/* Most frames are eager messages that come in order and find their receive first in line. */
static void deliver(struct weft_peer *peer, uint8_t kind, const void *header, size_t header_size,
                    const void *data, size_t size)
{
    if (LIKELY(kind == AM_EAGER && header_size == sizeof(struct envelope) && !peer->error &&
               is_next(peer, header))) {
        struct request *request = receive_first_in_line(header, size);
        if (LIKELY(request)) {
            peer->expected_sequence++;
            copy_bytes(datatype_start(request->type, request->buffer), data, size);
            receive_complete(peer, request, header, size);
            return;
        }
    }
    deliver_any(peer, kind, header, header_size, data, size);
}

static void *place(struct weft_peer *peer, uint8_t kind, const void *header, size_t header_size,
                   size_t size)
{
    if (peer->error || !is_known(kind, header_size) || !am_handlers[kind].place)
        return NULL;
    const struct am_handler *handler = &am_handlers[kind];
    return handler->ordered && !is_next(peer, header) ? NULL : handler->place(peer, header, size);
}

static void placed(struct weft_peer *peer, uint8_t kind, const void *header, size_t size)
{
    peer->unordered_handled += am_is_counted(kind);
    peer->expected_sequence += am_handlers[kind].ordered;
    if (!peer->error)
        am_handlers[kind].placed(peer, header, size);
}

void am_start(struct weft_host *host)
{
    host->deliver = deliver;
    host->place = place;
    host->placed = placed;
    host->peer_failed = failure_from_transport;
}
