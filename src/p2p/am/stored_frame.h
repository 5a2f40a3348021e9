/* A copy of a frame, in a backlog or an out-of-order queue. */
#pragma once

#include "p2p/am/active_message.h"

struct stored_frame {
    struct list link;
    size_t size;
    char header[WEFT_HEADER_LIMIT];
    uint8_t kind;
    bool is_expendable; /* in a backlog: the rank may finalize without sending it */
    char data[];
};

/* NULL when memory has run out. */
struct stored_frame *stored_frame_create(uint8_t kind, const void *header,
                                         const struct am_payload *payload);
