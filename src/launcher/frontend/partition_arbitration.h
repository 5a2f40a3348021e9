/* Decides which of two ranks is killed when they have lost contact in a fault-tolerant job. One of
 * them must die for the others to agree.
 *
 * That is the suspect, unless the reporter's host has been cut off from more hosts than the
 * suspect's has. Otherwise a host whose own network is dead could have the whole job killed. */
#pragma once

#include <stdbool.h>

void partition_add_report(int reporter, int suspect);

/* `host_answers` is false for a rank that is lost with its host, which says nothing about the other
 * host's network. */
void partition_rank_exited(int rank, bool host_answers);
