#include "launcher/tree/heartbeat.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <unistd.h>

static struct pulse *_Atomic beating;

static _Noreturn void *keep_beating(void *unused)
{
    (void)unused;
    for (;;) {
        for (struct pulse *pulse = beating; pulse; pulse = pulse->next)
            link_beat(pulse->link);
        usleep(500 * 1000);
    }
}

static void start_thread(void)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_t thread;
    if ((errno = pthread_create(&thread, NULL, keep_beating, NULL)))
        die("cannot start a thread (%m); raise `ulimit -u`");
    pthread_detach(thread);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

void pulse_beat_on(struct pulse *pulse, struct link *link)
{
    pulse_heard(pulse);
    pulse->link = link;
    pulse->next = beating;
    beating = pulse;
    if (!pulse->next)
        start_thread();
}

static void tick(struct event_timer *timer)
{
    struct pulse *pulse = CONTAINER_OF(timer, struct pulse, timer);
    pulse->silent_seconds += !pulse->excused;
    event_timer_start(&main_loop, timer, SECOND);
    pulse->ticked(pulse);
}

void pulse_start(struct pulse *pulse, void (*ticked)(struct pulse *pulse))
{
    pulse->ticked = ticked;
    pulse->timer.expired = tick;
    event_timer_start(&main_loop, &pulse->timer, SECOND);
}

void pulse_stop(struct pulse *pulse)
{
    event_timer_stop(&main_loop, &pulse->timer);
}
