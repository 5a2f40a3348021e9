#include "check/postmark.h"

#include "boot/boot.h"

#include <stdlib.h>

enum {
    TYPES_PER_SITE = 256, /* with more signatures than that, the others pass for MPI_BYTE */
    ID_LIMIT = 1 << 24,
    PIECE_SIZE = 256, /* what every rail takes in a frame */
};

/* Postmarks by their ids; NULL where there is none. */
struct album {
    const struct postmark **items;
    uint32_t capacity;
};

static struct correspondent {
    const struct postmark *used; /* by us, towards it */
    struct album sent, received;
    struct postmark *arriving;
    size_t arrived; /* bytes of that */
} * correspondents; /* by rank */

static uint32_t next_id;

struct switch_header {
    uint32_t sequence, id;
};

static const struct postmark *album_find(const struct album *album, uint32_t id)
{
    return id < album->capacity ? album->items[id] : NULL;
}

static int album_add(struct album *album, const struct postmark *postmark)
{
    if (postmark->id >= album->capacity) {
        uint32_t capacity = 2 * postmark->id + 16;
        const struct postmark **items = reallocarray(album->items, capacity, sizeof(void *));
        if (!items)
            return fail_no_memory("checking");
        memset(items + album->capacity, 0, (capacity - album->capacity) * sizeof(void *));
        *album = (struct album){items, capacity};
    }
    album->items[postmark->id] = postmark;
    return 0;
}

static const struct postmark *put_first(struct site *site, struct own_postmark *own)
{
    own->next = site->postmarks;
    site->postmarks = own;
    return &own->postmark;
}

const struct postmark *postmark_search(struct site *site, struct datatype *type, bool wants_receipt)
{
    struct unit unit = unit_of(type);
    int count = 0;
    for (struct own_postmark **link = &site->postmarks; *link; link = &(*link)->next, count++) {
        struct own_postmark *own = *link;
        if (own->postmark.unit.fingerprint == unit.fingerprint &&
            own->postmark.wants_receipt == wants_receipt) {
            *link = own->next;
            return put_first(site, own);
        }
    }
    if (count >= TYPES_PER_SITE && unit.fingerprint != FINGERPRINT_OF_ANYTHING)
        return postmark_search(site, datatype_predefined(WEFT_BYTE), wants_receipt);

    struct own_postmark *own = next_id < ID_LIMIT ? malloc(sizeof *own) : NULL;
    if (!own)
        return NULL;
    own->postmark = (struct postmark){unit, next_id++, wants_receipt, "", site->place};
    unit_describe(type, own->postmark.unit_text);
    return put_first(site, own);
}

int postmark_define(struct weft_peer *peer, const struct postmark *postmark)
{
    struct correspondent *correspondent = &correspondents[peer->process];
    if (LIKELY(album_find(&correspondent->sent, postmark->id)))
        return 0;
    TRY(album_add(&correspondent->sent, postmark));
    if (peer->process == boot_job.rank)
        return 0;
    for (size_t offset = 0; offset < sizeof *postmark; offset += PIECE_SIZE) {
        struct payload piece = {NULL, postmark, (int64_t)offset,
                                MIN(PIECE_SIZE, sizeof *postmark - offset)};
        int error = wire_send(peer, FRAME_POSTMARK, &(uint32_t){0}, &piece, WEFT_MORE);
        if (error) {
            wire_fail_peer(peer, error); /* it may have half of it */
            return error;
        }
    }
    return 0;
}

int postmark_use(struct weft_peer *peer, const struct postmark *postmark)
{
    struct correspondent *correspondent = &correspondents[peer->process];
    if (LIKELY(correspondent->used == postmark))
        return 0;
    if (peer->process == boot_job.rank) {
        peer->stamp.postmark = postmark;
    } else {
        TRY(postmark_define(peer, postmark));
        TRY(wire_send(peer, FRAME_SWITCH, &(struct switch_header){.id = postmark->id}, NULL,
                      WEFT_MORE));
    }
    correspondent->used = postmark;
    return 0;
}

const struct postmark *postmark_of(int process, uint32_t id)
{
    const struct correspondent *correspondent = &correspondents[process];
    return album_find(process == boot_job.rank ? &correspondent->sent : &correspondent->received,
                      id);
}

static bool is_sound(const struct postmark *postmark)
{
    const struct place *place = &postmark->place;
    return postmark->id < ID_LIMIT && postmark->unit.size >= 0 &&
           memchr(postmark->unit_text, 0, sizeof postmark->unit_text) &&
           memchr(place->call, 0, sizeof place->call) &&
           memchr(place->object, 0, sizeof place->object);
}

static int handle_postmark(struct weft_peer *peer, const void *header, const void *data,
                           size_t size)
{
    (void)header;
    if (peer->process >= boot_job.size)
        return wire_bad_frame(peer, "a postmark from another job");
    struct correspondent *from = &correspondents[peer->process];
    if (size > sizeof *from->arriving - from->arrived)
        return wire_bad_frame(peer, "too long a postmark");
    if (!from->arriving && !(from->arriving = malloc(sizeof *from->arriving)))
        return fail_no_memory("checking");
    memcpy((char *)from->arriving + from->arrived, data, size);
    from->arrived += size;
    if (from->arrived < sizeof *from->arriving)
        return 0;
    if (!is_sound(from->arriving) || album_find(&from->received, from->arriving->id))
        return wire_bad_frame(peer, "an impossible postmark");
    TRY(album_add(&from->received, from->arriving));
    from->arriving = NULL;
    from->arrived = 0;
    return 0;
}

static int handle_switch(struct weft_peer *peer, const void *header, const void *data, size_t size)
{
    (void)data, (void)size;
    uint32_t id = ((const struct switch_header *)header)->id;
    peer->stamp.postmark = peer->process < boot_job.size ? postmark_of(peer->process, id) : NULL;
    return peer->stamp.postmark ? 0 : wire_bad_frame(peer, "an unknown postmark");
}

static int refuse_postmark(struct weft_peer *peer, const void *header, const void *data,
                           size_t size)
{
    (void)header, (void)data, (void)size;
    return fail(WEFT_ERR_OTHER, "%s has WEFT_CHECK on and this rank has not; set it for all ranks",
                process_label(peer->process));
}

void postmarks_refuse(void)
{
    frame_handlers[FRAME_POSTMARK] = (struct frame_handler){.header_size = sizeof(uint32_t),
                                                            .ordered = true,
                                                            .may_be_lost = true,
                                                            .handle = refuse_postmark};
}

int postmarks_start(void)
{
    if (!correspondents && !(correspondents = calloc(boot_job.size, sizeof *correspondents)))
        return fail_no_memory("checking");
    frame_handlers[FRAME_POSTMARK] = (struct frame_handler){.header_size = sizeof(uint32_t),
                                                            .ordered = true,
                                                            .may_be_lost = true,
                                                            .handle = handle_postmark};
    frame_handlers[FRAME_SWITCH] =
        (struct frame_handler){.header_size = sizeof(struct switch_header),
                               .ordered = true,
                               .may_be_lost = true,
                               .handle = handle_switch};
    return 0;
}
