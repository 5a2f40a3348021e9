/* Waiting for sockets that are no transport's, while messages go on. */
#pragma once

#include <poll.h>
#include <stdbool.h>
#include <stdint.h>

#define NO_DEADLINE INT64_MAX

/* Waits some milliseconds at most for the sockets, without the global lock, and then makes progress
 * with messages. False if the deadline has passed and no socket is ready. */
bool sockets_wait(struct pollfd *sockets, int count, int64_t deadline);
