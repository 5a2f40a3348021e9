/* Frames on their way out: straight to the transport, or through the peer's backlog. */
#include "p2p/active_message.h"

#include "base/counter.h"
#include "diagnostics/status_page.h"
#include "p2p/stored_frame.h"
#include "p2p/stream.h"

#include <stdlib.h>

static const struct payload nothing;
static size_t owed_frames; /* in backlogs, leaving out expendable ones */

/* A letter about a deadlock may go to a rank that has exited, and make the only contact with it. */
static bool is_expendable(const struct weft_peer *peer, uint8_t kind)
{
    if (LIKELY(!am_handlers[kind].diagnostic))
        return false;
    bool has_had_traffic = peer->next_sequence || peer->expected_sequence || peer->unordered_sent ||
                           peer->unordered_handled || peer_shares_memory(peer);
    return am_handlers[kind].expendable || !has_had_traffic;
}

bool am_try_send(struct weft_endpoint *rail, uint8_t kind, const void *header,
                 const struct payload *payload, unsigned hints)
{
    struct weft_frame frame;
    size_t header_size = am_handlers[kind].header_size;
    payload = payload ? payload : &nothing;
    if (rail->transport->reserve(rail, header_size, payload->size, &frame) != WEFT_DONE)
        return false;
    copy_bytes(frame.header, header, header_size);
    am_fill(rail, payload, frame.data);
    am_commit(rail, kind, hints | (is_expendable(rail->peer, kind) ? WEFT_EXPENDABLE : 0));
    rail->peer->unordered_sent += am_is_counted(kind);
    return true;
}

struct stored_frame *stored_frame_create(uint8_t kind, const void *header,
                                         const struct payload *payload)
{
    struct stored_frame *frame = malloc(sizeof *frame + payload->size);
    if (frame) {
        frame->kind = kind;
        frame->size = payload->size;
        memcpy(frame->header, header, am_handlers[kind].header_size);
        payload_pack(payload, frame->data);
    }
    return frame;
}

static NOINLINE int add_to_backlog(struct weft_peer *peer, uint8_t kind, const void *header,
                                   const struct payload *payload)
{
    struct stored_frame *frame = stored_frame_create(kind, header, payload ? payload : &nothing);
    if (!frame)
        return fail_no_memory("a message that waits to be sent");
    if (!am_has_backlog(peer))
        progress_add_pending();
    frame->is_expendable = is_expendable(peer, kind);
    owed_frames += !frame->is_expendable;
    list_append(&peer->backlog, &frame->link);
    counters.backlogged_frames++;
    status_page.backlog++;
    am_start_pump(peer);
    return 0;
}

int am_send(struct weft_peer *peer, uint8_t kind, void *header, const struct payload *payload,
            unsigned hints)
{
    bool ordered = am_handlers[kind].ordered;
    if (UNLIKELY(peer->error))
        return peer->error;
    if (ordered)
        memcpy(header, &peer->next_sequence, sizeof peer->next_sequence);
    if (am_has_backlog(peer) || !am_try_send(peer->rails[0], kind, header, payload, hints))
        TRY(add_to_backlog(peer, kind, header, payload));
    peer->next_sequence += ordered;
    return 0;
}

static void drop_first_of_backlog(struct weft_peer *peer)
{
    struct stored_frame *frame = CONTAINER_OF(list_pop(&peer->backlog), struct stored_frame, link);
    owed_frames -= !frame->is_expendable;
    free(frame);
    status_page.backlog--;
    if (!am_has_backlog(peer))
        progress_remove_pending();
}

/* Says whether any frame left. */
static bool send_backlog(struct weft_peer *peer)
{
    bool moved = false;
    while (am_has_backlog(peer)) {
        struct stored_frame *frame = CONTAINER_OF(peer->backlog.next, struct stored_frame, link);
        struct payload payload = {.buffer = frame->data, .size = frame->size};
        unsigned hints = frame->link.next == &peer->backlog ? 0 : WEFT_MORE;
        if (!am_try_send(peer->rails[0], frame->kind, frame->header, &payload, hints))
            break;
        drop_first_of_backlog(peer);
        moved = true;
    }
    return moved;
}

static enum task_outcome pump(struct task *task)
{
    struct weft_peer *peer = CONTAINER_OF(task, struct weft_peer, pump);
    bool moved = send_backlog(peer);
    if (!am_has_backlog(peer))
        moved |= streams_advance(peer);
    if (!am_has_backlog(peer) && list_is_empty(&peer->streams))
        return TASK_FINISHED;
    return moved ? TASK_ADVANCED : TASK_STUCK;
}

void am_start_pump(struct weft_peer *peer)
{
    peer->pump.run = pump;
    progress_defer(&peer->pump);
}

bool am_is_idle(void)
{
    return owed_frames == 0;
}

void am_forget(struct weft_peer *peer)
{
    progress_withdraw(&peer->pump);
    while (am_has_backlog(peer))
        drop_first_of_backlog(peer);
    while (!list_is_empty(&peer->early))
        free(CONTAINER_OF(list_pop(&peer->early), struct stored_frame, link));
    streams_forget(peer);
}
