/* Applying the operations that members send. Nothing in a frame is trusted. */
#include "datatype/serial.h"
#include "rma/protocol.h"

#include <limits.h>
#include <stdlib.h>

/* NULL if the header names no type. */
static struct datatype *type_of(const struct member *member, const struct operation_header *header)
{
    if (header->type == DESCRIBED_TYPE)
        return member->in.described;
    return header->type < WEFT_PREDEFINED_DATATYPE_COUNT ? datatype_predefined(header->type) : NULL;
}

static bool is_sound(const struct operation_header *header, const struct datatype *type,
                     size_t data_size)
{
    uint64_t size = (uint64_t)header->size;
    if (!type || header->op == 0 || header->op >= WEFT_PREDEFINED_OP_COUNT || header->size <= 0 ||
        header->size > header->whole || header->from < 0 ||
        header->from > header->whole - header->size)
        return false;
    if (header->compares)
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

static int answer(struct window *window, struct member *member, struct weft_peer *peer,
                  const struct payload *payload)
{
    struct signal_header header = {header_for(window, member), member->in.refused};
    member->in.refused = false;
    return am_send(peer, rma_kinds.answer, &header, payload, WEFT_MORE);
}

static void apply(const struct operation_header *header, const struct datatype *type, void *buffer,
                  const char *data)
{
    if (!header->compares || memcmp(buffer, data + header->size, (size_t)header->size) == 0)
        op_accumulate(op_predefined(header->op), type, buffer, header->from, data, header->size);
}

/* The answer goes last: it ends the origin's flush, after which others may load the new value. */
static int apply_and_answer(struct window *window, struct member *member, struct weft_peer *peer,
                            const struct operation_header *header, const struct payload *target,
                            const char *data)
{
    char nearby[CACHE_LINE];
    char *before = target->size <= sizeof nearby ? nearby : malloc(target->size);
    if (!before)
        return fail_no_memory("the result of a one-sided operation");
    payload_pack(target, before);
    apply(header, target->type, (void *)target->buffer, data);
    int error =
        answer(window, member, peer, &(struct payload){.buffer = before, .size = target->size});
    if (before != nearby)
        free(before);
    return error;
}

/* An answer has all that was asked for, or nothing. */
int target_operate(struct window *window, struct member *member, struct weft_peer *peer,
                   const struct operation_header *header, const char *data, size_t size)
{
    if (header->size == 0 && header->fetches)
        return answer(window, member, peer, NULL);
    const struct datatype *type = type_of(member, header);
    if (UNLIKELY(!is_sound(header, type, size) ||
                 (header->fetches && (size_t)header->size > peer->rails[0]->frame_limit)))
        return am_malformed(peer, "a one-sided operation that makes no sense");
    if (UNLIKELY(!window_exposes(window, header->offset, type, header->whole))) {
        member->in.refused |= !header->fetches;
        return header->fetches ? answer(window, member, peer, NULL) : 0;
    }
    void *buffer = member_address(&window->members[window->rank], header->offset);
    if (!header->fetches) {
        apply(header, type, buffer, data);
        return 0;
    }
    struct payload target = {type, buffer, header->from, (size_t)header->size};
    return header->op == WEFT_NO_OP ? answer(window, member, peer, &target)
                                    : apply_and_answer(window, member, peer, header, &target, data);
}

int target_serve_bulk(struct window *window, struct member *member, struct weft_peer *peer,
                      const struct operation_header *header)
{
    struct typed_buffer buffer = {member_address(&window->members[window->rank], header->offset),
                                  type_of(member, header)};
    if (!buffer.type || header->from < 0 || header->from >= INT_MAX)
        return am_malformed(peer, "a long put or get that makes no sense");
    bool allowed = window_exposes(window, header->offset, buffer.type, header->whole);
    member->in.refused |= !allowed;
    return bulk_serve(window, member, buffer, allowed ? header->whole : 0, header->fetches,
                      (int)header->from);
}

int target_learn_type(struct member *member, const struct weft_peer *peer,
                      const struct type_header *header, const void *data, size_t size)
{
    struct inbound *in = &member->in;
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
    if (in->described)
        datatype_release(in->described);
    in->described = NULL;
    int error = datatype_deserialise(in->description, in->description_size, &in->described);
    free(in->description);
    in->description = NULL;
    return error;
}
