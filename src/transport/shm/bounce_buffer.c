#include "transport/shm/shm.h"

#include <assert.h>

/* Short data is worth one bounce buffer to a peer, but not one for each message of a burst. */
enum { FULL_BUFFER_THRESHOLD = 4 * KIB };

/* A peer that has sent fewer frames is unlikely to send a bounce buffer back, or to use it again.
 */
enum { FRAMES_BEFORE_CREATING = 3 };

static uint32_t first_offset;
static uint64_t in_use; /* a bit for each of this process's bounce buffers */

_Static_assert(BOUNCE_PER_PROCESS == 64, "one word holds a bit for each");

size_t shm_bounce_lay_out(size_t offset)
{
    first_offset = (uint32_t)offset;
    in_use = 0;
    return offset + (size_t)BOUNCE_PER_PROCESS * BOUNCE_SIZE;
}

static uint32_t offset_of_first(uint64_t bits)
{
    return first_offset + (uint32_t)__builtin_ctzll(bits) * BOUNCE_SIZE;
}

static NOINLINE uint32_t create(struct shm_bounce_buffers *bounce_buffers)
{
    uint64_t bit = ~in_use & (in_use + 1);
    if (!bit || !shm_segment_back(offset_of_first(bit), FULL_BUFFER_THRESHOLD)) {
        bounce_buffers->made = BOUNCE_PER_PEER; /* so as not to try again */
        return 0;
    }
    bounce_buffers->made++;
    bounce_buffers->own |= bit;
    in_use |= bit;
    return offset_of_first(bit);
}

void shm_bounce_release(const struct shm_bounce_buffers *bounce_buffers)
{
    assert((in_use & bounce_buffers->own) == bounce_buffers->own);
    for (uint64_t bits = bounce_buffers->own; bits; bits &= bits - 1)
        shm_segment_clear(offset_of_first(bits), BOUNCE_SIZE);
    in_use &= ~bounce_buffers->own;
}

static uint32_t offset_of(uint32_t id)
{
    return id & ~(uint32_t)(BOUNCE_IN_PEER | BOUNCE_FULLY_BACKED);
}

/* Without the memory, the bounce buffer stays for short data. */
static NOINLINE uint32_t back_fully(struct shm_endpoint *endpoint, uint32_t id)
{
    int segment = id & BOUNCE_IN_PEER ? endpoint->segment : shm.segment;
    if (shm_segment_back_in(segment, offset_of(id), BOUNCE_SIZE))
        return id | BOUNCE_FULLY_BACKED;
    shm_bounce_keep(&endpoint->bounce_buffers, id);
    return 0;
}

static uint32_t take_any(struct shm_endpoint *endpoint, bool is_long)
{
    struct shm_bounce_buffers *bounce_buffers = &endpoint->bounce_buffers;
    if (bounce_buffers->held > 0)
        return bounce_buffers->ids[--bounce_buffers->held];
    uint32_t limit = is_long ? BOUNCE_PER_PEER : 1;
    return bounce_buffers->made < limit && endpoint->consumed >= FRAMES_BEFORE_CREATING
               ? create(bounce_buffers)
               : 0;
}

uint32_t shm_bounce_take(struct shm_endpoint *endpoint, size_t size)
{
    bool is_long = size >= FULL_BUFFER_THRESHOLD;
    uint32_t id = size <= BOUNCE_SIZE ? take_any(endpoint, is_long) : 0;
    return id && is_long && !(id & BOUNCE_FULLY_BACKED) ? back_fully(endpoint, id) : id;
}

char *shm_bounce_data(const struct shm_endpoint *endpoint, uint32_t id)
{
    return (char *)(id & BOUNCE_IN_PEER ? endpoint->control : shm.control) + offset_of(id);
}

bool shm_bounce_is_valid(const struct shm_endpoint *endpoint, uint32_t id)
{
    if (endpoint->bounce_buffers.held == COUNT_OF(endpoint->bounce_buffers.ids))
        return false;
    uint32_t offset = offset_of(id);
    if (id & BOUNCE_IN_PEER)
        return (uint64_t)offset + BOUNCE_SIZE <= endpoint->layout.base_size;
    uint32_t index = (offset - first_offset) / BOUNCE_SIZE;
    return index < BOUNCE_PER_PROCESS && endpoint->bounce_buffers.own >> index & 1 &&
           (offset - first_offset) % BOUNCE_SIZE == 0;
}
