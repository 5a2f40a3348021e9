/* The records of the ranks that this process has dealt with on a window. A rank's first slot is its
 * low bits, so a table with a slot for each rank has no collisions. */
#include "rma/protocol.h"

#include <limits.h>
#include <stdlib.h>

/* Fills the empty slots, so that the fast path needs only one comparison. */
static struct rma_peer no_peer = {.rank = INT_MIN};

/* After a collision the search goes on at a hashed slot, as ranks often differ by a power of two.
 */
static struct rma_peer **slot_of(const struct rma_peer_table *table, int rank)
{
    uint32_t slot = (uint32_t)rank, next = (uint32_t)(slot * UINT64_C(0x9e3779b97f4a7c15) >> 32);
    for (;; slot = next++) {
        struct rma_peer **found = &table->slots[slot & table->mask];
        if (*found == &no_peer || (*found)->rank == rank)
            return found;
    }
}

static void fill(struct rma_peer_table *table, struct rma_peer **slots, uint32_t capacity)
{
    table->slots = slots;
    table->mask = capacity - 1;
    for (uint32_t slot = 0; slot < capacity; slot++)
        slots[slot] = &no_peer;
    LIST_FOR_EACH (link, &table->all)
        *slot_of(table, rma_peer_at(link)->rank) = rma_peer_at(link);
}

static void free_slots(struct rma_peer_table *table)
{
    if (table->slots != table->first_slots)
        free(table->slots);
}

static bool make_room(struct rma_peer_table *table, int ranks)
{
    uint32_t capacity = table->mask + 1;
    if (table->count < capacity / 2 || capacity >= (uint32_t)ranks)
        return true;
    struct rma_peer **slots = reallocarray(NULL, 2 * (size_t)capacity, sizeof(struct rma_peer *));
    if (!slots)
        return false;
    free_slots(table);
    fill(table, slots, 2 * capacity);
    return true;
}

static void insert(struct rma_peer_table *table, struct rma_peer *other, int rank)
{
    *other = (struct rma_peer){.rank = rank};
    list_init(&other->out.fetches);
    list_init(&other->out.large_transfers);
    list_init(&other->out.device_copies);
    list_init(&other->in.early_frames);
    list_append(&table->all, &other->link);
    *slot_of(table, rank) = other;
    table->count++;
}

void window_peers_init(struct window *window)
{
    struct rma_peer_table *table = &window->peers;
    list_init(&table->all);
    fill(table, table->first_slots, COUNT_OF(table->first_slots));
    insert(table, &window->self, window->rank);
}

void window_peers_free(struct window *window)
{
    LIST_FOR_EACH_SAFE (link, &window->peers.all) {
        struct rma_peer *other = rma_peer_at(link);
        rma_peer_cleanup(other);
        if (other != &window->self)
            free(other);
    }
    free_slots(&window->peers);
}

struct rma_peer *window_known_peer(const struct window *window, int rank)
{
    struct rma_peer *found = *slot_of(&window->peers, rank);
    return found == &no_peer ? NULL : found;
}

void rma_peer_take_part(const struct window *window, struct rma_peer *other)
{
    struct rma_part part = window_part(window, other->rank);
    other->size = part.size;
    other->unit = part.unit;
    other->window_number = part.window_number;
    if (window->control) {
        other->base = (char *)window->control + part.offset;
        other->reachable = true;
    }
}

struct rma_peer *window_find_or_add_peer(struct window *window, int rank)
{
    if (rank >= window->size)
        return NULL;
    struct rma_peer *other = window_known_peer(window, rank);
    if (other)
        return other;
    if (!make_room(&window->peers, window->size) || !(other = malloc(sizeof *other)))
        return NULL;
    insert(&window->peers, other, rank);
    rma_peer_take_part(window, other);
    return other;
}

int window_refuse_peer(const struct window *window, int rank)
{
    if (rank < window->size)
        return fail_no_memory("the state of a window's target");
    return fail(WEFT_ERR_RANK, "there is no rank %d in a window of %d; use one from 0 to %d", rank,
                window->size, window->size - 1);
}
