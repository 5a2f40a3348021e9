#include "coll/shm/channel.h"

#include "coll/shm/segment.h"

#include <assert.h>

/* Of a pair's buffers, a reader keeps many while it also sends, and few while it only reads. The
 * other rank always has the rest, or gets them back. */
enum { MOST_HELD = CHANNEL_BUFFERS - 3, MOST_HELD_IDLE = 4 };

/* A group's writer that would go past so many buffers first looks whether those are free again.
 * That keeps them cached, and the others without pages. */
enum { FIRST_SHORT_BUFFERS = 4, LONG_PIECE = 4 * KIB };

void shm_wake_group(const struct shm_channel *channel)
{
    const struct coll_segment *segment = channel->segment;
    for (int member = 0; member < segment->size; member++)
        if (member != segment->own)
            peer_wake(segment->members[member].peer);
}

static uint32_t consumed_by(const struct shm_channel *channel, int member)
{
    const struct shm_receipt *receipt =
        channel->peer ? channel->receipt : channel->segment->members[member].group_receipt;
    /* Acquire: the reader has finished with those flags and their buffers. */
    return atomic_load_explicit(&receipt->consumed, memory_order_acquire);
}

bool shm_reader_is_behind(const struct shm_channel *channel, int member)
{
    bool is_reader = channel->peer ? member == channel->member : member != channel->member;
    return is_reader && consumed_by(channel, member) != channel->sequence;
}

static void read_receipts(struct shm_channel *channel)
{
    uint32_t lag = channel->peer ? channel->sequence - consumed_by(channel, channel->member) : 0;
    for (int member = 0; !channel->peer && member < channel->segment->size; member++) {
        uint32_t own_lag =
            member == channel->member ? 0 : channel->sequence - consumed_by(channel, member);
        lag = MAX(lag, own_lag);
    }
    channel->consumed = channel->sequence - lag;
}

static void take_returned_buffers(struct shm_channel *channel)
{
    struct shm_buffers *buffers = channel->buffers;
    uint32_t returned = atomic_load_explicit(&channel->receipt->returned, memory_order_acquire);
    for (uint32_t bits = returned ^ buffers->returns_seen; bits; bits &= bits - 1)
        buffers->held[buffers->held_count++] = (uint8_t)__builtin_ctz(bits);
    buffers->cached &= ~(returned ^ buffers->returns_seen);
    buffers->returns_seen = returned;
}

/* Of a group's channel; CHANNEL_BUFFERS if there is none. */
static int first_free_buffer(const struct shm_channel *channel)
{
    int index = 0;
    while (index < CHANNEL_BUFFERS && channel->sequence - channel->buffers->last_use[index] <
                                          channel->sequence - channel->consumed)
        index++;
    return index;
}

static bool has_free_buffer(const struct shm_channel *channel)
{
    return channel->reverse ? channel->buffers->held_count > 0
                            : first_free_buffer(channel) < CHANNEL_BUFFERS;
}

static inline bool has_room(const struct shm_channel *channel, int64_t size)
{
    return shm_has_free_flag(channel) && (size <= FLAG_DATA_SIZE || has_free_buffer(channel));
}

/* Where the piece that the channel is at ends, in a message of this size. */
static inline int64_t piece_end(const struct shm_channel *channel, int64_t start, int64_t size)
{
    return MIN(start + channel->buffers->size, size);
}

bool shm_can_send(struct shm_channel *channel, const struct shm_message *message)
{
    if (piece_end(channel, channel->done, message->size) > message->limit)
        return false;
    if (has_room(channel, message->size))
        return true;
    read_receipts(channel);
    if (channel->reverse)
        take_returned_buffers(channel);
    return has_room(channel, message->size);
}

/* Returns -1 if it cannot have pages for `size` bytes. */
static int take_buffer(struct shm_channel *channel, int64_t size)
{
    struct shm_buffers *buffers = channel->buffers;
    if (!channel->reverse &&
        first_free_buffer(channel) >= (size < LONG_PIECE ? FIRST_SHORT_BUFFERS : 1))
        read_receipts(channel);
    int index =
        channel->reverse ? buffers->held[buffers->held_count - 1] : first_free_buffer(channel);
    if (UNLIKELY(size > buffers->backed[index])) {
        int64_t backed = MIN(MAX(size, 2 * (int64_t)buffers->backed[index]), buffers->size);
        if (!coll_segment_back(channel->segment, buffers->memory + index * buffers->size, backed))
            return -1;
        buffers->backed[index] = (uint32_t)backed;
    }
    if (channel->reverse)
        buffers->held_count--;
    else
        buffers->last_use[index] = channel->sequence + 1;
    buffers->read_in_a_row = 0;
    return index;
}

/* A buffer that `is_distant` was last read by another CPU, which may make it slow to write. */
static void pack(struct shm_channel *channel, const struct shm_message *message, char *to,
                 int64_t size, bool is_distant)
{
    if (is_distant && size >= SHORTEST_ADAPTIVE_COPY && message->type->contiguous)
        copy_adaptively(&channel->stores, STAGING_BUFFER, to,
                        datatype_start(message->type, message->buffer) + channel->done, size);
    else
        datatype_pack(message->type, message->buffer, channel->done, to, size);
    channel->done += size;
}

