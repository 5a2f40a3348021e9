/* The failure detector of a job that goes on when ranks die (--with-ft ulfm).
 *
 * The front end alone decides that a rank has gone, and tells all ranks in the same order. A rank
 * that is declared dead either is dead, or is on a host that is cut off and whose agent kills it.
 * The ranks' agreements rely on that. */
#pragma once

#include "launcher/common/channel.h"

/* Records a rank's exit. True if that is a death which the job survives. */
bool failure_detector_rank_exited(int rank, struct rank_exit how);

/* LAUNCHER_MSG_UNREACHABLE or LAUNCHER_MSG_HOSTS_LOST. */
bool failure_detector_receive(const struct launcher_message *message);

/* The job's exit status if no rank has survived, and otherwise 0. */
int failure_detector_exit_status(void);
