/* The processes that ranks have started and left running. A filter is one that reads a pipe, as the
 * gzip of "./app > >(gzip)" does. It ends by itself once its writer has, and holds data till
 * then. */
#pragma once

#include "launcher/agent/ranks.h"

/* The last rank of this host has ended. Calls back when what they have left has ended too, or has
 * had its time and been killed. */
void leftovers_await(void (*gone)(void));

/* Signals the ranks of an ending job. Only SIGKILL reaches their filters. */
void leftovers_stop_ranks(int number);

/* Kills them all, and waits for them. */
void leftovers_kill_all(void);
