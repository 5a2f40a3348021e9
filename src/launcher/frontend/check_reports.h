/* What `--check` finds. Ranks that run the same code find the same, which is said only once. */
#pragma once

#include "launcher/tree/link.h"

/* Takes a MESSAGE_FINDING. False if it is malformed. */
bool findings_take(const struct message *message);

/* At the end of the job: sums them up, and says whether there were any. */
bool findings_conclude(void);
