/* Prints the reports of `--check`. Ranks that run the same code send the same report, which is
 * printed only once. */
#pragma once

#include "launcher/common/channel.h"

/* Takes a LAUNCHER_MSG_CHECK_REPORT. False if it is malformed. */
bool check_reports_receive(const struct launcher_message *message);

/* At the end of the job: prints their number, and returns whether there were any. */
bool check_reports_summarize(void);
