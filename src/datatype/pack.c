/* Packs, unpacks and copies typed data, by walking the type's dataloop. Only the first and the
 * last iteration of a loop can be partial; all others take the fast path. */
#include "datatype/block_copy.h"
#include "datatype/datatype.h"

#include <assert.h>

enum pack_direction { PACK, UNPACK };

enum {
    SMALL_ITERATION = 128, /* packed bytes, up to which iterations are moved in batches */
    BATCH = 64,            /* iterations, few enough to stay in the first-level cache */
    LONG_RUN = 512,        /* bytes, from which a copy from type to type goes run by run */
    BOUNCE_SIZE = 4 * KIB
};

static ALWAYS_INLINE void move_run(enum pack_direction direction, uintptr_t memory,
                                   uintptr_t packed, int64_t size)
{
    block_copy(direction == PACK ? packed : memory, direction == PACK ? memory : packed, size);
}

static void move_iterations(enum pack_direction direction, const struct dataloop *loop,
                            struct strided_address memory, struct strided_address packed,
                            int64_t count);

/* Moves the parts from `first` up to `end`, whole. */
static void move_parts(enum pack_direction direction, const struct dataloop_sequence *sequence,
                       int64_t first, int64_t end, uintptr_t memory, uintptr_t packed)
{
    if (sequence->run_size) {
        (direction == PACK ? blocks_gather : blocks_scatter)(
            packed, memory, sequence->displacements + first, sequence->run_size, end - first);
        return;
    }
    for (int64_t index = first; index < end; index++) {
        struct dataloop part = sequence_part(sequence, index);
        uintptr_t start = memory + part.displacement;
        if (dataloop_is_run(&part))
            move_run(direction, start, packed, part.size);
        else
            move_iterations(direction, &part, (struct strided_address){start, part.stride},
                            (struct strided_address){packed, part.size}, part.count);
        packed += part.count * part.size;
    }
}

/* Moves the first block of every copy of a sequence, then the second, and so on. So an array of
 * small structs costs a few long strided copies, not a walk through the tree for each struct. */
static void move_batch(enum pack_direction direction, const struct dataloop_sequence *sequence,
                       struct strided_address memory, struct strided_address packed, int64_t count)
{
    for (int64_t index = 0; index < sequence->count; index++) {
        struct dataloop part = sequence_part(sequence, index);
        struct strided_address blocks = {memory.first + part.displacement, memory.stride};
        for (int64_t iteration = 0; iteration < part.count; iteration++) {
            move_iterations(direction, &part, blocks, packed, count);
            blocks.first += part.stride;
            packed.first += part.size;
        }
    }
}

/* Moves whole iterations of a loop, which lie at the given addresses. */
static void move_iterations(enum pack_direction direction, const struct dataloop *loop,
                            struct strided_address memory, struct strided_address packed,
                            int64_t count)
{
    if (!loop->body) {
        blocks_copy(direction == PACK ? packed : memory, direction == PACK ? memory : packed,
                    loop->size, count);
        return;
    }
    while (count > 0) {
        int64_t batch = loop->size <= SMALL_ITERATION && count >= 4 ? MIN(count, BATCH) : 1;
        if (batch > 1)
            move_batch(direction, loop->body, memory, packed, batch);
        else
            move_parts(direction, loop->body, 0, loop->body->count, memory.first, packed.first);
        memory.first += batch * memory.stride;
        packed.first += batch * packed.stride;
        count -= batch;
    }
}

static void move_loop(enum pack_direction direction, const struct dataloop *loop, uintptr_t memory,
                      int64_t offset, uintptr_t packed, int64_t size);

/* Moves a part of one iteration, which lies at `memory`. */
static void move_partial_iteration(enum pack_direction direction,
                                   const struct dataloop_sequence *body, uintptr_t memory,
                                   int64_t offset, uintptr_t packed, int64_t size)
{
    if (!body) {
        move_run(direction, memory + offset, packed, size);
        return;
    }
    int64_t first = sequence_seek(body, offset), last = sequence_seek(body, offset + size - 1);
    struct dataloop part = sequence_part(body, first);
    int64_t head = MIN(size, body->starts[first + 1] - offset);
    move_loop(direction, &part, memory, offset - body->starts[first], packed, head);
    if (last == first)
        return;
    move_parts(direction, body, first + 1, last, memory, packed + head);
    int64_t done = body->starts[last] - offset;
    part = sequence_part(body, last);
    move_loop(direction, &part, memory, 0, packed + done, size - done);
}

