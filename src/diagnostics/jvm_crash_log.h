/* A JVM passes the faults that are not Java's to the handler that it has replaced, if there was
 * one, and then writes no hs_err log. */
#pragma once

#include <signal.h>
#include <stdbool.h>

/* If `handler` is a HotSpot JVM's, makes it deal with every further fault itself, and returns true.
 * Only for a process that is dying. */
bool jvm_stop_chaining(const struct sigaction *handler);
