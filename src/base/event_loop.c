#include "base/event_loop.h"

#include "base/clock.h"

#include <assert.h>
#include <errno.h>
#include <sys/timerfd.h>
#include <unistd.h>

bool event_loop_open(struct event_loop *loop, enum event_loop_mode mode)
{
    loop->owner = getpid();
    loop->descriptor = epoll_create1(EPOLL_CLOEXEC);
    if (loop->descriptor < 0 || mode == EVENT_LOOP_BLOCKING)
        return loop->descriptor >= 0;
    loop->timerfd.descriptor = timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC);
    return loop->timerfd.descriptor >= 0 && event_watch_set(loop, &loop->timerfd, EPOLLIN);
}

void event_loop_close(struct event_loop *loop)
{
    event_watch_close(loop, &loop->timerfd);
    if (loop->descriptor >= 0)
        close(loop->descriptor);
    loop->descriptor = -1;
}

bool event_loop_is_inherited(const struct event_loop *loop)
{
    return getpid() != loop->owner;
}

/* Its event may have been fetched already, and its owner may be about to free it. */
static void forget_watch(struct event_loop *loop, struct event_watch *watch)
{
    watch->events = 0;
    for (int i = 0; i < loop->batch_size; i++)
        if (loop->batch[i].data.ptr == watch)
            loop->batch[i].data.ptr = NULL;
}

bool event_watch_set(struct event_loop *loop, struct event_watch *watch, uint32_t events)
{
    if (events == watch->events)
        return true;
    int change = !watch->events ? EPOLL_CTL_ADD : events ? EPOLL_CTL_MOD : EPOLL_CTL_DEL;
    struct epoll_event event = {.events = events, .data.ptr = watch};
    if (epoll_ctl(loop->descriptor, change, watch->descriptor, &event) != 0)
        return false;
    watch->events = events;
    if (!events)
        forget_watch(loop, watch);
    return true;
}

void event_watch_close(struct event_loop *loop, struct event_watch *watch)
{
    if (watch->descriptor < 0)
        return;
    /* Closing alone leaves it watched for as long as a forked child has it open. */
    if (watch->events && !event_loop_is_inherited(loop))
        epoll_ctl(loop->descriptor, EPOLL_CTL_DEL, watch->descriptor, NULL);
    forget_watch(loop, watch);
    close(watch->descriptor);
    watch->descriptor = -1;
}

static bool is_earlier(const struct event_timer *a, const struct event_timer *b)
{
    return a->deadline != b->deadline ? a->deadline < b->deadline : a->serial < b->serial;
}

/* Either heap may be empty. The `next` and `previous` of a root mean nothing. */
static struct event_timer *meld(struct event_timer *a, struct event_timer *b)
{
    if (!a || !b)
        return a ? a : b;
    struct event_timer *root = is_earlier(a, b) ? a : b, *child = root == a ? b : a;
    child->previous = root;
    child->next = root->child;
    if (child->next)
        child->next->previous = child;
    root->child = child;
    return root;
}

/* Melds in pairs from the left, then the pairs from the right, which keeps the heap shallow. */
static struct event_timer *meld_siblings(struct event_timer *first)
{
    struct event_timer *pairs = NULL, *root = NULL;
    while (first) {
        struct event_timer *second = first->next, *rest = second ? second->next : NULL;
        struct event_timer *pair = meld(first, second);
        pair->next = pairs;
        pairs = pair;
        first = rest;
    }
    while (pairs) {
        struct event_timer *rest = pairs->next;
        root = meld(root, pairs);
        pairs = rest;
    }
    return root;
}

static void cut_from_parent(struct event_timer *timer)
{
    if (timer->previous->child == timer)
        timer->previous->child = timer->next;
    else
        timer->previous->next = timer->next;
    if (timer->next)
        timer->next->previous = timer->previous;
}

/* The timerfd stays as it is: expiring early is harmless, and saves a system call here. */
void event_timer_stop(struct event_loop *loop, struct event_timer *timer)
{
    if (!event_timer_is_running(timer))
        return;
    if (timer == loop->earliest)
        loop->earliest = NULL;
    else
        cut_from_parent(timer);
    loop->earliest = meld(loop->earliest, meld_siblings(timer->child));
    timer->child = NULL;
    timer->serial = 0;
}

/* Also clears an expiry. */
static void set_timerfd(const struct event_loop *loop)
{
    int64_t due = loop->earliest ? loop->earliest->deadline : 0;
    struct itimerspec setting = {.it_value = {.tv_sec = due / SECOND, .tv_nsec = due % SECOND}};
    timerfd_settime(loop->timerfd.descriptor, TFD_TIMER_ABSTIME, &setting, NULL);
}

void event_timer_start(struct event_loop *loop, struct event_timer *timer, int64_t delay)
{
    event_timer_stop(loop, timer);
    assert(timer->expired);
    timer->deadline = clock_now() + delay;
    timer->serial = ++loop->timers_started;
    loop->earliest = meld(loop->earliest, timer);
    if (loop->earliest == timer && loop->timerfd.descriptor >= 0)
        set_timerfd(loop);
}

/* A timer that a callback starts with no delay waits for the next turn. */
static void run_timers(struct event_loop *loop)
{
    int64_t now = clock_now();
    while (loop->earliest && loop->earliest->deadline < now) {
        struct event_timer *timer = loop->earliest;
        event_timer_stop(loop, timer);
        timer->expired(timer);
    }
}

/* Takes the result of epoll_wait, and says whether the timerfd has expired. */
static bool run_watches(struct event_loop *loop, int count)
{
    bool expired = false;
    loop->batch_size = count;
    for (int i = 0; i < loop->batch_size; i++) {
        struct event_watch *watch = loop->batch[i].data.ptr;
        if (watch == &loop->timerfd) {
            expired = true;
        } else if (watch) {
            watch->revents = loop->batch[i].events;
            watch->ready(watch);
        }
    }
    loop->batch_size = 0;
    return expired;
}

static int milliseconds_to_wait(const struct event_loop *loop)
{
    if (!loop->earliest)
        return -1;
    int64_t left = loop->earliest->deadline - clock_now();
    return left <= 0 ? 0 : (int)MIN(left / MILLISECOND + 1, INT32_MAX);
}

bool event_loop_wait(struct event_loop *loop)
{
    int timeout = milliseconds_to_wait(loop);
    int count = epoll_wait(loop->descriptor, loop->batch, EVENT_BATCH_SIZE, timeout);
    if (count < 0 && errno != EINTR)
        return false;
    run_watches(loop, count);
    run_timers(loop);
    return true;
}

bool event_loop_poll(struct event_loop *loop)
{
    int count = epoll_wait(loop->descriptor, loop->batch, EVENT_BATCH_SIZE, 0);
    if (run_watches(loop, count)) {
        run_timers(loop);
        set_timerfd(loop);
    }
    return count > 0;
}
