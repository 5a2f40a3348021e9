/* A rank that dies has its stack reported, unless the parameter crash_stacks is off. */
#pragma once

#include "diagnostics/crash_protocol.h"

/* Finds the stack reader, which a signal handler cannot do. */
void crash_report_prepare(void);

/* Takes a record with the registers and the signal, and returns when the report is out. Only the
 * first thread to die makes one, and others wait for it. Async-signal-safe. */
void crash_report_signal(struct crash_record *record);

/* Before an error ends the job: prints `message` as log_line does, and reports the stack. Of many
 * ranks with one message, only a few print it. `error` is the name of its class, or "". */
void crash_report_error(const char *error, const char *message);
