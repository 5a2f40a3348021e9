/* Any stop cuts a long transfer short, as on a pipe or socket, if it finds the thread copying. So
 * the stack reader lets a thread that it has stopped in a system call go on here, where the rest is
 * transferred, and the program gets the whole count. The reader need not stay for that. */
#pragma once

#include <stdint.h>

/* Of that code, or 0 on processors that have none. */
uint64_t transfer_completion_address(void);
