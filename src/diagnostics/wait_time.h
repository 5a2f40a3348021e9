/* Tells waiting from work inside MPI calls, while a profile is being taken. A thread waits from a
 * poll that finds nothing to do, with no long message on the move, until a poll finds something or
 * its wait is over. */
#pragma once

#include "base/compiler.h"

struct wait_time {
    int64_t since; /* by clock_now; 0 while the thread works */
    int64_t total; /* of the stretches that have ended */
};

extern THREAD_LOCAL struct wait_time waiting;

/* If set, a copy of that is kept there, for the case that the rank ends in its call. */
extern THREAD_LOCAL struct wait_time *waiting_copy;

/* Long messages that have met their receive and are not yet complete. Kept by p2p. */
extern size_t messages_in_transfer;

void wait_time_note_poll(int64_t poll_start, bool happened);

void wait_time_end_at(int64_t time);
