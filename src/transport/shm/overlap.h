/* Overlapping the two copies of one frame. The sender publishes the cell once the head of the data
 * is written, and counts down in the cell as it writes the rest. The receiver follows it, copying
 * straight to where the data belongs. Several frames would overlap too, but each of them costs the
 * receiver two cache misses in a row. Neither side ever waits here for the other. */
#pragma once

#include "base/compiler.h"

/* Shorter frames gain little, and lose when two ranks send to each other at once. */
enum { LONGEST_PLAIN_FRAME = 8 * KIB };

/* The receiver's state. */
struct overlap {
    char *destination; /* NULL unless it follows a frame */
    uint32_t size, taken;
    uint8_t kind;
};

enum delivery {
    DELIVERED,
    ADVANCED, /* the frame is still being written */
    STUCK,    /* likewise, and nothing could be taken */
    UNSOUND,  /* a stray store in the peer has reached the cell */
};

struct cell;
struct shm_endpoint;

/* Writes the head, and notes the rest in a cell that is not yet published. */
void overlap_write_head(struct cell *cell, char *to, const char *from, size_t size);

/* For that frame, once it is published. `size` is what was left unwritten. */
void overlap_write_rest(struct cell *cell, uint32_t size);

/* Takes what has been written of a frame's `size` bytes at `data`. */
enum delivery overlap_follow(struct shm_endpoint *endpoint, const struct cell *cell,
                             const char *data, uint32_t size);
