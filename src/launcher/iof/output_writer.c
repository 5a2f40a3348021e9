#include "launcher/iof/output_writer.h"

#include "launcher/frontend/frontend.h"
#include "launcher/tree/route.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { HOLD_ABOVE = 4 * MIB, RELEASE_BELOW = MIB };

/* How long, and with how many bytes, other ranks wait for the end of a rank's line. */
enum { LINE_PATIENCE = 2 * SECOND, DEFERRED_LIMIT = 64 * MIB };

/* The last line of a file, which both outlets share if they lead to the same one. */
struct line {
    bool is_open;   /* the last byte queued was not a newline */
    bool is_binary; /* nothing may be added to what the ranks wrote */
    bool is_stale;  /* nobody is to wait for its end */
    int writer;
    struct outlet *outlet;
    struct buffer deferred; /* of struct envelope, each with its body */
    struct event_timer patience;
};

static void lose_patience(struct event_timer *timer);

static struct line lines[] = {{.patience.expired = lose_patience},
                              {.patience.expired = lose_patience}};

/* The loop's turn ends with a flush, so waking it is enough. */
static void writable(struct event_watch *watch)
{
    watch_for(watch, 0);
}

static struct outlet {
    struct event_watch watch;
    bool broken;
    struct line *line;
} outlets[] = {{.watch = {.descriptor = STDOUT_FILENO, .ready = writable}, .line = &lines[0]},
               {.watch = {.descriptor = STDERR_FILENO, .ready = writable}, .line = &lines[1]}};

/* Consecutive bytes of the queue that go to one outlet. */
struct run {
    struct outlet *outlet;
    size_t size;
};

bool console_tags_lines;
static struct buffer queue, runs;
static bool holding;

/* A terminal that is ready may take only a few bytes, and then block. A description of our own can
 * be made nonblocking without troubling the others who use the terminal. */
void console_start(void)
{
    struct stat output, errors;
    if (fstat(STDOUT_FILENO, &output) == 0 && fstat(STDERR_FILENO, &errors) == 0 &&
        output.st_dev == errors.st_dev && output.st_ino == errors.st_ino)
        outlets[1].line = outlets[0].line;
    for (struct outlet *outlet = outlets; outlet < outlets + COUNT_OF(outlets); outlet++) {
        const char *terminal = ttyname(outlet->watch.descriptor);
        int own = terminal ? open(terminal, O_WRONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC) : -1;
        if (own >= 0)
            outlet->watch.descriptor = own;
    }
}

static void enqueue(struct outlet *outlet, const char *bytes, size_t size)
{
    struct run *last = runs.size ? (struct run *)(buffer_front(&runs) + runs.size) - 1 : NULL;
    if (last && last->outlet == outlet)
        last->size += size;
    else
        buffer_append(&runs, &(struct run){outlet, size}, sizeof(struct run));
    buffer_append(&queue, bytes, size);
    outlet->line->is_open = bytes[size - 1] != '\n';
}

static void enqueue_tagged(struct outlet *outlet, int rank, const char *bytes, size_t size)
{
    char tag[16];
    int tag_size = snprintf(tag, sizeof tag, "[%d] ", rank);
    while (size > 0) {
        const char *newline = memchr(bytes, '\n', size);
        size_t length = newline ? (size_t)(newline + 1 - bytes) : size;
        if (!outlet->line->is_open)
            enqueue(outlet, tag, tag_size);
        enqueue(outlet, bytes, length);
        bytes += length;
        size -= length;
    }
}

static struct outlet *outlet_of(const struct message *message)
{
    return &outlets[message->type == MESSAGE_STDERR];
}

static bool would_cut_in(const struct message *message)
{
    const struct outlet *outlet = outlet_of(message);
    const struct line *line = outlet->line;
    return line->is_open && (line->writer != message->from || line->outlet != outlet);
}

/* Text has no control characters below the bell. */
static bool is_binary(const struct message *message)
{
    for (size_t i = 0; i < MIN(message->size, (size_t)PIPE_BUF); i++)
        if ((unsigned char)message->body[i] < '\a')
            return true;
    return false;
}

