#include "ft/letter.h"

#include <stdlib.h>

enum { LETTER_LIMIT = 256 * MIB }; /* enough to shrink millions of ranks */

struct letter *letter_create(size_t size)
{
    struct letter *letter = calloc(1, sizeof *letter + size);
    if (letter)
        letter->header.size = (uint32_t)size;
    return letter;
}

void letter_send(struct weft_peer *peer, struct roster_header address, uint32_t number,
                 const struct letter *contents)
{
    struct letter_header header = {address, number, 0, contents ? contents->header.size : 0};
    do {
        struct payload piece = {NULL, contents ? contents->data : NULL, header.offset,
                                MIN(header.size - header.offset, peer->rails[0]->frame_limit)};
        roster_send(peer, agreement_kind, &header, &piece);
        header.offset += (uint32_t)piece.size;
    } while (header.offset < header.size);
}

/* A letter's frames follow each other, so a peer has at most one that is not whole. */
static struct letter *latest_from(const struct list *letters, const struct weft_peer *peer)
{
    for (struct list *link = letters->previous; link != letters; link = link->previous)
        if (CONTAINER_OF(link, struct letter, link)->peer == peer)
            return CONTAINER_OF(link, struct letter, link);
    return NULL;
}

int letter_collect(struct list *letters, struct weft_peer *peer, const struct letter_header *header,
                   const void *data, size_t size, struct letter **collected)
{
    struct letter *letter = header->offset > 0 ? latest_from(letters, peer) : NULL;
    if (header->offset == 0 && header->size <= LETTER_LIMIT) {
        letter = letter_create(header->size);
        if (!letter)
            return fail_no_memory("an agreement");
        letter->peer = peer;
        letter->header = *header;
        list_append(letters, &letter->link);
    }
    if (!letter || header->offset != letter->header.offset ||
        size > letter->header.size - letter->header.offset)
        return am_malformed(peer, "a piece of an agreement that does not fit");
    copy_bytes(letter->data + header->offset, data, size);
    letter->header.offset += (uint32_t)size;
    *collected = letter;
    return 0;
}
