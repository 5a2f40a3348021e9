#include "launcher/common/byte_queue.h"

#include "launcher/common/fatal.h"

#include <assert.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

void byte_queue_append(struct byte_queue *queue, const void *bytes, size_t size)
{
    if (size == 0)
        return;
    if (queue->start + queue->size + size > queue->capacity) {
        if (queue->size > 0)
            memmove(queue->memory, byte_queue_front(queue), queue->size);
        queue->start = 0;
        /* Half stays free, so that moving costs a constant for each byte. */
        queue->capacity = MAX(queue->capacity, 2 * (queue->size + size));
        queue->memory = xreallocarray(queue->memory, queue->capacity, 1);
    }
    memcpy(byte_queue_front(queue) + queue->size, bytes, size);
    queue->size += size;
}

void byte_queue_consume(struct byte_queue *queue, size_t size)
{
    assert(size <= queue->size);
    queue->size -= size;
    queue->start = queue->size > 0 ? queue->start + size : 0;
}

void byte_queue_clear(struct byte_queue *queue)
{
    free(queue->memory);
    *queue = (struct byte_queue){0};
}

enum read_result byte_queue_read(struct byte_queue *queue, int descriptor)
{
    static char bytes[64 * KIB];
    errno = 0;
    ssize_t got = read(descriptor, bytes, sizeof bytes);
    if (got <= 0)
        return errno == EAGAIN || errno == EINTR ? READ_NOTHING : READ_END;
    byte_queue_append(queue, bytes, got);
    return READ_SOME;
}
