#include "launcher/common/channel.h"

#include <assert.h>
#include <errno.h>
#include <pthread.h>
#include <string.h>
#include <unistd.h>

enum { ACK_AFTER = 256 * KIB };

/* Guards what channel_send_heartbeat uses, in all channels. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

bool launcher_message_read(const struct launcher_message *message, void *body, size_t size)
{
    if (message->size == size)
        memcpy(body, message->body, size);
    return message->size == size;
}

static struct event_watch *write_watch(struct launcher_channel *channel)
{
    return channel->writer.descriptor < 0 ? &channel->reader : &channel->writer;
}

/* These three need the lock. */
static void write_some(struct launcher_channel *channel)
{
    if (channel->broken)
        return;
    const char *front = byte_queue_front(&channel->output);
    ssize_t sent = write(write_watch(channel)->descriptor, front, channel->output.size);
    if (sent < 0) /* after an error, the reader will meet the end */
        sent = errno == EAGAIN ? 0 : (ssize_t)channel->output.size;
    if (channel->resumable)
        byte_queue_append(&channel->unacked, front, sent);
    byte_queue_consume(&channel->output, sent);
}

static void append(struct launcher_channel *channel, const struct launcher_message *message)
{
    struct launcher_header header = {message->type, message->size, message->from, message->to};
    byte_queue_append(&channel->output, &header, sizeof header);
    byte_queue_append(&channel->output, message->body, message->size);
}

static bool acknowledge(struct launcher_channel *channel, uint64_t position)
{
    if (position <= channel->acked)
        return true;
    uint64_t size = position - channel->acked;
    size_t written = MIN(size, channel->unacked.size);
    if (size - written > channel->output.size)
        return false;
    byte_queue_consume(&channel->unacked, written);
    channel->acked += written; /* the rest is being sent again, and the other end counts on that */
    return true;
}

static void flush(struct launcher_channel *channel)
{
    if (channel->broken)
        return;
    pthread_mutex_lock(&lock);
    write_some(channel);
    uint32_t events = channel->output.size > 0 ? EPOLLOUT : 0;
    pthread_mutex_unlock(&lock);
    main_loop_watch(write_watch(channel), events | (channel->writer.descriptor < 0 ? EPOLLIN : 0));
}

void channel_send(struct launcher_channel *channel, const struct launcher_message *message)
{
    if (!channel->open)
        return;
    pthread_mutex_lock(&lock);
    append(channel, message);
    pthread_mutex_unlock(&lock);
    if (!(write_watch(channel)->events & EPOLLOUT))
        flush(channel);
}

static struct launcher_message heartbeat_of(const struct launcher_channel *channel)
{
    return (struct launcher_message){.type = LAUNCHER_MSG_HEARTBEAT,
                                     .body = (const char *)&channel->received_size,
                                     .size = sizeof channel->received_size};
}

void channel_send_heartbeat(struct launcher_channel *channel)
{
    struct launcher_message heartbeat = heartbeat_of(channel);
    pthread_mutex_lock(&lock);
    if (channel->open && channel->output.size == 0)
        append(channel, &heartbeat);
    if (channel->open)
        write_some(channel);
    pthread_mutex_unlock(&lock);
}

size_t channel_backlog(const struct launcher_channel *channel)
{
    pthread_mutex_lock(&lock);
    size_t size = channel->output.size;
    pthread_mutex_unlock(&lock);
    return size;
}

struct channel_position channel_position(const struct launcher_channel *channel)
{
    return (struct channel_position){channel->received_size, channel->acked};
}

static void take_descriptors(struct launcher_channel *channel, int input, int output);

bool channel_move(struct launcher_channel *channel, int descriptor,
                  const struct channel_position *other)
{
    assert(channel->resumable);
    pthread_mutex_lock(&lock);
    bool possible = !other || (other->resends_from <= channel->received_size &&
                               other->received - channel->acked <= channel->unacked.size);
    if (possible) {
        if (other) {
            acknowledge(channel, other->received);
            channel->repeats = channel->received_size - other->resends_from;
        }
        byte_queue_append(&channel->unacked, byte_queue_front(&channel->output),
                          channel->output.size);
        byte_queue_clear(&channel->output);
        channel->output = channel->unacked;
        channel->unacked = (struct byte_queue){0};
        byte_queue_clear(&channel->input); /* a part of a message, which will come again */
        main_loop_watch(&channel->reader, 0);
        main_loop_watch(&channel->writer, 0);
        take_descriptors(channel, descriptor, descriptor);
        channel->broken = false;
    }
    pthread_mutex_unlock(&lock);
    if (possible)
        flush(channel);
    return possible;
}

