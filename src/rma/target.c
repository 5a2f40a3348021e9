/* The target's side of the protocol: applying operations. Nothing in a message is trusted. */
#include "datatype/serialise.h"
#include "rma/device_target.h"

#include <limits.h>
#include <stdlib.h>

/* NULL if the header names no type. */
static struct datatype *type_of(const struct rma_peer *origin,
                                const struct rma_operation_header *header)
{
    if (header->type == CACHED_TYPE)
        return origin->in.cached_type;
    return header->type < WEFT_PREDEFINED_DATATYPE_COUNT ? datatype_predefined(header->type) : NULL;
}

static bool is_well_formed(const struct rma_operation_header *header, const struct datatype *type,
                           size_t data_size)
{
    uint64_t size = (uint64_t)header->size;
    if (!type || header->op == 0 || header->op >= WEFT_PREDEFINED_OP_COUNT || header->size <= 0 ||
        header->size > header->whole || header->from < 0 ||
        header->from > header->whole - header->size)
        return false;
    if (header->atomicity == COMPARES)
        return size <= COMPARAND_LIMIT && data_size == 2 * size && header->type == WEFT_BYTE &&
               header->from == 0 && header->op == WEFT_REPLACE;
    if (header->op == WEFT_NO_OP || header->op == WEFT_REPLACE)
        return data_size == (header->op == WEFT_NO_OP ? 0 : size);
    if (data_size != size || !type->basic || op_check(op_predefined(header->op), type) != 0)
        return false;
    int64_t unit = type->basic->size;
    return (header->size == unit && header->from == 0) ||
           (unit > 0 && header->size % unit == 0 && header->from % unit == 0);
}

int rma_target_reply(struct window *window, struct rma_peer *origin, struct weft_peer *peer,
                     const struct am_payload *payload)
{
    if (UNLIKELY(origin->in.device_error))
        TRY(rma_device_send_error(window, origin, peer));
    struct rma_signal_header header = {rma_header_for(window, origin), origin->in.refused};
    origin->in.refused = false;
    return am_send(peer, rma_kinds.reply, &header, payload, payload ? WEFT_MORE : 0);
}

static void apply(const struct rma_operation_header *header, const struct datatype *type,
                  void *buffer, const char *data)
{
    if (header->atomicity != COMPARES ||
        memcmp(buffer, data + header->size, (size_t)header->size) == 0)
        op_accumulate(op_predefined(header->op), type, buffer, header->from, data, header->size);
}

/* The reply goes last: it ends the origin's flush, after which others may load the new value. */
static int apply_and_reply(struct window *window, struct rma_peer *origin, struct weft_peer *peer,
                           const struct rma_operation_header *header,
                           const struct am_payload *target, const char *data)
{
    char on_stack[CACHE_LINE];
    char *before = target->size <= sizeof on_stack ? on_stack : malloc(target->size);
    if (!before)
        return fail_no_memory("the result of a one-sided operation");
    payload_pack(target, before);
    apply(header, target->type, (void *)target->buffer, data);
    int error = rma_target_reply(window, origin, peer,
                                 &(struct am_payload){.buffer = before, .size = target->size});
    if (before != on_stack)
        free(before);
    return error;
}

/* A reply has all that was asked for, or nothing. */
int rma_target_apply(struct window *window, struct rma_peer *origin, struct weft_peer *peer,
                     const struct rma_operation_header *header, const struct datatype *type,
                     const char *data)
{
    if (!type)
        return rma_target_reply(window, origin, peer, NULL);
    if (UNLIKELY(!window_exposes(window, header->offset, type, header->whole))) {
        origin->in.refused |= !header->fetches;
        return header->fetches ? rma_target_reply(window, origin, peer, NULL) : 0;
    }
    void *buffer = rma_peer_address(&window->self, header->offset);
    if (!header->fetches) {
        apply(header, type, buffer, data);
        return 0;
    }
    struct am_payload target = {type, buffer, header->from, (size_t)header->size};
    return header->op == WEFT_NO_OP ? rma_target_reply(window, origin, peer, &target)
                                    : apply_and_reply(window, origin, peer, header, &target, data);
}

int rma_target_handle_operation(struct window *window, struct rma_peer *origin,
                                struct weft_peer *peer, const struct rma_operation_header *header,
                                const char *data, size_t size)
{
    if (header->size == 0 && header->fetches)
        return UNLIKELY(origin->in.jobs > 0)
                   ? rma_device_add_job(window, origin, peer, header, NULL, NULL, 0)
                   : rma_target_reply(window, origin, peer, NULL);
    struct datatype *type = type_of(origin, header);
    if (UNLIKELY(!is_well_formed(header, type, size) ||
                 (header->fetches && (size_t)header->size > peer->rails[0]->frame_limit)))
        return am_malformed(peer, "a one-sided operation that makes no sense");
    return UNLIKELY(window->self.has_device_memory)
               ? rma_device_add_job(window, origin, peer, header, type, data, size)
               : rma_target_apply(window, origin, peer, header, type, data);
}

/* The origin has checked the range, as the window is not dynamic. */
static bool is_large_accumulate(const struct window *window,
                                const struct rma_operation_header *header,
                                const struct datatype *type)
{
    struct rma_operation_header whole = *header;
    whole.from = 0;
    whole.size = header->whole;
    return header->atomicity == ACCUMULATES && !header->fetches && header->size == 0 &&
           header->whole <= LARGE_ACCUMULATE_LIMIT &&
           is_well_formed(&whole, type, (size_t)whole.size) &&
           window_device_address(window, header->offset, type, header->whole);
}

int rma_target_handle_large(struct window *window, struct rma_peer *origin, struct weft_peer *peer,
                            const struct rma_operation_header *header)
{
    struct rma_buffer buffer = {rma_peer_address(&window->self, header->offset),
                                type_of(origin, header)};
    if (!buffer.type || header->from < 0 || header->from >= INT_MAX ||
        (header->atomicity != NOT_ATOMIC && !is_large_accumulate(window, header, buffer.type)))
        return am_malformed(peer, "a long put or get that makes no sense");
    if (header->atomicity != NOT_ATOMIC)
        return rma_device_add_job(window, origin, peer, header, buffer.type, NULL, 0);
    void *on_device = window_device_address(window, header->offset, buffer.type, header->whole);
    if (on_device) {
        buffer.start = on_device;
        TRY(rma_device_announce(window, origin, peer));
    }
    bool allowed = window_exposes(window, header->offset, buffer.type, header->whole);
    origin->in.refused |= !allowed;
    return rma_large_serve(window, origin, buffer, allowed ? header->whole : 0, header->fetches,
                           (int)header->from);
}

int rma_target_handle_type(struct rma_peer *origin, const struct weft_peer *peer,
                           const struct rma_type_header *header, const void *data, size_t size)
{
    struct rma_target_state *in = &origin->in;
    if (!in->description && header->size > 0) {
        in->description = malloc((size_t)header->size);
        in->description_size = header->size;
        in->description_arrived = 0;
        if (!in->description)
            return fail_no_memory("the target datatype of a one-sided operation");
    }
    if (!in->description || (int64_t)size > in->description_size - in->description_arrived)
        return am_malformed(peer, "more of a datatype than it announced");
    copy_bytes(in->description + in->description_arrived, data, size);
    in->description_arrived += (int64_t)size;
    if (in->description_arrived < in->description_size)
        return 0;
    if (in->cached_type)
        datatype_release(in->cached_type);
    in->cached_type = NULL;
    int error = datatype_deserialise(in->description, in->description_size, &in->cached_type);
    free(in->description);
    in->description = NULL;
    return error;
}
