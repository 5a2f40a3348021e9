#include "launcher/agent/fault_tolerance.h"

#include "launcher/agent/rank_server.h"
#include "launcher/agent/ranks.h"
#include "launcher/common/job.h"
#include "launcher/common/report.h"
#include "launcher/tree/route.h"
#include "launcher/tree/tree_barrier.h"

#include <signal.h>
#include <string.h>

static struct byte_queue history; /* of struct rank_exit_event */

void agent_ft_report_lost_hosts(int host, int hosts_end, const char *reason)
{
    struct byte_queue body = {0};
    byte_queue_append(&body, &(struct host_range){host, hosts_end}, sizeof(struct host_range));
    byte_queue_append(&body, reason, strlen(reason));
    route_send(LAUNCHER_MSG_HOSTS_LOST, PARTY_FRONTEND, PARTY_FRONTEND, body.memory, body.size);
    byte_queue_clear(&body);
}

void agent_ft_forward_exits(const struct launcher_message *message)
{
    byte_queue_append(&history, message->body, message->size);
    rank_server_broadcast(message);
    /* Last, so that ranks which are starting know of the dead when the barrier opens. */
    tree_barrier_exclude_dead(message);
}

void agent_ft_replay_exits(struct launcher_channel *channel)
{
    if (history.size > 0)
        channel_send(channel,
                     &(struct launcher_message){LAUNCHER_MSG_EXIT_EVENTS, PARTY_FRONTEND,
                                                PARTY_AGENTS, history.memory, history.size});
}

bool agent_ft_kill_rank(const struct launcher_message *message)
{
    int32_t reporter;
    const struct local_rank *rank = ranks_find(message->to);
    if (!rank || !launcher_message_read(message, &reporter, sizeof reporter))
        return false;
    if (rank->process > 0 && rank->phase == RANK_PHASE_ACTIVE) {
        launcher_report(
            "rank %d has no contact with rank %d on %s, which is therefore killed; check the "
            "network between them",
            reporter, rank->number, job_host_name_of(rank->number));
        rank_signal(rank, SIGKILL);
    }
    return true;
}