/* Counts a message of a resumable channel. False if it acknowledges more than has been sent. */
static bool count_received(struct launcher_channel *channel, const struct launcher_message *message)
{
    uint64_t position;
    pthread_mutex_lock(&lock);
    channel->received_size += sizeof(struct launcher_header) + message->size;
    bool valid = message->type != LAUNCHER_MSG_HEARTBEAT ||
                 (launcher_message_read(message, &position, sizeof position) &&
                  acknowledge(channel, position));
    pthread_mutex_unlock(&lock);
    if (channel->received_size - channel->last_ack_sent > ACK_AFTER) {
        struct launcher_message heartbeat = heartbeat_of(channel);
        channel->last_ack_sent = channel->received_size;
        channel_send(channel, &heartbeat);
    }
    return valid;
}

/* False if something is wrong with the messages. */
static bool handle_input(struct launcher_channel *channel)
{
    size_t repeated = MIN(channel->repeats, channel->input.size);
    byte_queue_consume(&channel->input, repeated);
    channel->repeats -= repeated;
    struct launcher_header header;
    while (channel->open && channel->input.size >= sizeof header) {
        const char *front = byte_queue_front(&channel->input);
        memcpy(&header, front, sizeof header);
        if (header.size > channel->message_limit)
            return false;
        if (channel->input.size < sizeof header + header.size)
            break;
        byte_queue_consume(&channel->input, sizeof header + header.size);
        struct launcher_message message = {header.type, header.from, header.to,
                                           front + sizeof header, header.size};
        if ((channel->resumable && !count_received(channel, &message)) ||
            !channel->received(channel, &message))
            return false;
    }
    return true;
}

void channel_break(struct launcher_channel *channel)
{
    if (!channel->open || channel->broken)
        return;
    pthread_mutex_lock(&lock);
    channel->broken = true;
    pthread_mutex_unlock(&lock);
    main_loop_watch(&channel->reader, 0);
    main_loop_watch(&channel->writer, 0);
    channel->broke(channel);
}

/* True if there may be more. */
static bool read_once(struct launcher_channel *channel)
{
    enum read_result result = byte_queue_read(&channel->input, channel->reader.descriptor);
    if (result == READ_SOME && channel->read_banner && channel->read_banner(channel))
        channel->read_banner = NULL;
    if (result == READ_END && channel->broke && !channel->read_banner) {
        channel_break(channel);
    } else if (result == READ_END || (!channel->read_banner && !handle_input(channel))) {
        channel_close(channel);
        channel->lost(channel);
    }
    return channel->open && result == READ_SOME;
}

void channel_drain(struct launcher_channel *channel)
{
    while (channel->open && !channel->broken && read_once(channel))
        continue;
}

static void reader_ready(struct event_watch *watch)
{
    struct launcher_channel *channel = CONTAINER_OF(watch, struct launcher_channel, reader);
    if (watch->events & EPOLLOUT)
        flush(channel);
    read_once(channel);
}

static void writer_ready(struct event_watch *watch)
{
    flush(CONTAINER_OF(watch, struct launcher_channel, writer));
}

static void take_descriptors(struct launcher_channel *channel, int input, int output)
{
    channel->reader = (struct event_watch){.descriptor = input, .ready = reader_ready};
    channel->writer =
        (struct event_watch){.descriptor = output == input ? -1 : output, .ready = writer_ready};
    main_loop_watch(&channel->reader, EPOLLIN);
}

void channel_open(struct launcher_channel *channel, int input, int output)
{
    assert(!channel->open && channel->received && channel->lost);
    channel->open = true;
    take_descriptors(channel, input, output);
}

void channel_close(struct launcher_channel *channel)
{
    if (!channel->open)
        return;
    pthread_mutex_lock(&lock);
    channel->open = false;
    pthread_mutex_unlock(&lock);
    event_watch_close(&main_loop, &channel->reader);
    event_watch_close(&main_loop, &channel->writer);
    byte_queue_clear(&channel->input);
    byte_queue_clear(&channel->output);
    byte_queue_clear(&channel->unacked);
}