static void put(const struct message *message)
{
    struct outlet *outlet = outlet_of(message);
    struct line *line = outlet->line;
    bool own = message->from == PARTY_LAUNCHER;
    line->is_binary = line->is_binary || is_binary(message);
    if (would_cut_in(message) && (own || console_tags_lines || !line->is_binary))
        enqueue(line->outlet, "\n", 1);
    line->writer = message->from;
    line->outlet = outlet;
    line->is_stale = false;
    if (console_tags_lines && !own)
        enqueue_tagged(outlet, message->from, message->body, message->size);
    else
        enqueue(outlet, message->body, message->size);
}

static void release(struct line *line)
{
    struct envelope envelope;
    event_timer_stop(&main_loop, &line->patience);
    while (line->deferred.size > 0) {
        const char *front = buffer_front(&line->deferred);
        memcpy(&envelope, front, sizeof envelope);
        put(&(struct message){envelope.type, envelope.from, envelope.to, front + sizeof envelope,
                              envelope.size});
        buffer_consume(&line->deferred, sizeof envelope + envelope.size);
    }
}

static void lose_patience(struct event_timer *timer)
{
    release(CONTAINER_OF(timer, struct line, patience));
}

static void defer(struct line *line, const struct message *message)
{
    if (line->deferred.size == 0)
        event_timer_start(&main_loop, &line->patience, LINE_PATIENCE);
    struct envelope envelope = {message->type, message->size, message->from, message->to};
    buffer_append(&line->deferred, &envelope, sizeof envelope);
    buffer_append(&line->deferred, message->body, message->size);
    if (message->from == PARTY_LAUNCHER || line->is_stale || line->is_binary ||
        line->deferred.size > DEFERRED_LIMIT)
        release(line);
}

/* The end of the open line overtakes what waits for it, and the rest of the message does not. */
void console_write(const struct message *message)
{
    struct line *line = outlet_of(message)->line;
    if (message->size == 0)
        return;
    if (would_cut_in(message)) {
        defer(line, message);
        return;
    }
    struct message head = *message, rest = *message;
    const char *newline = line->deferred.size ? memchr(head.body, '\n', head.size) : NULL;
    head.size = newline ? (size_t)(newline + 1 - head.body) : head.size;
    put(&head);
    rest.body += head.size;
    rest.size -= head.size;
    if (rest.size > 0)
        defer(line, &rest);
    if (newline)
        release(line);
}

void console_rank_ended(int rank)
{
    for (struct line *line = lines; line < lines + COUNT_OF(lines); line++) {
        if (line->writer == rank) {
            line->is_stale = true;
            release(line);
        }
    }
}

void console_release(void)
{
    for (size_t i = 0; i < COUNT_OF(lines); i++)
        release(&lines[i]);
}

/* The descriptors are shared with other processes, and so stay blocking. A pipe that is ready takes
 * PIPE_BUF bytes without waiting; ending them with a line keeps other writers out of that line. */
static size_t safe_size(int descriptor, const char *bytes, size_t size)
{
    struct stat status;
    if (size <= PIPE_BUF || (fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode)))
        return size;
    const char *newline = memrchr(bytes, '\n', PIPE_BUF);
    return newline ? (size_t)(newline + 1 - bytes) : PIPE_BUF;
}

/* Returns how many bytes are dealt with. */
static size_t write_some(struct outlet *outlet, const char *bytes, size_t size)
{
    if (outlet->broken)
        return size;
    int descriptor = outlet->watch.descriptor;
    ssize_t written = write(descriptor, bytes, safe_size(descriptor, bytes, size));
    if (written >= 0 || errno == EAGAIN || errno == EINTR)
        return MAX(written, 0);
    outlet->broken = true;
    launcher_output_failed(errno);
    return size;
}

bool console_flush(void)
{
    while (queue.size > 0) {
        struct run run = *(struct run *)buffer_front(&runs);
        if (!run.outlet->broken && !watch_unless_ready(&run.outlet->watch, EPOLLOUT))
            break;
        size_t done = write_some(run.outlet, buffer_front(&queue), run.size);
        buffer_consume(&queue, done);
        if ((((struct run *)buffer_front(&runs))->size -= done) == 0)
            buffer_consume(&runs, sizeof run);
    }
    if (holding ? queue.size < RELEASE_BELOW : queue.size > HOLD_ABOVE) {
        holding = !holding;
        route_to_agents(MESSAGE_HOLD, holding);
    }
    return queue.size == 0;
}

void console_abandon(void)
{
    while (!console_flush())
        ((struct run *)buffer_front(&runs))->outlet->broken = true;
}
