/* An agent's part of a stack query (frontend/stack_query.h): it runs the stack reader. */
#pragma once

#include "launcher/common/channel.h"

/* The body of LAUNCHER_MSG_STACK_QUERY. */
struct stack_query {
    int32_t number; /* or STATUS_QUERY_FINAL */
    int32_t all_threads;
};

/* Begins LAUNCHER_MSG_STACK_REPLY, and a text of commands/common/stack_protocol.h follows. */
struct stack_reply {
    int32_t number;
    int32_t pid; /* 0 if no process was looked at */
};

/* Sends the front end the stack of each rank, in time. After the final query it returns only when
 * they have been read, as the ranks are about to be stopped. False if the message is malformed. */
bool stack_collector_start(const struct launcher_message *message);

bool stack_collector_is_busy(void);
