/* The socket on which an agent serves the MPI programs of its ranks. A rank's place, and the job's
 * secret, go to the first program of this user that asks. The place is free again when that has
 * finalized and gone. So wrappers work, and a program that an MPI program starts finds it taken. */
#pragma once

#include "bootstrap/agent_contact.h"
#include "launcher/tree/link.h"

void service_open(void);

struct contact service_contact(int rank);

/* The next connection from a process that may join the job, or -1. */
int service_accept(int listening);

/* Takes a message for a rank of this host. False if it makes no sense. */
bool service_deliver(const struct message *message);

/* To every rank of this host. */
void service_broadcast(const struct message *message);
