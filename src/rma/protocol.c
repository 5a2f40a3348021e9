/* Finds the window and the member that a frame concerns, and hands it on. */
#include "rma/protocol.h"

#include "memory/registration.h"
#include "rma/directory.h"
#include "rma/lock.h"

#include <stdlib.h>

struct rma_kinds rma_kinds;

int refuse_unattached(const struct member *member)
{
    return fail(WEFT_ERR_RMA_RANGE,
                "an access went to memory that rank %d has not attached to the window; use an "
                "address from MPI_Get_address on that rank, between its attach and detach",
                member->rank);
}

int signal_send(struct window *window, struct member *member, enum signal signal)
{
    struct weft_peer *peer;
    struct signal_header header = {header_for(window, member), signal};
    TRY(member_peer(window, member, &peer));
    return am_send(peer, rma_kinds.signal, &header, NULL, 0);
}

static bool is_sender(const struct window *window, const struct window_header *header,
                      const struct weft_peer *peer)
{
    return header->rank >= 0 && header->rank < window->size &&
           member_process(window, &window->members[header->rank]) == peer->process;
}

/* Gives no window for a frame that is bad, or is to be dropped. Members that have yet to hear that
 * a window is broken go on sending, even after it has been freed here. */
static int identify(const struct weft_peer *peer, const struct window_header *header,
                    struct window **window, struct member **member)
{
    struct window *found = directory_find(header->window_number);
    *window = NULL;
    if (UNLIKELY(found ? window_breakage(found) : directory_has_issued(header->window_number)))
        return 0;
    if (UNLIKELY(!found || !found->link.next || !is_sender(found, header, peer)))
        return error_nonzero(am_malformed(peer, "a frame for a window that it does not share"));
    *window = found;
    *member = &found->members[header->rank];
    return 0;
}

static int handle_operation(struct weft_peer *peer, const void *header, const void *data,
                            size_t size)
{
    struct window *window;
    struct member *member;
    int error = identify(peer, header, &window, &member);
    if (UNLIKELY(!window))
        return error;
    return target_operate(window, member, peer, header, data, size);
}

static int handle_bulk(struct weft_peer *peer, const void *header, const void *data, size_t size)
{
    (void)data, (void)size;
    struct window *window;
    struct member *member;
    int error = identify(peer, header, &window, &member);
    if (UNLIKELY(!window))
        return error;
    return target_serve_bulk(window, member, peer, header);
}

static int handle_type(struct weft_peer *peer, const void *header, const void *data, size_t size)
{
    struct window *window;
    struct member *member;
    int error = identify(peer, header, &window, &member);
    if (UNLIKELY(!window))
        return error;
    return target_learn_type(member, peer, header, data, size);
}

static int handle_answer(struct weft_peer *peer, const void *header, const void *data, size_t size)
{
    struct window *window;
    struct member *member;
    int error = identify(peer, header, &window, &member);
    if (UNLIKELY(!window))
        return error;
    bool refused = ((const struct signal_header *)header)->value;
    if (UNLIKELY(!origin_take_answer(member, refused, data, size)))
        return am_malformed(peer, "an answer that fits no one-sided operation");
    return 0;
}

static int handle_signal(struct weft_peer *peer, const void *header, const void *data, size_t size)
{
    (void)data, (void)size;
    struct window *window;
    struct member *member;
    int error = identify(peer, header, &window, &member);
    if (UNLIKELY(!window))
        return error;
    uint32_t signal = ((const struct signal_header *)header)->value;
    if (signal <= SIGNAL_LOCK_EXCLUSIVE && member->in.claim == CLAIM_NONE)
        return lock_serve_request(window, member, signal);
    if (signal == SIGNAL_UNLOCK && member->in.claim != CLAIM_NONE && !member->in.lock_link.next)
        return lock_serve_release(window, member);
    if (signal == SIGNAL_ASK_AGAIN)
        return lock_serve_reminder(window, member);
    if (signal == SIGNAL_WANT_KEY)
        return remote_serve_key(window, member, peer);
    if (signal == SIGNAL_GRANT && member->epoch == EPOCH_LOCK_REQUESTED)
        member->epoch = EPOCH_LOCK_HELD;
    else if (signal == SIGNAL_HELD_BACK && member->epoch == EPOCH_LOCK_REQUESTED)
        member->out.held_back = true;
    else if (signal == SIGNAL_POST)
        member->posts++;
    else if (signal == SIGNAL_COMPLETE)
        window->completions_due--;
    else
        return am_malformed(peer, "a window's signal out of turn");
    return 0;
}

static int handle_key(struct weft_peer *peer, const void *header, const void *data, size_t size)
{
    (void)data, (void)size;
    struct window *window;
    struct member *member;
    int error = identify(peer, header, &window, &member);
    if (UNLIKELY(!window))
        return error;
    const struct key_header *news = header;
    member->out.remote_base = news->base;
    memcpy(member->out.key, news->key, sizeof news->key);
    return 0;
}

static int handle_wake(struct weft_peer *peer, const void *header, const void *data, size_t size)
{
    (void)peer, (void)header, (void)data, (void)size;
    return 0;
}

static int handle_left(struct weft_peer *peer, const void *bytes, const void *data, size_t size)
{
    (void)data, (void)size;
    const struct window_header *header = bytes;
    struct window *window = directory_find(header->window_number);
    if (window && is_sender(window, header, peer))
        window_note_leaving(&window->members[header->rank]);
    return 0;
}

static uint8_t register_ordered(uint8_t header_size, int (*handle)(struct weft_peer *, const void *,
                                                                   const void *, size_t))
{
    return am_register(
        (struct am_handler){.header_size = header_size, .ordered = true, .handle = handle});
}

void protocol_start(void)
{
    rma_kinds.operation = register_ordered(sizeof(struct operation_header), handle_operation);
    rma_kinds.bulk = register_ordered(sizeof(struct operation_header), handle_bulk);
    rma_kinds.type = register_ordered(sizeof(struct type_header), handle_type);
    rma_kinds.answer = register_ordered(sizeof(struct signal_header), handle_answer);
    rma_kinds.signal = register_ordered(sizeof(struct signal_header), handle_signal);
    rma_kinds.key = register_ordered(sizeof(struct key_header), handle_key);
    rma_kinds.wake = am_register(
        (struct am_handler){.header_size = sizeof(struct window_header), .handle = handle_wake});
    rma_kinds.left = am_register((struct am_handler){
        .header_size = sizeof(struct window_header), .may_be_lost = true, .handle = handle_left});
}

void protocol_forget(struct member *member)
{
    if (member->out.described)
        datatype_release(member->out.described);
    if (member->in.described)
        datatype_release(member->in.described);
    if (member->in.pin)
        registration_release(member->in.pin);
    free(member->in.description);
}
