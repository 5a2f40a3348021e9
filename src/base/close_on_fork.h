/* A peer learns of this process's death when its sockets close, so no forked child may keep them
 * open. Linux has no FD_CLOFORK. */
#pragma once

/* Has the child of any later `fork` close the descriptor. For one thread at a time. */
void close_on_fork(int descriptor);
