/* Short blocks have powers of two for sizes, are cut from slabs, and are kept for good. A long
 * block is an allocation of its own, and is freed when too many are idle. */
#include "accelerator/staging.h"

#include "base/error.h"
#include "base/parameter.h"
#include "progress/progress.h"

#include <stdlib.h>

enum {
    SHORTEST_BITS = 9,
    SLAB_BITS = 19,
    SLAB_SIZE = 1 << SLAB_BITS,
    SHORT_SIZES = SLAB_BITS - SHORTEST_BITS,
    PLENTY = 32, /* pieces, for all pipelines together */
};

struct staging_pool {
    struct device *device; /* NULL once it is forgotten */
    enum staging_kind kind;
    struct list idle_short[SHORT_SIZES];
    struct list idle_long; /* the longest idle first */
    size_t idle_long_bytes, taken_bytes;
};

static struct staging_pool *pools[DEVICE_LIMIT][STAGING_KINDS];

static struct staging_block *block_of(struct list *link)
{
    return CONTAINER_OF(link, struct staging_block, link);
}

static int bits_of(size_t size)
{
    return 64 - __builtin_clzll(MAX(size, 1u << SHORTEST_BITS) - 1);
}

static struct list *idle_list(struct staging_pool *pool, size_t size)
{
    int bits = bits_of(size);
    return bits < SLAB_BITS ? &pool->idle_short[bits - SHORTEST_BITS] : &pool->idle_long;
}

static struct staging_pool *pool_of(struct device *device, enum staging_kind kind)
{
    struct staging_pool *pool = pools[device->index][kind];
    if (pool || !(pool = malloc(sizeof *pool)))
        return pool;
    *pool = (struct staging_pool){.device = device, .kind = kind};
    for (int index = 0; index < SHORT_SIZES; index++)
        list_init(&pool->idle_short[index]);
    list_init(&pool->idle_long);
    return pools[device->index][kind] = pool;
}

static void add_idle(struct staging_block *block)
{
    struct staging_pool *pool = block->pool;
    struct list *list = idle_list(pool, block->size);
    list_append(list, &block->link);
    pool->idle_long_bytes += list == &pool->idle_long ? block->size : 0;
}

static void remove_idle(struct staging_block *block)
{
    struct staging_pool *pool = block->pool;
    list_remove(&block->link);
    pool->idle_long_bytes -= idle_list(pool, block->size) == &pool->idle_long ? block->size : 0;
}

/* Long sizes are rounded up by at most a quarter. */
static int grow(struct staging_pool *pool, size_t wanted)
{
    int bits = bits_of(wanted);
    size_t size = bits <= SLAB_BITS ? (size_t)1 << bits : round_up(wanted, (size_t)1 << (bits - 3));
    size_t total = MAX(size, SLAB_SIZE);
    bool pinned = pool->kind == STAGING_PINNED;
    uintptr_t address;
    TRY(driver->allocate(pool->device->context, total, pinned, &address));
    char *start = pinned ? (char *)address : address_with_tag(address, pool->device->index, false);
    for (size_t offset = 0; offset < total; offset += size) {
        struct staging_block *block = malloc(sizeof *block);
        if (!block)
            return fail_no_memory("staging memory for a GPU");
        *block = (struct staging_block){.start = start + offset, .size = size, .pool = pool};
        add_idle(block);
    }
    return 0;
}

/* The one that came back last, of those that fit without much waste. */
static struct staging_block *find_idle(struct staging_pool *pool, size_t size)
{
    struct list *list = idle_list(pool, size);
    for (struct list *link = list->previous; link != list; link = link->previous)
        if (block_of(link)->size >= size && block_of(link)->size <= (size_t)1 << bits_of(size))
            return block_of(link);
    return NULL;
}

int staging_take(struct device *device, enum staging_kind kind, size_t size,
                 struct staging_block **block)
{
    vci_upgrade();
    struct staging_pool *pool = pool_of(device, kind);
    *block = NULL;
    if (!pool || size > INT64_MAX / 2)
        return fail_no_memory("staging memory for a GPU");
    while (!(*block = find_idle(pool, size)))
        TRY(grow(pool, size));
    remove_idle(*block);
    pool->taken_bytes += (*block)->size;
    return 0;
}

static bool has_too_much(const struct staging_pool *pool)
{
    return pool && pool->idle_long_bytes > (size_t)parameters.gpu_pool_limit;
}

static void free_longest_idle(struct staging_pool *pool)
{
    struct staging_block *block = block_of(pool->idle_long.next);
    void *context = pool->device->context;
    struct allocation probe = pool->device->probe;
    bool pinned = pool->kind == STAGING_PINNED;
    remove_idle(block);
    vci_set needs = vci_pause();
    if (!allocation_is_freed(&probe))
        driver->release(context, address_without_tag(block->start), pinned);
    vci_resume(needs);
    free(block);
}

static enum task_outcome trim(struct task *task)
{
    (void)task;
    for (unsigned index = 0; index < device_count; index++)
        for (int kind = 0; kind < STAGING_KINDS; kind++)
            while (has_too_much(pools[index][kind]))
                free_longest_idle(pools[index][kind]);
    return TASK_FINISHED;
}

/* It lets go of the lock, as one that calls the program does. */
static struct task trim_task = {.run = trim, .calls_program = true};

static void free_if_unused(struct staging_pool *pool)
{
    if (pool->taken_bytes == 0)
        free(pool);
}

void staging_give(struct staging_block *block)
{
    if (!block)
        return;
    vci_upgrade();
    struct staging_pool *pool = block->pool;
    pool->taken_bytes -= block->size;
    if (!pool->device) {
        free(block);
        free_if_unused(pool);
        return;
    }
    add_idle(block);
    if (has_too_much(pool))
        progress_defer(&trim_task);
}

size_t staging_piece_size(enum staging_kind kind)
{
    enum { DEVICE_FACTOR = 64 }; /* about how much faster it copies than the link to the host */
    return (size_t)parameters.gpu_piece_size * (kind == STAGING_PINNED ? 1 : DEVICE_FACTOR);
}

bool staging_is_scarce(const struct device *device, enum staging_kind kind)
{
    const struct staging_pool *pool = pools[device->index][kind];
    size_t pieces = kind == STAGING_PINNED ? PLENTY : PLENTY / 8;
    return pool && pool->taken_bytes >= pieces * staging_piece_size(kind);
}

static void free_records(struct list *list)
{
    LIST_FOR_EACH_SAFE (link, list)
        free(block_of(link));
}

void staging_forget(const struct device *device)
{
    for (int kind = 0; kind < STAGING_KINDS; kind++) {
        struct staging_pool *pool = pools[device->index][kind];
        if (!pool)
            continue;
        pools[device->index][kind] = NULL;
        for (int index = 0; index < SHORT_SIZES; index++)
            free_records(&pool->idle_short[index]);
        free_records(&pool->idle_long);
        pool->device = NULL;
        free_if_unused(pool);
    }
}
