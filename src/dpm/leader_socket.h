/* The channel between two leaders over a stream socket, used until their groups are connected. */
#pragma once

#include "dpm/intercomm_setup.h"
#include "progress/socket_wait.h"

#include <poll.h>

struct leader_socket {
    struct leader_channel base;
    int descriptor;
    int64_t deadline; /* by clock_now */
};

struct leader_socket leader_socket_over(int descriptor, int64_t deadline);
