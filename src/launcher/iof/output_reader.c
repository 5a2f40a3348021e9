#include "launcher/iof/output_reader.h"

#include "launcher/common/job.h"
#include "launcher/tree/route.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

enum { LONGEST_LINE = MIB, SILENCE = 200 * MILLISECOND };

/* Enough to empty the largest pipe; a writer that lives on must not keep a drain going. */
enum { READS_IN_A_DRAIN = 32 };

static struct list open_streams = LIST_EMPTY(open_streams);
static unsigned hold_reasons;

/* What srun says to --cpu-bind=none, even with --quiet, where Slurm binds nothing anyway. */
static const char srun_noise[] = "cluster configuration lacks support for cpu binding";

static void report_lines(const char *host, const char *bytes, size_t size)
{
    char *text = text_format("%.*s", (int)size, bytes);
    for (char *rest = text, *line; (line = strsep(&rest, "\r\n"));)
        if (*line && !strstr(line, srun_noise))
            report("%s: %s", host, line);
    free(text);
}

static void pass_on(struct stream *stream, size_t size)
{
    if (size == 0)
        return;
    const char *bytes = buffer_front(&stream->unfinished);
    buffer_consume(&stream->unfinished, size);
    if (stream->host)
        report_lines(stream->host, bytes, size);
    else
        route_send(stream->type, stream->rank, PARTY_LAUNCHER, bytes, size);
}

static void finish(struct stream *stream)
{
    list_remove(&stream->link);
    stream->link = (struct list){0};
    event_watch_close(&main_loop, &stream->watch);
    event_timer_stop(&main_loop, &stream->silence);
    pass_on(stream, stream->unfinished.size);
    buffer_clear(&stream->unfinished);
}

/* Otherwise an unfinished line waits for its end, so that no other rank's line can break it. */
static bool may_be_prompt(const struct stream *stream)
{
    return stream->host || job.options.size == 1 || job.options.terminal ||
           (stream->rank == 0 && job.options.answerable);
}

/* True if it read something. */
static bool read_once(struct stream *stream)
{
    struct buffer *text = &stream->unfinished;
    size_t old_size = text->size;
    enum read_result result = buffer_read(text, stream->watch.descriptor);
    if (result == READ_END)
        finish(stream);
    if (result != READ_SOME)
        return false;
    const char *newline = memrchr(buffer_front(text) + old_size, '\n', text->size - old_size);
    if (newline)
        pass_on(stream, newline + 1 - buffer_front(text));
    else if (text->size >= LONGEST_LINE)
        pass_on(stream, text->size);
    if (text->size > 0 && may_be_prompt(stream))
        event_timer_start(&main_loop, &stream->silence, SILENCE);
    else
        event_timer_stop(&main_loop, &stream->silence);
    return true;
}

static void readable(struct event_watch *watch)
{
    if (hold_reasons)
        watch_for(watch, 0);
    else
        read_once(CONTAINER_OF(watch, struct stream, watch));
}

/* A child whose output has been left unread has not been silent. */
static void fell_silent(struct event_timer *timer)
{
    struct stream *stream = CONTAINER_OF(timer, struct stream, silence);
    if (hold_reasons)
        event_timer_start(&main_loop, timer, SILENCE);
    else if (!read_once(stream))
        pass_on(stream, stream->unfinished.size);
}

/* It passes bytes unchanged, and has the size of the launcher's terminal if that is here. */
static bool open_terminal(int ends[2])
{
    if ((ends[0] = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC)) < 0)
        return false;
    struct termios modes;
    if (unlockpt(ends[0]) != 0 || tcgetattr(ends[0], &modes) != 0 ||
        (ends[1] = ioctl(ends[0], TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC)) < 0) {
        close(ends[0]);
        return false;
    }
    modes.c_oflag &= ~OPOST;
    tcsetattr(ends[1], TCSANOW, &modes);
    struct winsize size;
    if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0)
        ioctl(ends[1], TIOCSWINSZ, &size);
    return true;
}

int stream_open(struct stream *stream, bool terminal)
{
    int ends[2];
    /* A host has only so many terminals. */
    if (!(terminal && open_terminal(ends)) && pipe2(ends, O_CLOEXEC) != 0)
        return -1;
    fcntl(ends[0], F_SETFL, O_NONBLOCK);
    stream->watch = (struct event_watch){.descriptor = ends[0], .ready = readable};
    stream->silence.expired = fell_silent;
    list_append(&open_streams, &stream->link);
    watch_for(&stream->watch, EPOLLIN);
    return ends[1];
}

void stream_drain(struct stream *stream)
{
    for (int i = 0; i < READS_IN_A_DRAIN && stream_is_open(stream) && read_once(stream); i++)
        continue;
    pass_on(stream, stream->unfinished.size);
}

void stream_close(struct stream *stream)
{
    stream_drain(stream);
    if (stream_is_open(stream))
        finish(stream);
}

void streams_hold(enum hold_reason reason, bool hold)
{
    bool were_held = hold_reasons;
    hold_reasons = hold ? hold_reasons | reason : hold_reasons & ~reason;
    if (!were_held || hold_reasons)
        return;
    LIST_FOR_EACH (link, &open_streams)
        watch_for(&CONTAINER_OF(link, struct stream, link)->watch, EPOLLIN);
}

bool streams_are_held(enum hold_reason reasons)
{
    return hold_reasons & reasons;
}
