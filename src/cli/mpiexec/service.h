/* The socket on which an agent serves the MPI programs of its ranks. A rank's place goes to the
 * first program that proves the job's secret, and is free again when that has finalized and gone.
 * So wrappers work, and a program that an MPI program starts finds the place taken. */
#pragma once

#include "boot/contact.h"
#include "cli/mpiexec/link.h"

void service_open(void);

struct contact service_contact(int rank);

/* Takes a message for a rank of this host. False if it makes no sense. */
bool service_deliver(const struct message *message);

/* To every rank of this host. */
void service_broadcast(const struct message *message);
