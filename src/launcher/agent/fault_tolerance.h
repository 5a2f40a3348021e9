/* An agent's part in a job that goes on when ranks die; see frontend/failure_detector.h. */
#pragma once

#include "launcher/common/channel.h"

/* The hosts from `host` up to, not including, `hosts_end` are lost. */
void agent_ft_report_lost_hosts(int host, int hosts_end, const char *reason);

/* Passes LAUNCHER_MSG_EXIT_EVENTS on to this host's ranks, and keeps it. */
void agent_ft_forward_exits(const struct launcher_message *message);

/* Tells a rank or an agent that has just connected of all exits so far. */
void agent_ft_replay_exits(struct launcher_channel *channel);

/* LAUNCHER_MSG_KILL_RANK. */
bool agent_ft_kill_rank(const struct launcher_message *message);
