/* Takes each message to its party: to code in this process, up the tree, or down it. */
#pragma once

#include "launcher/tree/link.h"

/* To the agent above. Closed in the launcher. */
extern struct link route_upward;

/* False if the message is malformed, or is not for that party. */
bool route(const struct message *message);

/* Shorthands for this process's own messages. */
void route_send(enum message_type type, int from, int to, const void *body, size_t size);
void route_to_agents(enum message_type type, int32_t number);

/* A line for the user, in its place among the job's output. */
PRINTF_LIKE(1, 2) void report(const char *format, ...);

/* Ends the job. Only the first failure is shown, and gives the exit status. */
PRINTF_LIKE(2, 3) void report_failure(int status, const char *format, ...);
