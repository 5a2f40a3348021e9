/* Asks the agents for the status of all ranks: for `weft top`, and for a job that is cut short. */
#pragma once

#include "launcher/common/channel.h"

/* Starts a query if a client awaits one and none is running. */
void status_query_serve_clients(void);

/* Call before the ranks are told to stop. Prints their status once the agents have replied. */
void status_query_start_final(void);

/* Finishes a running query with the replies that have come. */
void status_query_finish(void);

/* False if the LAUNCHER_MSG_STATUS_REPLY is malformed. */
bool status_query_receive(const struct launcher_message *message);
