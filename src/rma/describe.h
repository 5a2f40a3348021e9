/* The parts of describers (p2p/wait_reason.h) for one-sided waits. */
#pragma once

#include "p2p/wait_reason.h"
#include "rma/window.h"

void describe_lock(const struct window *window, const struct member *member,
                   struct wait_reason *reason);
void describe_post(const struct window *window, const struct member *member,
                   struct wait_reason *reason);
void describe_exposure(void *window, struct wait_reason *reason);
void describe_windows(struct wait_reason *reason);
