/* Collects the reports of dying ranks (diagnostics/crash_protocol.h), and prints them folded. */
#pragma once

#include "launcher/common/channel.h"

/* Takes a LAUNCHER_MSG_CRASH_REPORT, which comes before the news of that rank's end. */
void crash_reports_receive(const struct launcher_message *message);

bool crash_reports_have(int rank);

/* Prints those that have come. Otherwise that happens once no more are coming. */
void crash_reports_flush(void);