/* The readers of a message's only piece copy it while it is being written. */
static enum shm_outcome send_piece(struct shm_channel *channel, struct shm_signature signature,
                                   const struct shm_message *message)
{
    int64_t size = piece_end(channel, channel->done, message->size) - channel->done;
    int index = take_buffer(channel, size);
    if (UNLIKELY(index < 0))
        return SHM_NO_MEMORY;
    char *buffer = channel->buffers->memory + index * channel->buffers->size;
    int64_t step =
        message->is_followed && size == message->size && size > 2 * SHORTEST_ADAPTIVE_COPY
            ? (int64_t)copy_step(size)
            : size;
    bool is_distant = message->is_followed && !(channel->buffers->cached >> index & 1);
    int64_t ready = MIN(step, size);
    pack(channel, message, buffer, ready, is_distant);

    struct shm_flag *flag = shm_next_flag(channel);
    flag->message_size = message->size;
    flag->buffer = (uint32_t)index;
    flag->returned = channel->buffers->returned;
    atomic_store_explicit(&flag->ready, (uint32_t)ready, memory_order_relaxed);
    shm_post(channel, signature, IN_BUFFER);
    while (ready < size) {
        step = MIN(step, size - ready);
        pack(channel, message, buffer + ready, step, is_distant);
        ready += step;
        atomic_store_explicit(&flag->ready, (uint32_t)ready, memory_order_release);
    }
    shm_wake_readers(channel);
    return channel->done == message->size ? SHM_DONE : SHM_ADVANCED;
}

enum shm_outcome shm_send(struct shm_channel *channel, struct shm_signature signature,
                          const struct shm_message *message)
{
    if (!shm_can_send(channel, message))
        return SHM_STUCK;
    if (message->size > FLAG_DATA_SIZE)
        return send_piece(channel, signature, message);
    datatype_pack(message->type, message->buffer, 0, shm_next_flag(channel)->data, message->size);
    shm_post(channel, signature, (uint32_t)message->size);
    shm_wake_readers(channel);
    return SHM_DONE;
}

/* Buffers that have been returned count as held, or the other rank could be left with none. */
static void keep_buffer(struct shm_channel *channel, const struct shm_flag *flag)
{
    struct shm_buffers *buffers = channel->buffers;
    assert(flag->buffer < CHANNEL_BUFFERS);
    if (flag->returned != buffers->returns_seen)
        take_returned_buffers(channel->reverse);
    buffers->held[buffers->held_count++] = (uint8_t)flag->buffer;
    buffers->cached |= 1u << flag->buffer;
    buffers->read_in_a_row += buffers->read_in_a_row <= 2 * CHANNEL_BUFFERS;
    int most = buffers->read_in_a_row > 2 * CHANNEL_BUFFERS ? MOST_HELD_IDLE : MOST_HELD;
    if (buffers->held_count <= most)
        return;
    while (buffers->held_count > most)
        buffers->returned ^= 1u << buffers->held[--buffers->held_count];
    atomic_store_explicit(&channel->receipt->returned, buffers->returned, memory_order_release);
}

void shm_release_buffer(struct shm_channel *channel, const struct shm_flag *flag)
{
    if (channel->reverse)
        keep_buffer(channel, flag);
    atomic_store_explicit(&channel->receipt->consumed, ++channel->sequence, memory_order_release);
    peer_wake(channel->peer);
}

static inline int64_t piece_start(const struct shm_channel *channel)
{
    int64_t size = channel->buffers->size;
    return channel->done < size ? 0 : channel->done - channel->done % size;
}

/* How much of the message the reader may have taken, once it has taken what is there. */
static inline int64_t readable_end(const struct shm_channel *channel, const struct shm_flag *flag,
                                   const struct shm_message *message)
{
    int64_t ready = atomic_load_explicit(&flag->ready, memory_order_acquire);
    return MIN(piece_start(channel) + ready, message->limit);
}

bool shm_can_receive(const struct shm_channel *channel, const struct shm_flag *flag,
                     const struct shm_message *message)
{
    return flag->size == IN_BUFFER ? readable_end(channel, flag, message) > channel->done
                                   : flag->size <= message->limit;
}

static void unpack(const struct shm_channel *channel, const struct shm_message *message,
                   const char *from, int64_t end)
{
    if (channel->done < message->size)
        datatype_unpack(message->type, message->buffer, channel->done, from,
                        MIN(end, message->size) - channel->done);
}

enum shm_outcome shm_receive(struct shm_channel *channel, const struct shm_flag *flag,
                             const struct shm_message *message)
{
    if (!shm_can_receive(channel, flag, message))
        return SHM_STUCK;
    if (flag->size != IN_BUFFER) {
        unpack(channel, message, flag->data, flag->size);
        shm_consume(channel);
        return SHM_DONE;
    }
    int64_t start = piece_start(channel), end = readable_end(channel, flag, message);
    int64_t size = flag->message_size;
    const char *buffer = channel->buffers->memory + flag->buffer * channel->buffers->size;
    unpack(channel, message, buffer + (channel->done - start), end);
    channel->done = end;
    if (end == piece_end(channel, start, size))
        shm_consume(channel);
    return end == size ? SHM_DONE : SHM_ADVANCED;
}
