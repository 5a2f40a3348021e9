/* A hash table from keys to first-in, first-out queues, whose links live inside their items. */
#pragma once

#include "base/list.h"

struct queue_table {
    struct queue_slot *slots; /* NULL in a table that is not in use */
    size_t used;
    unsigned shift; /* 64, less the logarithm of the number of slots */
};

/* Both fail only when memory runs out, and then leave the table as it was. */
bool queue_table_init(struct queue_table *table, size_t expected_keys);
bool queue_table_append(struct queue_table *table, uint64_t key, struct list *link);

/* The oldest item with this key, or NULL. */
struct list *queue_table_first(const struct queue_table *table, uint64_t key);

void queue_table_remove(struct queue_table *table, uint64_t key, struct list *link);
void queue_table_destroy(struct queue_table *table);
