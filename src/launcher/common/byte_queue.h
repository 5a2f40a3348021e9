/* A growing queue of bytes, for what waits to be written or parsed. */
#pragma once

#include "base/compiler.h"

struct byte_queue {
    char *memory;
    size_t start, size, capacity;
};

static inline char *byte_queue_front(const struct byte_queue *queue)
{
    return queue->memory + queue->start;
}

void byte_queue_append(struct byte_queue *queue, const void *bytes, size_t size);

/* The bytes stay where they are until the next append. */
void byte_queue_consume(struct byte_queue *queue, size_t size);
void byte_queue_clear(struct byte_queue *queue);

enum read_result { READ_SOME, READ_NOTHING, READ_END };

/* Appends what one read gives. An error counts as the end, and leaves errno set. */
enum read_result byte_queue_read(struct byte_queue *queue, int descriptor);
