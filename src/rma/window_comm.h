/* For the entry layer, to which a window's record is opaque. */
#pragma once

struct window;

/* The communicator whose ranks a window's calls name. */
const struct comm *window_comm(const struct window *window);
