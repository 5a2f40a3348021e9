#include "tools/check/postmark.h"

#include "base/parameter.h"
#include "bootstrap/bootstrap.h"

#include <stdlib.h>

static uint8_t postmark_kind, switch_kind;

enum {
    TYPES_PER_SITE = 256, /* with more signatures than that, the others pass for MPI_BYTE */
    ID_LIMIT = 1 << 24,
    PIECE_SIZE = 256, /* what every rail takes in a frame */
};

/* Postmarks by their ids; NULL where there is none. */
struct album {
    const struct sender_info **items;
    uint32_t capacity;
};

static struct correspondent {
    const struct sender_info *used; /* by us, towards it */
    struct album sent, received;
    struct sender_info *arriving;
    size_t arrived; /* bytes of that */
} * correspondents; /* by rank */

static uint32_t next_id;

struct switch_header {
    uint32_t sequence, id;
};

static const struct sender_info *album_find(const struct album *album, uint32_t id)
{
    return id < album->capacity ? album->items[id] : NULL;
}

static int album_add(struct album *album, const struct sender_info *sender_info)
{
    if (sender_info->id >= album->capacity) {
        uint32_t capacity = 2 * sender_info->id + 16;
        const struct sender_info **items = reallocarray(album->items, capacity, sizeof(void *));
        if (!items)
            return fail_no_memory("checking");
        memset(items + album->capacity, 0, (capacity - album->capacity) * sizeof(void *));
        *album = (struct album){items, capacity};
    }
    album->items[sender_info->id] = sender_info;
    return 0;
}

static const struct sender_info *put_first(struct site *site, struct own_postmark *own)
{
    own->next = site->postmarks;
    site->postmarks = own;
    return &own->sender_info;
}

const struct sender_info *postmark_search(struct site *site, struct datatype *type,
                                          bool wants_receipt)
{
    struct unit unit = unit_of(type);
    int count = 0;
    for (struct own_postmark **link = &site->postmarks; *link; link = &(*link)->next, count++) {
        struct own_postmark *own = *link;
        if (own->sender_info.unit.fingerprint == unit.fingerprint &&
            own->sender_info.wants_receipt == wants_receipt) {
            *link = own->next;
            return put_first(site, own);
        }
    }
    if (count >= TYPES_PER_SITE && unit.fingerprint != FINGERPRINT_OF_ANYTHING)
        return postmark_search(site, datatype_predefined(WEFT_BYTE), wants_receipt);

    struct own_postmark *own = next_id < ID_LIMIT ? malloc(sizeof *own) : NULL;
    if (!own)
        return NULL;
    own->sender_info = (struct sender_info){unit, next_id++, wants_receipt, "", site->place};
    unit_describe(type, own->sender_info.unit_text);
    return put_first(site, own);
}

int postmark_define(struct weft_peer *peer, const struct sender_info *sender_info)
{
    struct correspondent *correspondent = &correspondents[peer->process];
    if (LIKELY(album_find(&correspondent->sent, sender_info->id)))
        return 0;
    TRY(album_add(&correspondent->sent, sender_info));
    if (peer->process == this_job.rank)
        return 0;
    for (size_t offset = 0; offset < sizeof *sender_info; offset += PIECE_SIZE) {
        struct payload piece = {NULL, sender_info, (int64_t)offset,
                                MIN(PIECE_SIZE, sizeof *sender_info - offset)};
        int error = am_send(peer, postmark_kind, &(uint32_t){0}, &piece, WEFT_MORE);
        if (error) {
            peer_fail(peer, error); /* it may have half of it */
            return error;
        }
    }
    return 0;
}

int postmark_use(struct weft_peer *peer, const struct sender_info *sender_info)
{
    struct correspondent *correspondent = &correspondents[peer->process];
    if (LIKELY(correspondent->used == sender_info))
        return 0;
    if (peer->process == this_job.rank) {
        peer->stamp.sender_info = sender_info;
    } else {
        TRY(postmark_define(peer, sender_info));
        TRY(am_send(peer, switch_kind, &(struct switch_header){.id = sender_info->id}, NULL,
                    WEFT_MORE));
    }
    correspondent->used = sender_info;
    return 0;
}

const struct sender_info *postmark_of(int process, uint32_t id)
{
    const struct correspondent *correspondent = &correspondents[process];
    return album_find(process == this_job.rank ? &correspondent->sent : &correspondent->received,
                      id);
}

static bool is_sound(const struct sender_info *sender_info)
{
    const struct place *place = &sender_info->place;
    return sender_info->id < ID_LIMIT && sender_info->unit.size >= 0 &&
           memchr(sender_info->unit_text, 0, sizeof sender_info->unit_text) &&
           memchr(place->call, 0, sizeof place->call) &&
           memchr(place->object, 0, sizeof place->object);
}

static int handle_postmark(struct weft_peer *peer, const void *header, const void *data,
                           size_t size)
{
    (void)header;
    if (peer->process >= this_job.size)
        return am_malformed(peer, "a postmark from another job");
    struct correspondent *from = &correspondents[peer->process];
    if (size > sizeof *from->arriving - from->arrived)
        return am_malformed(peer, "too long a postmark");
    if (!from->arriving && !(from->arriving = malloc(sizeof *from->arriving)))
        return fail_no_memory("checking");
    memcpy((char *)from->arriving + from->arrived, data, size);
    from->arrived += size;
    if (from->arrived < sizeof *from->arriving)
        return 0;
    if (!is_sound(from->arriving) || album_find(&from->received, from->arriving->id))
        return am_malformed(peer, "an impossible postmark");
    TRY(album_add(&from->received, from->arriving));
    from->arriving = NULL;
    from->arrived = 0;
    return 0;
}

static int handle_switch(struct weft_peer *peer, const void *header, const void *data, size_t size)
{
    (void)data, (void)size;
    uint32_t id = ((const struct switch_header *)header)->id;
    peer->stamp.sender_info = peer->process < this_job.size ? postmark_of(peer->process, id) : NULL;
    return peer->stamp.sender_info ? 0 : am_malformed(peer, "an unknown postmark");
}

static int refuse_postmark(struct weft_peer *peer, const void *header, const void *data,
                           size_t size)
{
    (void)header, (void)data, (void)size;
    return fail(WEFT_ERR_OTHER, "%s has WEFT_CHECK on and this rank has not; set it for all ranks",
                process_label(peer->process));
}

void postmarks_init(void)
{
    struct am_handler handler = {.header_size = sizeof(uint32_t),
                                 .ordered = true,
                                 .may_be_lost = true,
                                 .handle = parameters.check ? handle_postmark : refuse_postmark};
    postmark_kind = am_register(handler);
    handler.header_size = sizeof(struct switch_header);
    handler.handle = parameters.check ? handle_switch : NULL;
    switch_kind = am_register(handler);
}

int postmarks_start(void)
{
    if (!correspondents && !(correspondents = calloc(this_job.size, sizeof *correspondents)))
        return fail_no_memory("checking");
    return 0;
}
