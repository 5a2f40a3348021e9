/* Alltoalls and allgathers in the shared segment: short ones through the data slots, and long
 * ones through the pair buffers, with the same piece of every block in each round. */
#include "coll/shm/select.h"

#include <assert.h>

struct shm_exchange {
    struct coll_segment *segment;
    const struct span_blocks *send, *receive;
    struct call_signature signature;
    int64_t block_size;
    int64_t done, size; /* this round's piece */
    int64_t given;      /* the part of it that the send arguments describe */
};

static inline void pack(const struct shm_exchange *exchange, int member, char *packed)
{
    struct span block = block_at(exchange->send, member);
    datatype_pack(block.type, (void *)block.address, exchange->done, packed, exchange->given);
}

static inline void unpack(const struct shm_exchange *exchange, int member, const char *packed)
{
    struct span block = block_at(exchange->receive, member);
    datatype_unpack(block.type, (void *)block.address, exchange->done, packed, exchange->size);
}

/* The member's own block is copied while it waits for the others' flags. */
static int post_and_wait(const struct shm_exchange *exchange)
{
    struct coll_segment *segment = exchange->segment;
    coll_segment_post(segment, exchange->signature, exchange->block_size);
    struct span from = block_at(exchange->send, segment->rank);
    struct span to = block_at(exchange->receive, segment->rank);
    datatype_copy(from.type, (void *)from.address, to.type, (void *)to.address, exchange->done,
                  exchange->given);
    TRY(coll_segment_await_all(segment, segment->sequence));
    return coll_segment_check_all(segment, exchange->block_size);
}

static int through_slots(const struct shm_exchange *exchange, int blocks)
{
    struct coll_segment *segment = exchange->segment;
    int64_t size = exchange->size, own_offset = blocks == 1 ? 0 : segment->rank * size;
    TRY(coll_segment_reserve(segment, blocks * size));
    char *slot = coll_segment_data(segment, segment->rank, segment->sequence + 1, blocks * size);
    for (int index = 0; index < blocks; index++)
        pack(exchange, index, slot + index * size);
    TRY(post_and_wait(exchange));
    for (int member = 0; member < segment->size; member++)
        if (member != segment->rank)
            unpack(exchange, member,
                   coll_segment_data(segment, member, segment->sequence, blocks * size) +
                       own_offset);
    return 0;
}

static int through_pair_buffers(const struct shm_exchange *exchange)
{
    struct coll_segment *segment = exchange->segment;
    TRY(coll_segment_reserve(segment, 0));
    for (int member = 0; member < segment->size; member++)
        if (member != segment->rank)
            pack(exchange, member, coll_segment_pair_buffer(segment, member));
    TRY(post_and_wait(exchange));
    coll_segment_swap_pair_buffers(segment);
    for (int member = 0; member < segment->size; member++)
        if (member != segment->rank)
            unpack(exchange, member, coll_segment_pair_buffer(segment, member));
    return 0;
}

int coll_shm_alltoall_allgather(struct coll_segment *segment, const struct collective *call)
{
    assert(coll_segment_is_drained(segment));
    bool gathers = call->kind == COLL_ALLGATHER;
    int64_t size = span_bytes(call->receive.first);
    struct shm_exchange exchange = {segment, &call->send, &call->receive, call_signature_of(call),
                                    .block_size = size};
    struct span_blocks own = {.first = block_at(&call->receive, segment->rank), .repeated = true};
    if (span_is_in_place(call->send.first))
        exchange.send = gathers ? &own : &call->receive;

    int64_t sent = span_bytes(exchange.send->first);
    bool is_short = gathers ? size <= segment->capacity : size * segment->size <= SMALL_CAPACITY;
    for (; exchange.done < size; exchange.done += exchange.size) {
        exchange.size = is_short ? size : MIN(segment->pair_buffer_size, size - exchange.done);
        exchange.given = MIN(exchange.size, MAX(sent - exchange.done, 0));
        TRY(is_short ? through_slots(&exchange, gathers ? 1 : segment->size)
                     : through_pair_buffers(&exchange));
    }
    return sent > size ? collective_own_block_error(sent, size) : 0;
}
