#include "launcher/tree/link.h"

#include <errno.h>
#include <pthread.h>
#include <string.h>
#include <unistd.h>

enum { CONFIRM_AFTER = 256 * KIB };

/* Guards what link_beat uses, in all links. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

bool message_read(const struct message *message, void *body, size_t size)
{
    if (message->size == size)
        memcpy(body, message->body, size);
    return message->size == size;
}

static struct event_watch *outlet_of(struct link *link)
{
    return link->writer.descriptor < 0 ? &link->reader : &link->writer;
}

/* These three need the lock. */
static void write_some(struct link *link)
{
    if (link->broken)
        return;
    const char *front = buffer_front(&link->output);
    ssize_t sent = write(outlet_of(link)->descriptor, front, link->output.size);
    if (sent < 0) /* after an error, the reader will meet the end */
        sent = errno == EAGAIN ? 0 : (ssize_t)link->output.size;
    if (link->lasting)
        buffer_append(&link->unconfirmed, front, sent);
    buffer_consume(&link->output, sent);
}

static void append(struct link *link, const struct message *message)
{
    struct envelope envelope = {message->type, message->size, message->from, message->to};
    buffer_append(&link->output, &envelope, sizeof envelope);
    buffer_append(&link->output, message->body, message->size);
}

static bool confirm(struct link *link, uint64_t position)
{
    if (position <= link->confirmed)
        return true;
    uint64_t size = position - link->confirmed;
    size_t written = MIN(size, link->unconfirmed.size);
    if (size - written > link->output.size)
        return false;
    buffer_consume(&link->unconfirmed, written);
    link->confirmed += written; /* the rest is being sent again, and the other end counts on that */
    return true;
}

static void flush(struct link *link)
{
    if (link->broken)
        return;
    pthread_mutex_lock(&lock);
    write_some(link);
    uint32_t events = link->output.size > 0 ? EPOLLOUT : 0;
    pthread_mutex_unlock(&lock);
    watch_for(outlet_of(link), events | (link->writer.descriptor < 0 ? EPOLLIN : 0));
}

void link_send(struct link *link, const struct message *message)
{
    if (!link->open)
        return;
    pthread_mutex_lock(&lock);
    append(link, message);
    pthread_mutex_unlock(&lock);
    if (!(outlet_of(link)->events & EPOLLOUT))
        flush(link);
}

static struct message heartbeat_of(const struct link *link)
{
    return (struct message){.type = MESSAGE_HEARTBEAT,
                            .body = (const char *)&link->received_size,
                            .size = sizeof link->received_size};
}

void link_beat(struct link *link)
{
    struct message heartbeat = heartbeat_of(link);
    pthread_mutex_lock(&lock);
    if (link->open && link->output.size == 0)
        append(link, &heartbeat);
    if (link->open)
        write_some(link);
    pthread_mutex_unlock(&lock);
}

size_t link_backlog(const struct link *link)
{
    pthread_mutex_lock(&lock);
    size_t size = link->output.size;
    pthread_mutex_unlock(&lock);
    return size;
}

struct link_position link_position(const struct link *link)
{
    return (struct link_position){link->received_size, link->confirmed};
}

static void take_descriptors(struct link *link, int input, int output);

bool link_move(struct link *link, int descriptor, const struct link_position *other)
{
    pthread_mutex_lock(&lock);
    bool possible = !other || (other->resends_from <= link->received_size &&
                               other->received - link->confirmed <= link->unconfirmed.size);
    if (possible) {
        if (other) {
            confirm(link, other->received);
            link->repeats = link->received_size - other->resends_from;
        }
        buffer_append(&link->unconfirmed, buffer_front(&link->output), link->output.size);
        buffer_clear(&link->output);
        link->output = link->unconfirmed;
        link->unconfirmed = (struct buffer){0};
        buffer_clear(&link->input); /* a part of a message, which will come again */
        watch_for(&link->reader, 0);
        watch_for(&link->writer, 0);
        take_descriptors(link, descriptor, descriptor);
        link->broken = false;
    }
    pthread_mutex_unlock(&lock);
    if (possible)
        flush(link);
    return possible;
}

/* Counts a message of a lasting link. False if it confirms more than has been sent. */
static bool count(struct link *link, const struct message *message)
{
    uint64_t position;
    pthread_mutex_lock(&lock);
    link->received_size += sizeof(struct envelope) + message->size;
    bool sound = message->type != MESSAGE_HEARTBEAT ||
                 (message_read(message, &position, sizeof position) && confirm(link, position));
    pthread_mutex_unlock(&lock);
    if (link->received_size - link->told_size > CONFIRM_AFTER) {
        struct message heartbeat = heartbeat_of(link);
        link->told_size = link->received_size;
        link_send(link, &heartbeat);
    }
    return sound;
}

/* False if something is wrong with the messages. */
static bool handle_input(struct link *link)
{
    size_t repeated = MIN(link->repeats, link->input.size);
    buffer_consume(&link->input, repeated);
    link->repeats -= repeated;
    struct envelope envelope;
    while (link->open && link->input.size >= sizeof envelope) {
        const char *front = buffer_front(&link->input);
        memcpy(&envelope, front, sizeof envelope);
        if (envelope.size > link->message_limit)
            return false;
        if (link->input.size < sizeof envelope + envelope.size)
            break;
        buffer_consume(&link->input, sizeof envelope + envelope.size);
        struct message message = {envelope.type, envelope.from, envelope.to,
                                  front + sizeof envelope, envelope.size};
        if ((link->lasting && !count(link, &message)) || !link->received(link, &message))
            return false;
    }
    return true;
}

void link_break(struct link *link)
{
    if (!link->open || link->broken)
        return;
    pthread_mutex_lock(&lock);
    link->broken = true;
    pthread_mutex_unlock(&lock);
    watch_for(&link->reader, 0);
    watch_for(&link->writer, 0);
    link->broke(link);
}

/* True if there may be more. */
static bool read_once(struct link *link)
{
    enum read_result result = buffer_read(&link->input, link->reader.descriptor);
    if (result == READ_SOME && link->greeted && link->greeted(link))
        link->greeted = NULL;
    if (result == READ_END && link->broke && !link->greeted) {
        link_break(link);
    } else if (result == READ_END || (!link->greeted && !handle_input(link))) {
        link_close(link);
        link->lost(link);
    }
    return link->open && result == READ_SOME;
}

void link_drain(struct link *link)
{
    while (link->open && !link->broken && read_once(link))
        continue;
}

static void reader_ready(struct event_watch *watch)
{
    struct link *link = CONTAINER_OF(watch, struct link, reader);
    if (watch->events & EPOLLOUT)
        flush(link);
    read_once(link);
}

static void writer_ready(struct event_watch *watch)
{
    flush(CONTAINER_OF(watch, struct link, writer));
}

static void take_descriptors(struct link *link, int input, int output)
{
    link->reader = (struct event_watch){.descriptor = input, .ready = reader_ready};
    link->writer =
        (struct event_watch){.descriptor = output == input ? -1 : output, .ready = writer_ready};
    watch_for(&link->reader, EPOLLIN);
}

void link_open(struct link *link, int input, int output)
{
    link->open = true;
    take_descriptors(link, input, output);
}

void link_close(struct link *link)
{
    if (!link->open)
        return;
    pthread_mutex_lock(&lock);
    link->open = false;
    pthread_mutex_unlock(&lock);
    event_watch_close(&main_loop, &link->reader);
    event_watch_close(&main_loop, &link->writer);
    buffer_clear(&link->input);
    buffer_clear(&link->output);
    buffer_clear(&link->unconfirmed);
}
