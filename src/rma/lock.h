/* The lock on each member's memory. In a mapped window, origins work it by themselves. In any other
 * its owner keeps it, and grants it by a signal. */
#pragma once

#include "rma/protocol.h"

/* Asks for the lock, and in a mapped window waits for it. */
int lock_request(struct window *window, struct member *member, bool exclusive);

/* Waits until the lock is held, asking first if that was postponed. */
int lock_await(struct window *window, struct member *member);

/* For a held lock. The member has yet to confirm it. */
int lock_release(struct window *window, struct member *member);

int lock_serve_request(struct window *window, struct member *member, enum signal signal);
int lock_serve_reminder(struct window *window, struct member *member);
int lock_serve_release(struct window *window, struct member *member);
