/* The agents below this process. Each is started through ssh or srun, whose standard streams then
 * carry the messages, so the launcher and its agents listen on no network port. */
#pragma once

#include "launcher/tree/link.h"

#include <sys/types.h>

void tree_start(void);

/* Towards a host that this process answers for, and to all such hosts. */
void tree_send(int host, const struct message *message);
void tree_broadcast(const struct message *message);

/* A child has ended, and may have been a remote shell. */
void tree_reaped(pid_t process, int wait_status);

/* Whether each agent has said MESSAGE_DONE or is lost. */
bool tree_done(void);

/* Lets the agents go, and waits a short while for them. */
void tree_dismiss(void);
