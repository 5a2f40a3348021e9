/* The socket on which an agent serves the MPI programs of its ranks. The first program of this user
 * that says hello becomes the rank, and gets the job's secret. Another can do so when that one has
 * finalized and exited. So wrappers work, and the child of an MPI program finds the rank taken. */
#pragma once

#include "bootstrap/agent_contact.h"
#include "launcher/common/channel.h"

void rank_server_open(void);

struct agent_contact rank_server_contact(int rank);

/* The next connection from a process that may join the job, or -1. */
int rank_server_accept(int listening);

/* Takes a message for a rank of this host. False if it makes no sense. */
bool rank_server_deliver(const struct launcher_message *message);

/* To every rank of this host. */
void rank_server_broadcast(const struct launcher_message *message);
