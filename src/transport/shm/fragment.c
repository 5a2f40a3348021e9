/* The pools of fragments that carry data too long for a cell. A fragment is free again once the
 * receiver has consumed the cell that refers to it, so returning one costs the receiver nothing. */
#include "base/parameter.h"
#include "transport/shm/shm.h"

#include <assert.h>
#include <stdlib.h>

struct shm_fragment_pool {
    struct shm_fragment *free;
    struct shm_fragment *records; /* for the maximum */
    uint32_t count;
    size_t size, offset;
};

enum { EAGER, LARGE, POOLS };
static struct shm_fragment_pool pools[POOLS];

/* Places the pools from `offset` on, and returns where they end. */
size_t shm_fragments_lay_out(size_t offset)
{
    pools[EAGER].size = round_up((size_t)parameters.shm_eager_fragment_size, CACHE_LINE);
    pools[LARGE].size = round_up((size_t)parameters.shm_large_fragment_size, CACHE_LINE);
    for (int i = 0; i < POOLS; i++) {
        pools[i].offset = offset;
        offset += pools[i].size * (size_t)parameters.shm_fragments_max;
    }
    return offset;
}

void shm_fragments_stop(void)
{
    for (int i = 0; i < POOLS; i++) {
        free(pools[i].records);
        pools[i] = (struct shm_fragment_pool){0};
    }
}

static void return_to_pool(struct shm_fragment *fragment)
{
    fragment->next = fragment->pool->free;
    fragment->pool->free = fragment;
}

static void grow(struct shm_fragment_pool *pool)
{
    int64_t step =
        pool->count ? parameters.shm_fragments_increment : parameters.shm_fragments_initial;
    uint32_t count = (uint32_t)MIN(pool->count + step, parameters.shm_fragments_max);
    if (!pool->records)
        pool->records = calloc((size_t)parameters.shm_fragments_max, sizeof *pool->records);
    if (!pool->records || count == pool->count ||
        !shm_segment_back(pool->offset + pool->count * pool->size,
                          (count - pool->count) * pool->size))
        return;
    for (uint32_t i = count; i-- > pool->count;) {
        pool->records[i].pool = pool;
        pool->records[i].offset = (uint32_t)(pool->offset + i * pool->size);
        return_to_pool(&pool->records[i]);
    }
    pool->count = count;
}

void shm_fragments_reclaim(struct shm_endpoint *endpoint, uint64_t consumed)
{
    while (endpoint->oldest && endpoint->oldest->position < consumed) {
        struct shm_fragment *fragment = endpoint->oldest;
        endpoint->oldest = fragment->next;
        if (fragment->pool) {
            assert(endpoint->fragments_held > 0);
            endpoint->fragments_held--;
            return_to_pool(fragment);
        } else {
            endpoint->spare_in_flight = false;
        }
    }
}

/* Acquire: the receiver has finished reading what we are about to overwrite. */
static void reclaim(struct shm_endpoint *endpoint)
{
    if (endpoint && endpoint->oldest)
        shm_fragments_reclaim(endpoint,
                              atomic_load_explicit(&endpoint->out->consumed, memory_order_acquire));
}

static void replenish(struct shm_fragment_pool *pool)
{
    for (uint32_t i = 0; !pool->free && i < shm.endpoint_count; i++)
        reclaim(shm.endpoints[i]);
}

/* The next message is likely to be like the last. While that is on its way, get the lines of the
 * next fragment back from the CPU that read them. */
void shm_fragment_prefetch_next(size_t size)
{
    struct shm_fragment_pool *pool = &pools[EAGER];
    if (size > pool->size)
        return;
    replenish(pool);
    for (size_t at = 0; pool->free && at < size; at += CACHE_LINE)
        prefetch_to_write((char *)shm.control + pool->free->offset + at);
}

static struct shm_fragment *take_pooled(struct shm_endpoint *endpoint,
                                        struct shm_fragment_pool *pool)
{
    replenish(pool);
    if (!pool->free)
        grow(pool);
    struct shm_fragment *fragment = pool->free;
    if (fragment) {
        pool->free = fragment->next;
        endpoint->fragments_held++;
    }
    return fragment;
}

static struct shm_fragment *take_spare(struct shm_endpoint *endpoint)
{
    if (!endpoint->spare_backed &&
        !shm_segment_back(endpoint->ring_offset + spare_offset(&shm.layout), shm.layout.spare_size))
        shm_abort_job("make a fragment in shared memory");
    endpoint->spare_backed = true;
    endpoint->spare_in_flight = true;
    return &endpoint->spare;
}

/* For the cell at `produced`. NULL only while the peer has cells to consume. */
struct shm_fragment *shm_fragment_take(struct shm_endpoint *endpoint, size_t size)
{
    uint32_t share = (uint32_t)(parameters.shm_fragments_max + 3) / 4;
    if (endpoint->fragments_held >= share)
        reclaim(endpoint);
    if (endpoint->fragments_held >= share)
        return NULL;
    struct shm_fragment *fragment = take_pooled(endpoint, &pools[size > pools[EAGER].size]);
    if (!fragment && !endpoint->spare_in_flight)
        fragment = take_spare(endpoint);
    if (!fragment)
        return NULL;
    fragment->position = endpoint->produced;
    fragment->next = NULL;
    *(endpoint->oldest ? &endpoint->newest->next : &endpoint->oldest) = fragment;
    endpoint->newest = fragment;
    return fragment;
}
