/* Routes each launcher message: to a handler in this process, to the parent, or to a child. */
#pragma once

#include "launcher/common/channel.h"

/* Closed in the front end, which has no parent. */
extern struct launcher_channel parent_channel;

/* False if the message is malformed, or is not for that party. */
bool route_message(const struct launcher_message *message);

/* Shorthands for this process's own messages. */
void route_send(enum launcher_message_type type, int from, int to, const void *body, size_t size);
void route_to_agents(enum launcher_message_type type, int32_t number);
