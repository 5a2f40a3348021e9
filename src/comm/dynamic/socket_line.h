/* Two leaders talk over a stream socket until their groups know each other. */
#pragma once

#include "comm/bridge.h"

#include <poll.h>

#define NO_DEADLINE INT64_MAX

struct socket_line {
    struct leader_line base;
    int descriptor;
    int64_t deadline; /* by clock_now */
};

struct socket_line socket_line_over(int descriptor, int64_t deadline);

/* Waits some milliseconds at most for the sockets, without the lane's lock, and then makes progress
 * with messages. False if the deadline has passed and no socket is ready. */
bool sockets_wait(struct pollfd *sockets, int count, int64_t deadline);
