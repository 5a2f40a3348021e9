/* Says in words why a rank got a signal. */
#pragma once

#include "commands/stack_reader/stack_text.h"
#include "diagnostics/crash_protocol.h"

/* Prints part of a line, or nothing if nothing is known. */
void signal_cause_print(FILE *stream, const struct crash_record *record,
                        const struct process_image *image, const struct stack_text *stack);
