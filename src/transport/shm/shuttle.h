/* Shuttles are fragments that stay with whoever has read them, to carry that side's next data back.
 * A CPU then writes to lines that it holds already, where a pooled fragment's lines must first be
 * taken back from their reader. That halves the traffic between the caches when data flows both
 * ways. A shuttle lies in the segment of the side that made it, and serves one pair until they
 * disconnect. */
#pragma once

#include "base/compiler.h"

enum {
    SHUTTLE_SIZE = 64 * KIB,
    SHUTTLES_PER_PEER = 8, /* that one side makes */
    SHUTTLES_PER_PROCESS = 64,
};

/* A shuttle is named by its offset in a segment, plus these marks. */
enum {
    FOREIGN_SHUTTLE = 1, /* the segment is not the namer's own */
    WHOLE_SHUTTLE = 2,   /* it has carried long data, before which only its start is backed */
};

/* The shuttles on this side of a pair, with the one that was read last on top. */
struct shuttles {
    uint32_t held, made;
    uint32_t names[2 * SHUTTLES_PER_PEER];
    uint64_t own; /* a bit for each that this side has made, wherever it is now */
};

struct shm_endpoint;

/* Places this process's shuttles from `offset` on, and returns where they end. */
size_t shuttles_lay_out(size_t offset);

/* Gives the name of a shuttle for `size` bytes, or 0. */
uint32_t shuttle_take(struct shm_endpoint *endpoint, size_t size);

/* Lets other pairs have those that this side has made. */
void shuttles_release(const struct shuttles *shuttles);

char *shuttle_data(const struct shm_endpoint *endpoint, uint32_t name);

/* Whether a shuttle of this name can have come from the peer. */
bool shuttle_is_sound(const struct shm_endpoint *endpoint, uint32_t name);

static inline void shuttle_keep(struct shuttles *shuttles, uint32_t name)
{
    shuttles->names[shuttles->held++] = name;
}
