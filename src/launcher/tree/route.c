#include "launcher/tree/route.h"

#include "launcher/agent/pmi_store.h"
#include "launcher/agent/rank_server.h"
#include "launcher/agent/ranks.h"
#include "launcher/agent/spawned_launchers.h"
#include "launcher/agent/status_collector.h"
#include "launcher/common/job.h"
#include "launcher/frontend/failure_detector.h"
#include "launcher/frontend/frontend.h"
#include "launcher/iof/output_reader.h"
#include "launcher/iof/stdin.h"
#include "launcher/tree/tree.h"

#include <stdarg.h>
#include <stdio.h>

enum { LINE_LIMIT = 2048 };

struct link route_upward;

static bool obey(const struct message *message)
{
    int32_t number;
    if (message->type == MESSAGE_BARRIER_PASSED)
        service_broadcast(message);
    else if (message->type == MESSAGE_DEPARTURES)
        losses_spread(message);
    else if (message->type == MESSAGE_PMI_VALUES)
        return pmi_store_learn(message);
    else if (!message_read(message, &number, sizeof number))
        return false;
    else if (message->type == MESSAGE_SIGNAL)
        ranks_signal(number);
    else if (message->type == MESSAGE_STOP)
        ranks_stop(number);
    else if (message->type == MESSAGE_END_OFFSPRING)
        offspring_signal(number);
    else if (message->type == MESSAGE_CENSUS)
        lookout_start(number);
    else if (message->type == MESSAGE_HOLD)
        streams_hold(HOLD_FOR_CONSOLE, number);
    else
        return false;
    return true;
}

static bool is_rank(int party)
{
    return party >= 0 && party < job.options.size;
}

bool route(const struct message *message)
{
    if (message->from != PARTY_LAUNCHER && !is_rank(message->from))
        return false;
    if (message->to == PARTY_AGENTS) {
        tree_broadcast(message);
        return obey(message);
    }
    if (message->to != PARTY_LAUNCHER && !is_rank(message->to))
        return false;

    int host = message->to == PARTY_LAUNCHER ? 0 : job.host_of[message->to];
    if (host < job.host || host >= job.hosts_end)
        link_send(&route_upward, message);
    else if (host != job.host)
        tree_send(host, message);
    else if (message->to == PARTY_LAUNCHER)
        return launcher_receive(message);
    else if (message->type == MESSAGE_INPUT)
        input_deliver(message);
    else if (message->type == MESSAGE_EXPEL)
        return losses_expel(message);
    else
        return service_deliver(message);
    return true;
}

void route_send(enum message_type type, int from, int to, const void *body, size_t size)
{
    route(&(struct message){type, from, to, body, size});
}

void route_to_agents(enum message_type type, int32_t number)
{
    route_send(type, PARTY_LAUNCHER, PARTY_AGENTS, &number, sizeof number);
}

void report(const char *format, ...)
{
    char text[LINE_LIMIT], line[LINE_LIMIT + 32];
    va_list values;
    va_start(values, format);
    vsnprintf(text, sizeof text, format, values);
    va_end(values);
    int length = snprintf(line, sizeof line, "weft: mpiexec: %s\n", text);
    route_send(MESSAGE_STDERR, PARTY_LAUNCHER, PARTY_LAUNCHER, line, length);
}

void report_failure(int status, const char *format, ...)
{
    struct {
        int32_t status;
        char reason[LINE_LIMIT];
    } failure = {.status = status};
    va_list values;
    va_start(values, format);
    int length = vsnprintf(failure.reason, sizeof failure.reason, format, values);
    va_end(values);
    route_send(MESSAGE_FAILURE, PARTY_LAUNCHER, PARTY_LAUNCHER, &failure,
               sizeof failure.status + MIN(MAX(length, 0), LINE_LIMIT - 1));
}
