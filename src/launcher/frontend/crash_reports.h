/* Collects the reports of dying ranks (diagnostics/crash_protocol.h), and prints them folded. */
#pragma once

#include "launcher/common/channel.h"

/* Takes a LAUNCHER_MSG_CRASH_REPORT, which comes before the news of that rank's end. */
void crash_reports_receive(const struct launcher_message *message);

bool crash_reports_have(int rank);

/* They are printed once no more seem to be coming. In a job that is ending, all are deferred until
 * the flush, so that slow hosts do not split an entry. */
void crash_reports_defer(void);
void crash_reports_flush(void);
