#include "p2p/matching/queue_table.h"

#include <stdlib.h>

/* Open addressing with linear probing. A queue is a ring of links without a head. */
struct queue_slot {
    uint64_t key;
    struct list *first; /* NULL in a free slot */
};

static size_t capacity_of(const struct queue_table *table)
{
    return (size_t)1 << (64 - table->shift);
}

/* Fibonacci hashing spreads consecutive tags evenly. */
static size_t home_of(const struct queue_table *table, uint64_t key)
{
    return key * 0x9e3779b97f4a7c15 >> table->shift;
}

/* The key's slot, or the free one where it belongs. */
static struct queue_slot *find(const struct queue_table *table, uint64_t key)
{
    size_t at = home_of(table, key), mask = capacity_of(table) - 1;
    while (table->slots[at].first && table->slots[at].key != key)
        at = (at + 1) & mask;
    return &table->slots[at];
}

bool queue_table_init(struct queue_table *table, size_t expected_keys)
{
    *table = (struct queue_table){.shift = 64 - 6};
    while (capacity_of(table) < 2 * expected_keys)
        table->shift--;
    table->slots = calloc(capacity_of(table), sizeof *table->slots);
    return table->slots != NULL;
}

static bool grow(struct queue_table *table)
{
    struct queue_table larger;
    if (!queue_table_init(&larger, capacity_of(table)))
        return false;
    for (size_t at = 0; at < capacity_of(table); at++)
        if (table->slots[at].first)
            *find(&larger, table->slots[at].key) = table->slots[at];
    larger.used = table->used;
    free(table->slots);
    *table = larger;
    return true;
}

bool queue_table_append(struct queue_table *table, uint64_t key, struct list *link)
{
    if (2 * table->used >= capacity_of(table) && !grow(table))
        return false;
    struct queue_slot *slot = find(table, key);
    if (slot->first) {
        list_append(slot->first, link);
    } else {
        list_init(link);
        *slot = (struct queue_slot){key, link};
        table->used++;
    }
    return true;
}

struct list *queue_table_first(const struct queue_table *table, uint64_t key)
{
    return find(table, key)->first;
}

/* Moves later keys back into the gap, where their probes would otherwise stop. */
static void vacate(struct queue_table *table, size_t gap)
{
    size_t mask = capacity_of(table) - 1;
    for (size_t at = (gap + 1) & mask; table->slots[at].first; at = (at + 1) & mask) {
        if (((at - home_of(table, table->slots[at].key)) & mask) >= ((at - gap) & mask)) {
            table->slots[gap] = table->slots[at];
            gap = at;
        }
    }
    table->slots[gap].first = NULL;
    table->used--;
}

void queue_table_remove(struct queue_table *table, uint64_t key, struct list *link)
{
    struct queue_slot *slot = find(table, key);
    if (link->next == link) {
        vacate(table, (size_t)(slot - table->slots));
        return;
    }
    if (slot->first == link)
        slot->first = link->next;
    list_remove(link);
}

void queue_table_destroy(struct queue_table *table)
{
    free(table->slots);
    table->slots = NULL;
}
