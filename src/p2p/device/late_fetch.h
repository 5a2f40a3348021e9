/* A short send from a device must end without a receive, as any other does, so its receiver fetches
 * it to the host. But the receive is often about to be posted, and could then copy from device to
 * device. So the fetch waits a little. */
#pragma once

#include "p2p/matching/message.h"

COLD void late_fetch_add(struct message *message);
COLD void late_fetch_remove(struct message *message);
