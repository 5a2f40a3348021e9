#include "transport/shm/shm.h"

/* Short data is worth one shuttle to a peer, but not one for each message of a burst. */
enum { SHORTEST_LONG_DATA = 4 * KIB };

static uint32_t first_offset;
static uint64_t in_use; /* a bit for each of this process's shuttles */

_Static_assert(SHUTTLES_PER_PROCESS == 64, "one word holds a bit for each");

size_t shuttles_lay_out(size_t offset)
{
    first_offset = (uint32_t)offset;
    in_use = 0;
    return offset + (size_t)SHUTTLES_PER_PROCESS * SHUTTLE_SIZE;
}

static uint32_t offset_of_first(uint64_t bits)
{
    return first_offset + (uint32_t)__builtin_ctzll(bits) * SHUTTLE_SIZE;
}

static NOINLINE uint32_t make(struct shuttles *shuttles)
{
    uint64_t bit = ~in_use & (in_use + 1);
    if (!bit || !segment_back(offset_of_first(bit), SHORTEST_LONG_DATA)) {
        shuttles->made = SHUTTLES_PER_PEER; /* so as not to try again */
        return 0;
    }
    shuttles->made++;
    shuttles->own |= bit;
    in_use |= bit;
    return offset_of_first(bit);
}

void shuttles_release(const struct shuttles *shuttles)
{
    for (uint64_t bits = shuttles->own; bits; bits &= bits - 1)
        segment_clear(offset_of_first(bits), SHUTTLE_SIZE);
    in_use &= ~shuttles->own;
}

static uint32_t offset_of(uint32_t name)
{
    return name & ~(uint32_t)(FOREIGN_SHUTTLE | WHOLE_SHUTTLE);
}

/* Without the memory, the shuttle stays for short data. */
static NOINLINE uint32_t make_whole(struct shm_endpoint *endpoint, uint32_t name)
{
    int segment = name & FOREIGN_SHUTTLE ? endpoint->segment : shm.segment;
    if (segment_back_in(segment, offset_of(name), SHUTTLE_SIZE))
        return name | WHOLE_SHUTTLE;
    shuttle_keep(&endpoint->shuttles, name);
    return 0;
}

static uint32_t take_any(struct shm_endpoint *endpoint, bool is_long)
{
    struct shuttles *shuttles = &endpoint->shuttles;
    if (shuttles->held > 0)
        return shuttles->names[--shuttles->held];
    /* A peer that has sent nothing is unlikely to send a shuttle back. */
    uint32_t worth = is_long ? SHUTTLES_PER_PEER : 1;
    return shuttles->made < worth && endpoint->consumed > 0 ? make(shuttles) : 0;
}

uint32_t shuttle_take(struct shm_endpoint *endpoint, size_t size)
{
    bool is_long = size >= SHORTEST_LONG_DATA;
    uint32_t name = size <= SHUTTLE_SIZE ? take_any(endpoint, is_long) : 0;
    return name && is_long && !(name & WHOLE_SHUTTLE) ? make_whole(endpoint, name) : name;
}

char *shuttle_data(const struct shm_endpoint *endpoint, uint32_t name)
{
    return (char *)(name & FOREIGN_SHUTTLE ? endpoint->mailbox : shm.mailbox) + offset_of(name);
}

bool shuttle_is_sound(const struct shm_endpoint *endpoint, uint32_t name)
{
    if (endpoint->shuttles.held == COUNT_OF(endpoint->shuttles.names))
        return false;
    uint32_t offset = offset_of(name);
    if (name & FOREIGN_SHUTTLE)
        return (uint64_t)offset + SHUTTLE_SIZE <= endpoint->layout.base_size;
    uint32_t index = (offset - first_offset) / SHUTTLE_SIZE;
    return index < SHUTTLES_PER_PROCESS && endpoint->shuttles.own >> index & 1 &&
           (offset - first_offset) % SHUTTLE_SIZE == 0;
}
