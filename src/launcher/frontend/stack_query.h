/* Asks the agents for the stacks of all ranks: for `weft stacks`, and for a job that is cut short.
 */
#pragma once

#include "launcher/common/channel.h"

/* Starts a query if a client awaits one and none is running. */
void stack_query_serve_clients(void);

/* Call before the ranks are told to stop. Prints their stacks once the agents have replied. */
void stack_query_start_final(void);

/* Finishes a running query with the replies that have come. */
void stack_query_finish(void);

/* False if the LAUNCHER_MSG_STACK_REPLY is malformed. */
bool stack_query_receive(const struct launcher_message *message);
