/* Threads of Weft's that touch the program's buffers. */
#pragma once

#include <pthread.h>
#include <signal.h>

/* As pthread_create. Signals keep going to the program's threads, except those of a fault in a
 * buffer: blocked, they would kill the rank without a report. */
static inline int helper_thread_create(pthread_t *thread, void *(*run)(void *), void *argument)
{
    sigset_t blocked, before;
    sigfillset(&blocked);
    sigdelset(&blocked, SIGSEGV);
    sigdelset(&blocked, SIGBUS);
    pthread_sigmask(SIG_SETMASK, &blocked, &before);
    int error = pthread_create(thread, NULL, run, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return error;
}
