/* Running the program's own code from inside an MPI call. */
#pragma once

#include "core/call.h"
#include "core/lane.h"

/* The program may call MPI from its callback, so that runs without the lock, and the outer call's
 * name is put back afterwards. */
#define RUN_USER_CODE(statement)                                                                   \
    do {                                                                                           \
        struct call outer_call_ = current_call;                                                    \
        lane_leave();                                                                              \
        statement;                                                                                 \
        lane_enter();                                                                              \
        current_call = outer_call_;                                                                \
    } while (0)
