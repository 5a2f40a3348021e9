#include "transport/tcp/events.h"

#include "base/clock.h"

#include <errno.h>
#include <sys/resource.h>
#include <sys/timerfd.h>
#include <unistd.h>

enum { EVENTS_PER_POLL = 64 };

static int poller = -1;
static pid_t owner;
static struct tcp_watch alarm_clock = {.descriptor = -1};
static struct list timers = LIST_EMPTY(timers); /* soonest first */

bool tcp_events_open(void)
{
    owner = getpid();
    poller = epoll_create1(EPOLL_CLOEXEC);
    if (poller < 0)
        return false;
    alarm_clock.descriptor = timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC);
    return alarm_clock.descriptor >= 0 && tcp_watch_for(&alarm_clock, EPOLLIN);
}

void tcp_events_close(void)
{
    tcp_watch_close(&alarm_clock);
    if (poller >= 0)
        close(poller);
    poller = -1;
}

int tcp_events_descriptor(void)
{
    return poller;
}

bool tcp_is_forked(void)
{
    return getpid() != owner;
}

bool tcp_watch_for(struct tcp_watch *watch, uint32_t events)
{
    if (events == watch->events)
        return true;
    int change = !watch->events ? EPOLL_CTL_ADD : events ? EPOLL_CTL_MOD : EPOLL_CTL_DEL;
    struct epoll_event event = {.events = events, .data.ptr = watch};
    if (epoll_ctl(poller, change, watch->descriptor, &event) != 0)
        return false;
    watch->events = events;
    return true;
}

void tcp_watch_close(struct tcp_watch *watch)
{
    if (watch->descriptor < 0)
        return;
    /* Closing alone leaves the socket watched for as long as a forked child has it open. */
    if (!tcp_is_forked())
        tcp_watch_for(watch, 0);
    close(watch->descriptor);
    watch->descriptor = -1;
    watch->events = 0;
}

static struct tcp_timer *timer_at(struct list *link)
{
    return CONTAINER_OF(link, struct tcp_timer, link);
}

/* Also silences the clock if it is ringing. */
static void wind_alarm_clock(void)
{
    int64_t due = list_is_empty(&timers) ? 0 : timer_at(timers.next)->due;
    struct itimerspec setting = {.it_value = {.tv_sec = due / SECOND, .tv_nsec = due % SECOND}};
    timerfd_settime(alarm_clock.descriptor, TFD_TIMER_ABSTIME, &setting, NULL);
}

void tcp_timer_cancel(struct tcp_timer *timer)
{
    if (tcp_timer_is_set(timer))
        list_remove(&timer->link);
    timer->link.next = NULL;
}

void tcp_timer_set(struct tcp_timer *timer, int64_t delay)
{
    tcp_timer_cancel(timer);
    timer->due = clock_now() + delay;
    struct list *later = &timers;
    while (later->previous != &timers && timer_at(later->previous)->due > timer->due)
        later = later->previous;
    list_append(later, &timer->link);
    if (timers.next == &timer->link)
        wind_alarm_clock();
}

static void run_timers(void)
{
    int64_t now = clock_now();
    while (!list_is_empty(&timers) && timer_at(timers.next)->due < now) {
        struct tcp_timer *timer = timer_at(timers.next);
        tcp_timer_cancel(timer);
        timer->expire(timer);
    }
    wind_alarm_clock();
}

bool tcp_events_poll(void)
{
    struct epoll_event events[EVENTS_PER_POLL];
    int count = epoll_wait(poller, events, EVENTS_PER_POLL, 0);
    bool ringing = false;
    for (int i = 0; i < count; i++) {
        struct tcp_watch *watch = events[i].data.ptr;
        if (watch == &alarm_clock)
            ringing = true;
        else
            watch->ready(watch, events[i].events);
    }
    if (ringing)
        run_timers();
    return count > 0;
}

bool tcp_raise_descriptor_limit(void)
{
    struct rlimit limit;
    if (errno != EMFILE || getrlimit(RLIMIT_NOFILE, &limit) != 0 ||
        limit.rlim_cur >= limit.rlim_max)
        return false;
    limit.rlim_cur = MIN(2 * limit.rlim_cur, limit.rlim_max);
    bool raised = setrlimit(RLIMIT_NOFILE, &limit) == 0;
    errno = EMFILE;
    return raised;
}
