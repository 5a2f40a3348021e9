/* Two leaders talk over a stream socket until their groups know each other. */
#pragma once

#include "dpm/bridge.h"
#include "progress/socket_wait.h"

#include <poll.h>

struct socket_line {
    struct leader_line base;
    int descriptor;
    int64_t deadline; /* by clock_now */
};

struct socket_line socket_line_over(int descriptor, int64_t deadline);
