/* A word of an agreement with its data, which may take several frames. */
#pragma once

#include "ft/roster.h"

struct letter_header {
    struct roster_header roster;
    uint32_t number; /* of the agreement on its communicator */
    uint32_t offset, size;
};

struct letter {
    struct list link;
    struct weft_peer *peer;
    struct letter_header header; /* whose offset is how much has arrived */
    _Alignas(uint64_t) char data[];
};

static inline bool letter_is_whole(const struct letter *letter)
{
    return letter->header.offset == letter->header.size;
}

/* With zeros for data. NULL when memory has run out. */
struct letter *letter_create(size_t size);

/* `contents` may be NULL. Only its data is sent. */
void letter_send(struct weft_peer *peer, struct roster_header address, uint32_t number,
                 const struct letter *contents);

/* Adds a frame to its letter in the list, and gives that. */
int letter_collect(struct list *letters, struct weft_peer *peer, const struct letter_header *header,
                   const void *data, size_t size, struct letter **collected);
