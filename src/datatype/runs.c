/* Lists the runs of memory behind a range of packed bytes, joining those that touch. */
#include "datatype/datatype.h"

struct listing {
    struct iovec *runs;
    int count, capacity;
    int64_t wanted; /* bytes */
};

/* These three return whether the listing goes on. */

static inline bool list_run(struct listing *listing, uintptr_t start, int64_t size)
{
    size = MIN(size, listing->wanted);
    struct iovec *end = listing->runs + listing->count;
    if (listing->count > 0 && (uintptr_t)end[-1].iov_base + end[-1].iov_len == start) {
        end[-1].iov_len += size;
    } else if (listing->count < listing->capacity) {
        *end = (struct iovec){(void *)start, size};
        listing->count++;
    } else {
        return false;
    }
    listing->wanted -= size;
    return listing->wanted > 0;
}

static bool list_loop(struct listing *listing, const struct loop *loop, uintptr_t memory,
                      int64_t offset);

static bool list_sequence(struct listing *listing, const struct sequence *sequence,
                          uintptr_t memory, int64_t offset)
{
    int64_t index = sequence_seek(sequence, offset);
    for (offset -= sequence->starts[index]; index < sequence->count; index++, offset = 0) {
        struct loop part = sequence_part(sequence, index);
        if (loop_is_run(&part)
                ? !list_run(listing, memory + part.displacement + offset, part.size - offset)
                : !list_loop(listing, &part, memory, offset))
            return false;
    }
    return true;
}

static bool list_loop(struct listing *listing, const struct loop *loop, uintptr_t memory,
                      int64_t offset)
{
    int64_t turn = offset ? offset / loop->size : 0;
    memory += loop->displacement + (uintptr_t)turn * loop->stride;
    for (offset -= turn * loop->size; turn < loop->count; turn++, offset = 0) {
        if (loop->body ? !list_sequence(listing, loop->body, memory, offset)
                       : !list_run(listing, memory + offset, loop->size - offset))
            return false;
        memory += loop->stride;
    }
    return true;
}

int64_t datatype_list(const struct datatype *type, const void *buffer, int64_t offset, int64_t size,
                      struct iovec *runs, int *count)
{
    struct listing listing = {.runs = runs, .capacity = *count, .wanted = size};
    if (size > 0 && type->contiguous) {
        list_run(&listing, (uintptr_t)datatype_start(type, buffer) + offset, size);
    } else if (size > 0) {
        struct loop endless = type->stream;
        endless.count = INT64_MAX;
        list_loop(&listing, &endless, (uintptr_t)buffer, offset);
    }
    *count = listing.count;
    return size - listing.wanted;
}
