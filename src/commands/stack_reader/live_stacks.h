/* The stack reader's side of commands/common/stack_protocol.h. */
#pragma once

#include "base/compiler.h"

#include <sys/types.h>

void live_stacks_print(const pid_t *processes, int count, bool all_threads);
