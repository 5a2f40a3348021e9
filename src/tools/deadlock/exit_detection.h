/* Finds out which ranks have exited, under an external launcher, which does not report that. Ranks
 * that use only sessions exit when they like, and never wait for this.
 *
 * An idle rank checks on its parent and children in the wave tree, and sends them all the exits
 * that it knows. Each exit changes the tree, until all remaining ranks agree on it. A rank that
 * exits normally also notifies those that it is connected to. */
#pragma once

#include "base/compiler.h"

void exit_detection_start(void);

/* For a rank that is idle at this very moment. */
void exit_detection_advance(int64_t now);

/* When there will be a step to take without a message, or INT64_MAX. */
int64_t exit_detection_deadline(void);
