/* Writes the profile and the trace of a job whose ranks have not, as it has ended early. */
#pragma once

#include "launcher/common/channel.h"

bool early_profile_receive(const struct launcher_message *message);

/* When all ranks have ended. Does nothing unless parts have come. */
void early_profile_write(void);
