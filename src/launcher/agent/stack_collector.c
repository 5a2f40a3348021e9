#include "launcher/agent/stack_collector.h"

#include "commands/common/stack_protocol.h"
#include "launcher/agent/ranks.h"
#include "launcher/agent/status_collector.h"
#include "launcher/tree/route.h"

#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

/* For how long the signal that ends a job may be held up. */
enum { FINAL_WAIT_MILLISECONDS = 1500 };

static void output_arrived(struct event_watch *watch);
static void timed_out(struct event_timer *timer);

static struct stack_query query;
static pid_t *processes; /* as `ranks`, or 0; NULL between queries */
static struct stack_reader reader;
static struct event_watch output = {.descriptor = -1, .ready = output_arrived};
static struct event_timer time_limit = {.expired = timed_out};

static void send_reply(const struct local_rank *rank, pid_t process)
{
    /* One that has died just now may have got the same signal as mpiexec. */
    bool has_ended =
        rank->reported && (query.number != STATUS_QUERY_FINAL || rank->phase != RANK_PHASE_ACTIVE);
    const char *text = process     ? stack_reader_next(&reader)
                       : has_ended ? "(ended)\n"
                                   : STACK_UNSEEN "\n";
    struct byte_queue body = {0};
    byte_queue_append(&body, &(struct stack_reply){query.number, process},
                      sizeof(struct stack_reply));
    byte_queue_append(&body, text, strlen(text));
    route_send(LAUNCHER_MSG_STACK_REPLY, rank->number, PARTY_FRONTEND, body.memory, body.size);
    byte_queue_clear(&body);
}

static void finish(void)
{
    event_timer_stop(&main_loop, &time_limit);
    if (output.descriptor >= 0)
        event_watch_close(&main_loop, &output);
    for (int i = 0; i < ranks.count; i++)
        send_reply(&ranks.items[i], processes[i]);
    byte_queue_clear(&reader.received);
    free(processes);
    processes = NULL;
}

static void output_arrived(struct event_watch *watch)
{
    if (byte_queue_read(&reader.received, watch->descriptor) == READ_END)
        finish();
}

/* It lives for as long as its pipe is open, so the id is still its own. */
static void abandon_reader(void)
{
    struct pollfd end = {.fd = output.descriptor};
    if (poll(&end, 1, 0) == 0)
        kill(reader.process, SIGKILL);
    finish();
}

static void timed_out(struct event_timer *timer)
{
    (void)timer;
    abandon_reader();
}

/* The end of a job that is no MPI program does not have to wait for stacks. */
static bool is_wanted(void)
{
    for (int i = 0; i < ranks.count; i++)
        if (ranks.items[i].phase != RANK_PHASE_UNINITIALIZED)
            return true;
    return query.number != STATUS_QUERY_FINAL;
}

static void start_reader(void)
{
    pid_t *running = xcalloc(ranks.count, sizeof *running);
    int count = 0;
    for (int i = 0; i < ranks.count; i++) {
        const struct local_rank *rank = &ranks.items[i];
        if ((processes[i] = rank->channel.open ? rank->program : rank->process) > 0)
            running[count++] = processes[i];
    }
    if (count > 0) {
        stack_reader_start(&reader, running, count, query.all_threads);
        output.descriptor = reader.output;
    }
    free(running);
}

bool stack_collector_start(const struct launcher_message *message)
{
    if (processes)
        abandon_reader();
    if (!launcher_message_read(message, &query, sizeof query))
        return false;
    processes = xcalloc(ranks.count, sizeof *processes);
    if (is_wanted())
        start_reader();
    if (output.descriptor < 0) {
        finish();
        return true;
    }
    main_loop_watch(&output, EPOLLIN);
    event_timer_start(&main_loop, &time_limit, (int64_t)STACK_READER_SECONDS * SECOND);
    if (query.number == STATUS_QUERY_FINAL)
        poll(&(struct pollfd){.fd = output.descriptor, .events = POLLIN}, 1,
             FINAL_WAIT_MILLISECONDS);
    return true;
}

bool stack_collector_is_busy(void)
{
    return processes != NULL;
}
