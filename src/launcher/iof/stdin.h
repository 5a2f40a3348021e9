/* Standard input for rank 0. On the front end's host it inherits anything but a terminal. Otherwise
 * its agent asks the front end for one piece at a time, and feeds a pipe. */
#pragma once

#include "launcher/common/channel.h"

/* In rank 0's agent: a new descriptor for the rank to read. -1, with errno set, on failure. */
int stdin_open(void);
void stdin_deliver(const struct launcher_message *message);

/* In the front end: answers LAUNCHER_MSG_STDIN_REQUEST. */
void stdin_handle_request(void);
