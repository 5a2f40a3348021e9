/* Gets the registers of another process's thread, without a signal and without harm to the system
 * call that it may be in. */
#pragma once

#include "diagnostics/registers.h"

#include <sys/types.h>

/* What the kernel tells of a thread that is blocked, without waking it. */
struct blocked_thread {
    long system_call; /* or -1, as in a page fault */
    uint64_t sp, pc;
    uint64_t switches; /* changes if it runs */
};

/* False if it is running, or cannot be seen. */
bool thread_read_blocked(pid_t process, pid_t thread, struct blocked_thread *blocked);

/* False if a stop could cut the call short, as it does a write that is half done. */
bool system_call_survives_stop(long number);

/* Asks it to stop, as a debugger does. False, with errno set, if that is not allowed. */
bool thread_stop_request(pid_t thread);

struct stopped_thread {
    pid_t thread;
    int signal; /* that it was about to get */
    bool has_registers;
    struct registers registers;
};

/* Waits for any of those to stop or end. False once clock_now has passed the deadline. */
bool thread_stop_await(int64_t deadline, struct stopped_thread *stopped);

/* Has it finish a transfer that the stop may have cut short, when it is resumed. `completion` is
 * the address of transfer_completion in its process, or 0. */
void thread_complete_transfer(const struct stopped_thread *stopped, uint64_t completion);

void thread_resume(const struct stopped_thread *stopped);
