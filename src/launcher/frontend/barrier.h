/* The barrier over all ranks of the job. It is also a fence: the addresses that ranks have
 * published, and the PMI values that they have put, go to every agent before it opens. */
#pragma once

#include "launcher/common/channel.h"

/* Takes the LAUNCHER_MSG_BARRIER_STATE of the whole tree. False if it is malformed. */
bool frontend_barrier_set_state(const struct launcher_message *message);

bool frontend_barrier_has_waiters(void);

/* Keep LAUNCHER_MSG_ADDRESSES and PMI_VALUES until the barrier opens. */
void frontend_barrier_add_addresses(const struct launcher_message *message);
void frontend_barrier_add_pmi_values(const struct launcher_message *message);
