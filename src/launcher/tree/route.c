#include "launcher/tree/route.h"

#include "launcher/agent/agent.h"
#include "launcher/agent/fault_tolerance.h"
#include "launcher/agent/rank_server.h"
#include "launcher/common/job.h"
#include "launcher/frontend/frontend.h"
#include "launcher/iof/stdin.h"
#include "launcher/tree/tree.h"

struct launcher_channel parent_channel;

static bool is_rank(int party)
{
    return party >= 0 && party < job.options.size;
}

bool route_message(const struct launcher_message *message)
{
    if (message->from != PARTY_FRONTEND && !is_rank(message->from))
        return false;
    if (message->to == PARTY_AGENTS) {
        tree_broadcast(message);
        return agent_receive(message);
    }
    if (message->to != PARTY_FRONTEND && !is_rank(message->to))
        return false;

    int host = message->to == PARTY_FRONTEND ? 0 : job.host_of[message->to];
    if (host < job.host || host >= job.hosts_end)
        channel_send(&parent_channel, message);
    else if (host != job.host)
        tree_send(host, message);
    else if (message->to == PARTY_FRONTEND)
        return frontend_receive(message);
    else if (message->type == LAUNCHER_MSG_STDIN)
        stdin_deliver(message);
    else if (message->type == LAUNCHER_MSG_KILL_RANK)
        return agent_ft_kill_rank(message);
    else
        return rank_server_deliver(message);
    return true;
}

void route_send(enum launcher_message_type type, int from, int to, const void *body, size_t size)
{
    route_message(&(struct launcher_message){type, from, to, body, size});
}

void route_to_agents(enum launcher_message_type type, int32_t number)
{
    route_send(type, PARTY_FRONTEND, PARTY_AGENTS, &number, sizeof number);
}
