#include "transport/shm/shm.h"

/* Shorter data is worth one shuttle to a peer, but not one for each message of a burst. */
enum { WORTH_MANY_SHUTTLES = 4 * KIB };

static uint32_t first_offset, next_offset;

size_t shuttles_lay_out(size_t offset)
{
    first_offset = next_offset = (uint32_t)offset;
    return offset + (size_t)SHUTTLES_PER_PROCESS * SHUTTLE_SIZE;
}

static NOINLINE uint32_t make(struct shuttles *shuttles)
{
    if (next_offset == first_offset + SHUTTLES_PER_PROCESS * SHUTTLE_SIZE ||
        !segment_back(next_offset, SHUTTLE_SIZE)) {
        shuttles->made = SHUTTLES_PER_PEER; /* so as not to try again */
        return 0;
    }
    shuttles->made++;
    next_offset += SHUTTLE_SIZE;
    return next_offset - SHUTTLE_SIZE;
}

uint32_t shuttle_take(struct shm_endpoint *endpoint, size_t size)
{
    struct shuttles *shuttles = &endpoint->shuttles;
    if (size > SHUTTLE_SIZE)
        return 0;
    if (shuttles->held > 0)
        return shuttles->names[--shuttles->held];
    /* A peer that has sent nothing is unlikely to send a shuttle back. */
    uint32_t worth = size >= WORTH_MANY_SHUTTLES ? SHUTTLES_PER_PEER : 1;
    return shuttles->made < worth && endpoint->consumed > 0 ? make(shuttles) : 0;
}

char *shuttle_data(const struct shm_endpoint *endpoint, uint32_t name)
{
    char *segment = (char *)(name & FOREIGN_SHUTTLE ? endpoint->mailbox : shm.mailbox);
    return segment + (name & ~(uint32_t)FOREIGN_SHUTTLE);
}

bool shuttle_is_sound(const struct shm_endpoint *endpoint, uint32_t name)
{
    if (endpoint->shuttles.held == COUNT_OF(endpoint->shuttles.names))
        return false;
    if (name & FOREIGN_SHUTTLE)
        return (uint64_t)name - FOREIGN_SHUTTLE + SHUTTLE_SIZE <= endpoint->layout.base_size;
    return name >= first_offset && name < next_offset && (name - first_offset) % SHUTTLE_SIZE == 0;
}
