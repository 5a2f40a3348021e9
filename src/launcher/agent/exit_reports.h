/* Tells the front end of ranks that have ended. Orderly exits wait a moment for one another, and
 * at the end of a job they all go up the tree inside LAUNCHER_MSG_DONE. */
#pragma once

#include "launcher/common/channel.h"

void exit_reports_add(struct rank_exit exit);

/* Takes those in a child's LAUNCHER_MSG_DONE. False if it is malformed. */
bool exit_reports_add_from_child(const struct launcher_message *message);

/* Sends LAUNCHER_MSG_DONE to the parent. */
void exit_reports_send_done(void);
