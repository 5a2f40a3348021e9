#include "progress/sleep.h"

#include "base/counter.h"
#include "base/error.h"
#include "bootstrap/bootstrap.h"
#include "progress/global_lock.h"
#include "progress/long_wait.h"
#include "progress/progress_thread.h"
#include "transport/registry.h"

#include <poll.h>
#include <semaphore.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum { BRIEF_MILLISECONDS = 1, FOREVER = -1 };

struct sleeper {
    struct list link;
    progress_condition *condition;
    void *argument;
    const struct lock_thread *thread;
    sem_t alarm; /* for one that is not the watcher */
    bool roused;
};

struct descriptors {
    struct pollfd entries[TRANSPORT_LIMIT + 2];
    nfds_t count;
};

struct sleep_state sleep_state;
static struct list sleepers = LIST_EMPTY(sleepers);
static struct sleeper *watcher;
static int watcher_alarm = -1;
static bool watcher_is_deep; /* its sleep is not brief */
static bool settled;         /* nobody has touched the transports since the watcher's last sleep */

static void rouse(struct sleeper *sleeper)
{
    if (sleeper->roused)
        return;
    sleeper->roused = true;
    if (sleeper == watcher)
        eventfd_write(watcher_alarm, 1);
    else
        sem_post(&sleeper->alarm);
}

bool sleepers_review(void)
{
    if (list_is_empty(&sleepers))
        return false;
    sleep_state.visits += !on_progress_thread;
    LIST_FOR_EACH (link, &sleepers) {
        struct sleeper *sleeper = CONTAINER_OF(link, struct sleeper, link);
        if (!sleeper->roused && sleeper->thread != &lock_self &&
            sleeper->condition(sleeper->argument))
            rouse(sleeper);
    }
    if (!watcher) {
        if (sleep_state.spinners == 0)
            rouse(CONTAINER_OF(sleepers.next, struct sleeper, link));
    } else if (watcher->thread != &lock_self) {
        /* This thread may have left work that the armed descriptors do not stand for. */
        settled = false;
        if (watcher_is_deep)
            rouse(watcher);
    }
    return true;
}

static void add_descriptor(struct descriptors *set, int descriptor)
{
    set->entries[set->count++] = (struct pollfd){.fd = descriptor, .events = POLLIN};
}

/* Answers as `arm` does, for all transports together. */
static enum weft_result arm_transports(struct descriptors *set)
{
    enum weft_result result = WEFT_DONE;
    add_descriptor(set, watcher_alarm);
    add_descriptor(set, bootstrap_descriptor());
    for (int i = 0; i < transports.active_count; i++) {
        int descriptor = -1;
        enum weft_result answer = transports.active[i]->arm(&descriptor);
        result = MAX(result, answer);
        add_descriptor(set, descriptor);
    }
    return result;
}

static void disarm_transports(void)
{
    for (int i = 0; i < transports.active_count; i++)
        if (transports.active[i]->disarm)
            transports.active[i]->disarm();
}

/* Says whether a descriptor other than the alarm has news. */
static bool doze(struct descriptors *set, bool deep, int patience)
{
    watcher_is_deep = deep;
    settled = true;
    counters.sleeps++;
    global_unlock();
    int ready = poll(set->entries, set->count, deep ? patience : BRIEF_MILLISECONDS);
    global_lock();
    watcher_is_deep = false;
    if (ready != 0)
        settled = false;
    if (watcher->roused || set->entries[0].revents) {
        eventfd_t count;
        eventfd_read(watcher_alarm, &count);
        watcher->roused = false;
    }
    return ready > (set->entries[0].revents != 0);
}

/* Peers check for a sleeper without a fence, so one may miss the flag just as we miss its store.
 * The first sleep is therefore brief, and all is checked again before the deep one. */
static void watch(struct sleeper *self)
{
    watcher = self;
    settled = false;
    for (bool news = false; !news;) {
        struct descriptors set = {.count = 0};
        enum weft_result armed = arm_transports(&set);
        if (armed >= WEFT_AGAIN || self->condition(self->argument) || progress_run_tasks() ||
            progress.poll_owed)
            break;
        int patience =
            long_waits.before_sleep && !on_progress_thread ? long_waits.before_sleep() : FOREVER;
        if (patience == 0)
            break;
        news = doze(&set, settled && armed == WEFT_DONE, patience) || armed == WEFT_PENDING;
    }
    disarm_transports();
    watcher = NULL;
}

static void sleep_until_roused(struct sleeper *self)
{
    global_unlock();
    while (sem_wait(&self->alarm) != 0)
        continue; /* a signal */
    global_lock();
    self->roused = false;
}

void sleep_for_news(progress_condition *condition, void *argument)
{
    struct sleeper self = {.condition = condition, .argument = argument, .thread = &lock_self};
    sem_init(&self.alarm, 0, 0);
    list_append(&sleepers, &self.link);
    sleep_state.sleepers += !on_progress_thread;
    do {
        if (watcher)
            sleep_until_roused(&self);
        else
            watch(&self);
    } while (!condition(argument) && !progress_poll(true) && !condition(argument));
    sleep_state.sleepers -= !on_progress_thread;
    list_remove(&self.link);
    sem_destroy(&self.alarm);
    if (progress.holds > 0 && progress.thread_parked)
        progress_thread_wake();
}

int sleep_start(void)
{
    watcher_alarm = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (watcher_alarm < 0)
        return fail(WEFT_ERR_OTHER, "cannot make an eventfd (%m); raise `ulimit -n`");
    return 0;
}

void sleep_stop(void)
{
    close(watcher_alarm);
    watcher_alarm = -1;
}
