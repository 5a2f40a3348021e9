#include "cli/mpiexec/console.h"

#include "cli/mpiexec/launcher.h"
#include "cli/mpiexec/route.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { HOLD_ABOVE = 4 * MIB, RELEASE_BELOW = MIB };

/* The loop's turn ends with a flush, so waking it is enough. */
static void writable(struct watch *watch)
{
    watch_for(watch, 0);
}

static struct outlet {
    struct watch watch;
    bool broken;
    bool in_line; /* the last byte queued was not a newline */
    int writer;   /* of that byte */
} outlets[] = {{.watch = {STDOUT_FILENO, writable, 0}}, {.watch = {STDERR_FILENO, writable, 0}}};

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
    outlet->in_line = bytes[size - 1] != '\n';
}

static void enqueue_tagged(struct outlet *outlet, int rank, const char *bytes, size_t size)
{
    char tag[16];
    int tag_size = snprintf(tag, sizeof tag, "[%d] ", rank);
    while (size > 0) {
        const char *newline = memchr(bytes, '\n', size);
        size_t length = newline ? (size_t)(newline + 1 - bytes) : size;
        if (!outlet->in_line)
            enqueue(outlet, tag, tag_size);
        enqueue(outlet, bytes, length);
        bytes += length;
        size -= length;
    }
}

void console_write(const struct message *message)
{
    struct outlet *outlet = &outlets[message->type == MESSAGE_STDERR];
    bool own = message->from == PARTY_LAUNCHER;
    if (message->size == 0)
        return;
    if (outlet->in_line && outlet->writer != message->from && (own || console_tags_lines))
        enqueue(outlet, "\n", 1);
    outlet->writer = message->from;
    if (console_tags_lines && !own)
        enqueue_tagged(outlet, message->from, message->body, message->size);
    else
        enqueue(outlet, message->body, message->size);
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
        if (!run.outlet->broken && !watch_unless_ready(&run.outlet->watch, POLLOUT))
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
