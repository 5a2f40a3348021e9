#include "launcher/iof/stdin.h"

#include "launcher/common/job.h"
#include "launcher/tree/route.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

enum { BACKGROUND_RETRY = 200 * MILLISECOND };

static void feed(struct event_watch *watch);
static void source_ready(struct event_watch *watch);
static void try_source(struct event_timer *timer);

static struct event_watch sink = {.descriptor = -1, .ready = feed};
static struct byte_queue undelivered;
static struct event_watch source = {.descriptor = STDIN_FILENO, .ready = source_ready};
static struct event_timer next_try = {.expired = try_source};

static void ask(void)
{
    route_send(LAUNCHER_MSG_STDIN_REQUEST, 0, PARTY_FRONTEND, NULL, 0);
}

int stdin_open(void)
{
    if (job.host == 0 && !isatty(STDIN_FILENO))
        return fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0);
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return -1;
    fcntl(ends[1], F_SETFL, O_NONBLOCK);
    sink.descriptor = ends[1];
    ask();
    return ends[0];
}

static void feed(struct event_watch *watch)
{
    ssize_t written = write(watch->descriptor, byte_queue_front(&undelivered), undelivered.size);
    if (written < 0 && errno != EAGAIN) {
        event_watch_close(&main_loop, watch);
        return;
    }
    byte_queue_consume(&undelivered, MAX(written, 0));
    main_loop_watch(watch, undelivered.size > 0 ? EPOLLOUT : 0);
    if (undelivered.size == 0)
        ask();
}

void stdin_deliver(const struct launcher_message *message)
{
    if (message->size == 0)
        event_watch_close(&main_loop, &sink);
    if (sink.descriptor < 0)
        return;
    byte_queue_append(&undelivered, message->body, message->size);
    feed(&sink);
}

static void source_ready(struct event_watch *watch)
{
    main_loop_watch(watch, 0);
    struct byte_queue piece = {0};
    enum read_result result = byte_queue_read(&piece, STDIN_FILENO);
    /* A job in the background may not read its terminal, but may be brought to the front. */
    if (result == READ_NOTHING || (result == READ_END && errno == EIO && isatty(STDIN_FILENO)))
        event_timer_start(&main_loop, &next_try, BACKGROUND_RETRY);
    else
        route_send(LAUNCHER_MSG_STDIN, PARTY_FRONTEND, 0, piece.memory, piece.size);
    byte_queue_clear(&piece);
}

static void try_source(struct event_timer *timer)
{
    (void)timer;
    if (main_loop_watch_unless_ready(&source, EPOLLIN))
        source_ready(&source);
}

void stdin_handle_request(void)
{
    event_timer_start(&main_loop, &next_try, 0);
}
