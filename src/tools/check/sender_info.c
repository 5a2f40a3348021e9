#include "tools/check/sender_info.h"

#include "base/parameter.h"
#include "bootstrap/bootstrap.h"

#include <assert.h>
#include <stdlib.h>

static uint8_t define_kind, switch_kind;

enum {
    TYPES_PER_SITE = 256, /* a site's further signatures are treated as MPI_BYTE */
    ID_LIMIT = 1 << 24,
    PIECE_SIZE = 256, /* what every rail takes in a frame */
};

/* Records by their ids; NULL where there is none. */
struct sender_info_table {
    const struct sender_info **items;
    uint32_t capacity;
};

static struct sender_info_peer {
    const struct sender_info *used; /* on our messages to it */
    struct sender_info_table sent, received;
    struct sender_info *arriving;
    size_t arrived; /* bytes of that */
} * states;         /* by rank */

static uint32_t next_id;
bool has_seen_ready_send;

struct sender_info_switch {
    uint32_t sequence, id;
};

static const struct sender_info *table_find(const struct sender_info_table *table, uint32_t id)
{
    return id < table->capacity ? table->items[id] : NULL;
}

static int table_add(struct sender_info_table *table, const struct sender_info *sender_info)
{
    assert(!table_find(table, sender_info->id));
    if (sender_info->id >= table->capacity) {
        uint32_t capacity = 2 * sender_info->id + 16;
        const struct sender_info **items = reallocarray(table->items, capacity, sizeof(void *));
        if (!items)
            return fail_no_memory("checking");
        memset(items + table->capacity, 0, (capacity - table->capacity) * sizeof(void *));
        *table = (struct sender_info_table){items, capacity};
    }
    table->items[sender_info->id] = sender_info;
    return 0;
}

static const struct sender_info *put_first(struct check_site *site, struct local_sender_info *own)
{
    own->next = site->sender_infos;
    site->sender_infos = own;
    return &own->sender_info;
}

const struct sender_info *sender_info_search(struct check_site *site, struct datatype *type,
                                             bool wants_ack)
{
    struct signature_unit unit = signature_unit_of(type);
    int count = 0;
    for (struct local_sender_info **link = &site->sender_infos; *link;
         link = &(*link)->next, count++) {
        struct local_sender_info *own = *link;
        if (own->sender_info.unit.signature_hash == unit.signature_hash &&
            own->sender_info.wants_ack == wants_ack) {
            *link = own->next;
            return put_first(site, own);
        }
    }
    if (count >= TYPES_PER_SITE && unit.signature_hash != SIGNATURE_HASH_WILDCARD)
        return sender_info_search(site, datatype_predefined(WEFT_BYTE), wants_ack);

    struct local_sender_info *own = next_id < ID_LIMIT ? malloc(sizeof *own) : NULL;
    if (!own)
        return NULL;
    own->sender_info =
        (struct sender_info){unit, next_id++, wants_ack, site->is_ready_send, "", site->location};
    signature_unit_describe(type, own->sender_info.unit_text);
    return put_first(site, own);
}

int sender_info_define(struct weft_peer *peer, const struct sender_info *sender_info)
{
    struct sender_info_peer *state = &states[peer->process];
    if (LIKELY(table_find(&state->sent, sender_info->id)))
        return 0;
    TRY(table_add(&state->sent, sender_info));
    if (peer->process == this_job.rank)
        return 0;
    for (size_t offset = 0; offset < sizeof *sender_info; offset += PIECE_SIZE) {
        struct am_payload piece = {NULL, sender_info, (int64_t)offset,
                                   MIN(PIECE_SIZE, sizeof *sender_info - offset)};
        int error = am_send(peer, define_kind, &(uint32_t){0}, &piece, WEFT_MORE);
        if (error) {
            peer_fail(peer, error); /* it may have half of it */
            return error;
        }
    }
    return 0;
}

int sender_info_use(struct weft_peer *peer, const struct sender_info *sender_info)
{
    struct sender_info_peer *state = &states[peer->process];
    if (LIKELY(state->used == sender_info))
        return 0;
    if (peer->process == this_job.rank) {
        peer->next_metadata.sender_info = sender_info;
    } else {
        TRY(sender_info_define(peer, sender_info));
        TRY(am_send(peer, switch_kind, &(struct sender_info_switch){.id = sender_info->id}, NULL,
                    WEFT_MORE));
    }
    state->used = sender_info;
    return 0;
}

const struct sender_info *sender_info_of(int process, uint32_t id)
{
    const struct sender_info_peer *state = &states[process];
    return table_find(process == this_job.rank ? &state->sent : &state->received, id);
}

static bool is_valid(const struct sender_info *sender_info)
{
    const struct call_location *location = &sender_info->location;
    return sender_info->id < ID_LIMIT && sender_info->unit.size >= 0 &&
           memchr(sender_info->unit_text, 0, sizeof sender_info->unit_text) &&
           memchr(location->call, 0, sizeof location->call) &&
           memchr(location->object, 0, sizeof location->object);
}

static int handle_definition(struct weft_peer *peer, const void *header, const void *data,
                             size_t size)
{
    (void)header;
    if (peer->process >= this_job.size)
        return am_malformed(peer, "sender info from another job");
    struct sender_info_peer *from = &states[peer->process];
    if (size > sizeof *from->arriving - from->arrived)
        return am_malformed(peer, "sender info that is too long");
    if (!from->arriving && !(from->arriving = malloc(sizeof *from->arriving)))
        return fail_no_memory("checking");
    memcpy((char *)from->arriving + from->arrived, data, size);
    from->arrived += size;
    if (from->arrived < sizeof *from->arriving)
        return 0;
    if (!is_valid(from->arriving) || table_find(&from->received, from->arriving->id))
        return am_malformed(peer, "invalid sender info");
    TRY(table_add(&from->received, from->arriving));
    has_seen_ready_send |= from->arriving->is_ready;
    from->arriving = NULL;
    from->arrived = 0;
    return 0;
}

static int handle_switch(struct weft_peer *peer, const void *header, const void *data, size_t size)
{
    (void)data, (void)size;
    uint32_t id = ((const struct sender_info_switch *)header)->id;
    peer->next_metadata.sender_info =
        peer->process < this_job.size ? sender_info_of(peer->process, id) : NULL;
    return peer->next_metadata.sender_info ? 0 : am_malformed(peer, "an unknown id of sender info");
}

static int refuse_definition(struct weft_peer *peer, const void *header, const void *data,
                             size_t size)
{
    (void)header, (void)data, (void)size;
    return fail(WEFT_ERR_OTHER, "%s has WEFT_CHECK on and this rank has not; set it for all ranks",
                process_label(peer->process));
}

void sender_info_init(void)
{
    struct am_handler handler = {.header_size = sizeof(uint32_t),
                                 .ordered = true,
                                 .may_be_lost = true,
                                 .handle =
                                     parameters.check ? handle_definition : refuse_definition};
    define_kind = am_register(handler);
    handler.header_size = sizeof(struct sender_info_switch);
    handler.handle = parameters.check ? handle_switch : NULL;
    switch_kind = am_register(handler);
}

int sender_info_start(void)
{
    if (!states && !(states = calloc(this_job.size, sizeof *states)))
        return fail_no_memory("checking");
    return 0;
}
