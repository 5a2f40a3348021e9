#include "cli/mpiexec/loop.h"

#include "cli/mpiexec/support.h"

#include <errno.h>
#include <sys/epoll.h>
#include <unistd.h>

_Static_assert(POLLIN == (int)EPOLLIN && POLLOUT == (int)EPOLLOUT, "one set of flags serves both");

static int poller = -1;
static struct epoll_event batch[64];
static int batch_size;
static struct list timers = LIST_EMPTY(timers); /* soonest first */

void watch_for(struct watch *watch, int events)
{
    if (events == watch->events)
        return;
    if (poller < 0)
        poller = epoll_create1(EPOLL_CLOEXEC);
    int change = !events ? EPOLL_CTL_DEL : watch->events ? EPOLL_CTL_MOD : EPOLL_CTL_ADD;
    struct epoll_event event = {.events = events, .data.ptr = watch};
    if (poller < 0 || epoll_ctl(poller, change, watch->descriptor, &event) != 0)
        die("cannot watch a descriptor (%m); run fewer ranks on this host");
    watch->events = events;
    for (int i = 0; !events && i < batch_size; i++)
        if (batch[i].data.ptr == watch)
            batch[i].data.ptr = NULL;
}

void watch_close(struct watch *watch)
{
    if (watch->descriptor < 0)
        return;
    watch_for(watch, 0);
    close(watch->descriptor);
    watch->descriptor = -1;
}

bool watch_unless_ready(struct watch *watch, int events)
{
    bool ready = poll(&(struct pollfd){watch->descriptor, (short)events, 0}, 1, 0) > 0;
    watch_for(watch, ready ? 0 : events);
    return ready;
}

static struct timer *timer_of(struct list *link)
{
    return CONTAINER_OF(link, struct timer, link);
}

void timer_stop(struct timer *timer)
{
    if (timer->link.next)
        list_remove(&timer->link);
    timer->link = (struct list){0};
}

void timer_start(struct timer *timer, int64_t delay)
{
    timer_stop(timer);
    timer->deadline = clock_now() + delay;
    struct list *later = &timers;
    while (later->previous != &timers && timer_of(later->previous)->deadline > timer->deadline)
        later = later->previous;
    list_append(later, &timer->link);
}

static int milliseconds_to_wait(void)
{
    if (list_is_empty(&timers))
        return -1;
    int64_t left = timer_of(timers.next)->deadline - clock_now();
    return left <= 0 ? 0 : (int)MIN(left / MILLISECOND + 1, INT32_MAX);
}

void loop_turn(void)
{
    batch_size = epoll_wait(poller, batch, COUNT_OF(batch), milliseconds_to_wait());
    if (batch_size < 0 && errno != EINTR)
        die("cannot wait for events (%m); allow the epoll system calls");
    for (int i = 0; i < batch_size; i++) {
        struct watch *watch = batch[i].data.ptr;
        if (watch)
            watch->ready(watch);
    }
    batch_size = 0;

    int64_t now = clock_now();
    while (!list_is_empty(&timers) && timer_of(timers.next)->deadline <= now) {
        struct timer *timer = timer_of(timers.next);
        timer_stop(timer);
        timer->expired(timer);
    }
}
