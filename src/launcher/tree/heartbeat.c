#include "launcher/tree/heartbeat.h"

#include <assert.h>
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <unistd.h>

static struct heartbeat *_Atomic active;

static _Noreturn void *send_heartbeats(void *unused)
{
    (void)unused;
    for (;;) {
        for (struct heartbeat *heartbeat = active; heartbeat; heartbeat = heartbeat->next)
            channel_send_heartbeat(heartbeat->channel);
        usleep(500 * 1000);
    }
}

static void start_thread(void)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_t thread;
    if ((errno = pthread_create(&thread, NULL, send_heartbeats, NULL)))
        launcher_fatal("cannot start a thread (%m); raise `ulimit -u`");
    pthread_detach(thread);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

void heartbeat_send_on(struct heartbeat *heartbeat, struct launcher_channel *channel)
{
    assert(!heartbeat->channel && channel->resumable);
    heartbeat_reset(heartbeat);
    heartbeat->channel = channel;
    heartbeat->next = active;
    active = heartbeat;
    if (!heartbeat->next)
        start_thread();
}

static void tick(struct event_timer *timer)
{
    struct heartbeat *heartbeat = CONTAINER_OF(timer, struct heartbeat, timer);
    heartbeat->silent_seconds += !heartbeat->suspended;
    event_timer_start(&main_loop, timer, SECOND);
    heartbeat->on_tick(heartbeat);
}

void heartbeat_start(struct heartbeat *heartbeat, void (*on_tick)(struct heartbeat *heartbeat))
{
    heartbeat->on_tick = on_tick;
    heartbeat->timer.expired = tick;
    event_timer_start(&main_loop, &heartbeat->timer, SECOND);
}

void heartbeat_stop(struct heartbeat *heartbeat)
{
    event_timer_stop(&main_loop, &heartbeat->timer);
}
