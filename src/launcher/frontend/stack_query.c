#include "launcher/frontend/stack_query.h"

#include "commands/common/stack_protocol.h"
#include "commands/common/stack_tree.h"
#include "launcher/agent/stack_collector.h"
#include "launcher/agent/status_collector.h"
#include "launcher/common/job.h"
#include "launcher/frontend/status_query.h"
#include "launcher/frontend/tool_clients.h"
#include "launcher/tree/route.h"

#include <stdlib.h>
#include <string.h>

enum { REPLY_SECONDS = STACK_READER_SECONDS + 2 /* with agents that do not answer */ };

static struct stack_query query;
static struct rank_stacks *replies; /* by rank; NULL between queries */
static int missing;

static bool was_seen(const struct rank_stacks *rank)
{
    return rank->pid > 0 && strcmp(rank->text, STACK_UNSEEN "\n") != 0;
}

static void clear_replies(void)
{
    for (int rank = 0; replies && rank < job.options.size; rank++)
        free((char *)replies[rank].text);
    free(replies);
    replies = NULL;
}

static void deliver(bool any_seen)
{
    bool is_final = query.number == STATUS_QUERY_FINAL;
    char *text;
    size_t size;
    FILE *stream = check_allocation(open_memstream(&text, &size));
    if (is_final)
        fputs("weft: mpiexec: their stacks, from the outermost call inwards:\n", stream);
    stack_tree_print(stream, replies, job.options.size, is_final);
    fclose(stream);
    if (is_final && any_seen) {
        status_query_finish();
        route_send(LAUNCHER_MSG_STDERR, PARTY_FRONTEND, PARTY_FRONTEND, text, size);
    } else if (!is_final) {
        tool_clients_answer(query.all_threads ? TOOL_REQUEST_THREADS : TOOL_REQUEST_STACKS, text,
                            size);
    }
    free(text);
}

static void finish_query(struct event_timer *timer)
{
    event_timer_stop(&main_loop, timer);
    bool any_seen = false;
    for (int rank = 0; rank < job.options.size; rank++) {
        replies[rank].rank = rank;
        replies[rank].host = job_host_name_of(rank);
        if (!replies[rank].text)
            replies[rank].text = xasprintf("(cannot be seen: its host does not answer)\n");
        any_seen |= was_seen(&replies[rank]);
    }
    deliver(any_seen);
    clear_replies();
    stack_query_serve_clients();
}

static struct event_timer finish_timer = {.expired = finish_query};

static void start_query(struct stack_query next)
{
    clear_replies();
    replies = xcalloc(job.options.size, sizeof *replies);
    query = next;
    missing = job.options.size;
    event_timer_start(&main_loop, &finish_timer, (int64_t)REPLY_SECONDS * SECOND);
    route_send(LAUNCHER_MSG_STACK_QUERY, PARTY_FRONTEND, PARTY_AGENTS, &query, sizeof query);
}

void stack_query_serve_clients(void)
{
    bool all_threads = tool_clients_await(TOOL_REQUEST_THREADS);
    if (!replies && query.number != STATUS_QUERY_FINAL &&
        (all_threads || tool_clients_await(TOOL_REQUEST_STACKS)))
        start_query((struct stack_query){query.number % INT32_MAX + 1, all_threads});
}

void stack_query_start_final(void)
{
    if (query.number != STATUS_QUERY_FINAL)
        start_query((struct stack_query){.number = STATUS_QUERY_FINAL});
}

void stack_query_finish(void)
{
    if (replies)
        finish_query(&finish_timer);
}

bool stack_query_receive(const struct launcher_message *message)
{
    struct stack_reply reply;
    if (message->size < sizeof reply)
        return false;
    memcpy(&reply, message->body, sizeof reply);
    if (!replies || reply.number != query.number || replies[message->from].text)
        return true;
    replies[message->from].pid = reply.pid;
    replies[message->from].text =
        check_allocation(strndup(message->body + sizeof reply, message->size - sizeof reply));
    if (--missing == 0)
        event_timer_start(&main_loop, &finish_timer, 0);
    return true;
}
