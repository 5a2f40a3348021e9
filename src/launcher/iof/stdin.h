/* Standard input for rank 0. On the launcher's host it inherits anything but a terminal. Otherwise
 * its agent asks the launcher for one piece at a time, and feeds a pipe. */
#pragma once

#include "launcher/tree/link.h"

/* In rank 0's agent: a new descriptor for the rank to read. -1, with errno set, on failure. */
int input_open(void);
void input_deliver(const struct message *message);

/* In the launcher: answers MESSAGE_INPUT_WANTED. */
void input_wanted(void);
