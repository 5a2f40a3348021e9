#include "rma/window_comm.h"

#include "rma/window.h"

const struct comm *window_comm(const struct window *window)
{
    return window->comm;
}
