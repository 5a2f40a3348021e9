/* The agent's ends of the connections of kill_on_close_connect. They are accepted, since the kernel
 * queues only so many, and each is kept for as long as anybody holds its other end. */
#pragma once

/* Takes over the listening socket. */
void kill_on_close_listen(int listener);

/* Accepts those that wait, for a caller that keeps the event loop from doing so. */
void kill_on_close_accept(void);
