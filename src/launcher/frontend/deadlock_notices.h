/* The launcher's part in the search for deadlocks; see bootstrap/deadlock_protocol.h. */
#pragma once

#include "launcher/tree/link.h"

/* In the launcher: the rank has gone, and the job goes on. May be said more than once. */
void notices_note_exit(int rank);

/* In the launcher: a MESSAGE_RELAY that is meant for it. */
bool notices_take_request(const struct message *message);

/* In an agent: a MESSAGE_RELAY for a rank that has ended its last session. */
void notices_tell_outside(const struct message *message);