static void move_loop(enum pack_direction direction, const struct dataloop *loop, uintptr_t memory,
                      int64_t offset, uintptr_t packed, int64_t size)
{
    assert(loop->size > 0);
    memory += loop->displacement;
    if (offset >= loop->size) {
        memory += (uintptr_t)(offset / loop->size) * loop->stride;
        offset %= loop->size;
    }
    if (offset > 0) {
        int64_t head = MIN(size, loop->size - offset);
        move_partial_iteration(direction, loop->body, memory, offset, packed, head);
        memory += loop->stride;
        packed += head;
        size -= head;
    }
    if (size >= loop->size) {
        int64_t count = size / loop->size;
        move_iterations(direction, loop, (struct strided_address){memory, loop->stride},
                        (struct strided_address){packed, loop->size}, count);
        memory += (uintptr_t)count * loop->stride;
        packed += count * loop->size;
        size -= count * loop->size;
    }
    if (size > 0)
        move_partial_iteration(direction, loop->body, memory, 0, packed, size);
}

void datatype_pack(const struct datatype *type, const void *buffer, int64_t offset, void *packed,
                   int64_t size)
{
    assert(offset >= 0 && size >= 0);
    if (size == 0)
        return;
    if (type->contiguous)
        copy_bytes(packed, datatype_start(type, buffer) + offset, size);
    else
        move_loop(PACK, &type->buffer_loop, (uintptr_t)buffer, offset, (uintptr_t)packed, size);
}

void datatype_unpack(const struct datatype *type, void *buffer, int64_t offset, const void *packed,
                     int64_t size)
{
    assert(offset >= 0 && size >= 0);
    if (size == 0)
        return;
    if (type->contiguous)
        copy_bytes(datatype_start(type, buffer) + offset, packed, size);
    else
        move_loop(UNPACK, &type->buffer_loop, (uintptr_t)buffer, offset, (uintptr_t)packed, size);
}

/* Takes each run of the `listed` buffer as the packed form of that much of the other. */
static void move_run_by_run(enum pack_direction direction, const struct datatype *type,
                            const void *buffer, const struct datatype *listed_type,
                            const void *listed, int64_t offset, int64_t size)
{
    for (int64_t end = offset + size; offset < end;) {
        struct iovec runs[BATCH];
        int count = BATCH;
        datatype_to_iovec(listed_type, listed, offset, end - offset, runs, &count);
        for (int index = 0; index < count; index++) {
            int64_t length = (int64_t)runs[index].iov_len;
            move_loop(direction, &type->buffer_loop, (uintptr_t)buffer, offset,
                      (uintptr_t)runs[index].iov_base, length);
            offset += length;
        }
    }
}

static bool is_plain_vector(const struct datatype *type, int64_t offset, int64_t size)
{
    return !type->buffer_loop.body && offset % type->buffer_loop.size == 0 &&
           size % type->buffer_loop.size == 0;
}

static struct strided_address strided_from(const struct dataloop *loop, const void *buffer,
                                           int64_t offset)
{
    uintptr_t skipped = (uintptr_t)(offset / loop->size) * loop->stride;
    return (struct strided_address){(uintptr_t)buffer + loop->displacement + skipped, loop->stride};
}

static NOINLINE void copy_noncontiguous(const struct datatype *from_type, const void *from,
                                        const struct datatype *to_type, void *to, int64_t offset,
                                        int64_t size)
{
    int64_t block = from_type->buffer_loop.size;
    if (block == to_type->buffer_loop.size && is_plain_vector(from_type, offset, size) &&
        !to_type->buffer_loop.body) {
        blocks_copy(strided_from(&to_type->buffer_loop, to, offset),
                    strided_from(&from_type->buffer_loop, from, offset), block, size / block);
    } else if (from_type->size / from_type->runs >= LONG_RUN) {
        move_run_by_run(UNPACK, to_type, to, from_type, from, offset, size);
    } else if (to_type->size / to_type->runs >= LONG_RUN) {
        move_run_by_run(PACK, from_type, from, to_type, to, offset, size);
    } else {
        char bounce[BOUNCE_SIZE];
        for (int64_t done = 0; done < size; done += BOUNCE_SIZE) {
            int64_t piece = MIN(size - done, BOUNCE_SIZE);
            datatype_pack(from_type, from, offset + done, bounce, piece);
            datatype_unpack(to_type, to, offset + done, bounce, piece);
        }
    }
}

void datatype_copy(const struct datatype *from_type, const void *from,
                   const struct datatype *to_type, void *to, int64_t offset, int64_t size)
{
    assert(offset >= 0 && size >= 0);
    if (size == 0 || (from == to && from_type == to_type))
        return;
    if (from_type->contiguous)
        datatype_unpack(to_type, to, offset, datatype_start(from_type, from) + offset, size);
    else if (to_type->contiguous)
        datatype_pack(from_type, from, offset, datatype_start(to_type, to) + offset, size);
    else
        copy_noncontiguous(from_type, from, to_type, to, offset, size);
}
