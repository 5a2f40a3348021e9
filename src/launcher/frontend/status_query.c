#include "launcher/frontend/status_query.h"

#include "commands/common/status_reader.h"
#include "launcher/agent/status_collector.h"
#include "launcher/common/job.h"
#include "launcher/frontend/tool_clients.h"
#include "launcher/tree/route.h"

#include <stdlib.h>
#include <string.h>

enum { REPLY_TIMEOUT = 2 * SECOND /* with agents that do not answer */ };

static struct rank_snapshot *replies; /* by rank; NULL between queries */
static int32_t number;
static int missing;

static bool any_has_used_mpi(void)
{
    for (int rank = 0; rank < job.options.size; rank++) {
        enum rank_state state = replies[rank].where.state;
        if (state != RANK_NOT_STARTED && state != RANK_ENDED && state != RANK_UNKNOWN)
            return true;
    }
    return false;
}

static void print_status(void)
{
    char *text = NULL;
    size_t size;
    FILE *stream = any_has_used_mpi() ? open_memstream(&text, &size) : NULL;
    if (!stream)
        return;
    fputs("weft: mpiexec: at that moment:\n", stream);
    rank_status_print(stream, &replies->where, sizeof *replies, job.options.size);
    if (fclose(stream) == 0)
        route_send(LAUNCHER_MSG_STDERR, PARTY_FRONTEND, PARTY_FRONTEND, text, size);
    free(text);
}

static void send_to_clients(void)
{
    struct byte_queue body = {0};
    byte_queue_append(&body, &(struct status_reply_header){STATUS_PAGE_VERSION, job.options.size},
                      sizeof(struct status_reply_header));
    byte_queue_append(&body, replies, job.options.size * sizeof *replies);
    tool_clients_answer(TOOL_REQUEST_STATUS, body.memory, body.size);
    byte_queue_clear(&body);
}

static void finish_query(struct event_timer *timer)
{
    event_timer_stop(&main_loop, timer);
    for (int rank = 0; rank < job.options.size; rank++) {
        replies[rank].where.rank = rank;
        snprintf(replies[rank].host, sizeof replies->host, "%s", job_host_name_of(rank));
    }
    if (number == STATUS_QUERY_FINAL)
        print_status();
    send_to_clients();
    free(replies);
    replies = NULL;
}

static struct event_timer finish_timer = {.expired = finish_query};

static void start_query(int32_t query)
{
    free(replies);
    replies = xcalloc(job.options.size, sizeof *replies);
    number = query;
    missing = job.options.size;
    event_timer_start(&main_loop, &finish_timer, REPLY_TIMEOUT);
    route_to_agents(LAUNCHER_MSG_STATUS_QUERY, number);
}

bool status_query_receive(const struct launcher_message *message)
{
    status_query_id answered;
    if (message->size != sizeof answered + sizeof *replies)
        return false;
    memcpy(&answered, message->body, sizeof answered);
    if (!replies || answered != number)
        return true;
    memcpy(&replies[message->from], message->body + sizeof answered, sizeof *replies);
    rank_status_sanitize(&replies[message->from].where);
    /* Not at once: the reason comes first, and so does the signal, as source lines take time. */
    if (--missing == 0)
        event_timer_start(&main_loop, &finish_timer, 0);
    return true;
}

void status_query_start_final(void)
{
    if (number != STATUS_QUERY_FINAL)
        start_query(STATUS_QUERY_FINAL);
}

void status_query_finish(void)
{
    if (replies)
        finish_query(&finish_timer);
}

void status_query_serve_clients(void)
{
    if (!replies && tool_clients_await(TOOL_REQUEST_STATUS))
        start_query(number % INT32_MAX + 1);
}
