#include "cli/mpiexec/link.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

bool message_read(const struct message *message, void *body, size_t size)
{
    if (message->size == size)
        memcpy(body, message->body, size);
    return message->size == size;
}

static void flush(struct link *link)
{
    bool shared = link->writer.descriptor < 0;
    struct watch *watch = shared ? &link->reader : &link->writer;
    ssize_t sent = write(watch->descriptor, buffer_front(&link->output), link->output.size);
    if (sent >= 0)
        buffer_consume(&link->output, sent);
    else if (errno != EAGAIN)
        buffer_clear(&link->output); /* the reader will meet the end */
    watch_for(watch, (shared ? POLLIN : 0) | (link->output.size > 0 ? POLLOUT : 0));
}

void link_send(struct link *link, const struct message *message)
{
    if (!link->open)
        return;
    bool idle = link->output.size == 0;
    struct envelope envelope = {message->type, message->size, message->from, message->to};
    buffer_append(&link->output, &envelope, sizeof envelope);
    buffer_append(&link->output, message->body, message->size);
    if (idle)
        flush(link);
}

/* False if something is wrong with the messages. */
static bool handle_input(struct link *link)
{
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
        if (!link->received(link, &message))
            return false;
    }
    return true;
}

/* True if there may be more. */
static bool read_once(struct link *link)
{
    enum read_result result = buffer_read(&link->input, link->reader.descriptor);
    if (result == READ_SOME && link->greeted && link->greeted(link))
        link->greeted = NULL;
    if (result == READ_END || (!link->greeted && !handle_input(link))) {
        link_close(link);
        link->lost(link);
    }
    return link->open && result == READ_SOME;
}

void link_drain(struct link *link)
{
    while (link->open && read_once(link))
        continue;
}

static void reader_ready(struct watch *watch)
{
    struct link *link = CONTAINER_OF(watch, struct link, reader);
    if (watch->events & POLLOUT)
        flush(link);
    read_once(link);
}

static void writer_ready(struct watch *watch)
{
    flush(CONTAINER_OF(watch, struct link, writer));
}

void link_open(struct link *link, int input, int output)
{
    link->open = true;
    link->reader = (struct watch){.descriptor = input, .ready = reader_ready};
    link->writer =
        (struct watch){.descriptor = output == input ? -1 : output, .ready = writer_ready};
    watch_for(&link->reader, POLLIN);
}

void link_close(struct link *link)
{
    if (!link->open)
        return;
    link->open = false;
    watch_close(&link->reader);
    watch_close(&link->writer);
    buffer_clear(&link->input);
    buffer_clear(&link->output);
}
