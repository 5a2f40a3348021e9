/* Two event loops against a model, under random calls from outside and from their callbacks. */
#include "base/event_loop.h"
#include "base/clock.h"
#include "check.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum { LOOPS = 2, TIMERS = 200, WATCHES = 24, STEPS = 20000 };

/* Item i belongs to loop i % LOOPS. */
static struct event_loop loops[LOOPS] = {EVENT_LOOP_INITIALIZER, EVENT_LOOP_INITIALIZER};
static struct event_timer timers[TIMERS];
static struct event_watch watches[WATCHES];

static struct {
    int64_t now, starts;
    struct {
        int64_t deadline, order; /* the order is 0 unless it runs */
    } timers[TIMERS];
    bool watched[WATCHES], readable[WATCHES], expected[WATCHES];
    int running; /* the loop whose callbacks may run */
    int expiries, events;
} model = {.now = SECOND};

static bool clock_is_real;

/* The model's time is coarse, so that deadlines tie, and long past, so that a timerfd expires. */
int clock_gettime(clockid_t clock, struct timespec *time)
{
    if (clock_is_real)
        return (int)syscall(SYS_clock_gettime, clock, time);
    *time = (struct timespec){model.now / SECOND, model.now % SECOND};
    return 0;
}

static int earliest_timer(int loop)
{
    int best = -1;
    for (int i = loop; i < TIMERS; i += LOOPS)
        if (model.timers[i].order &&
            (best < 0 || model.timers[i].deadline < model.timers[best].deadline ||
             (model.timers[i].deadline == model.timers[best].deadline &&
              model.timers[i].order < model.timers[best].order)))
            best = i;
    return best;
}

static void start_timer(int i, int64_t delay)
{
    event_timer_start(&loops[i % LOOPS], &timers[i], delay);
    model.timers[i].deadline = model.now + delay;
    model.timers[i].order = ++model.starts;
}

static void change_timer(int i)
{
    CHECK_EQUAL(event_timer_is_running(&timers[i]), model.timers[i].order != 0);
    if (random_below(4)) {
        start_timer(i, random_below(60));
    } else {
        event_timer_stop(&loops[i % LOOPS], &timers[i]);
        model.timers[i].order = 0;
    }
}

static void change_watch(int i)
{
    struct event_loop *loop = &loops[i % LOOPS];
    int64_t choice = random_below(8);
    if (choice == 0) {
        event_watch_close(loop, &watches[i]);
        CHECK_EQUAL(watches[i].descriptor, -1);
        watches[i].descriptor = eventfd(0, EFD_NONBLOCK);
        model.watched[i] = model.readable[i] = false;
    } else if (choice < 4) {
        model.watched[i] = choice > 1;
        CHECK(event_watch_set(loop, &watches[i], model.watched[i] ? EPOLLIN : 0));
    } else {
        CHECK_EQUAL(eventfd_write(watches[i].descriptor, 1), 0);
        model.readable[i] = true;
    }
    model.expected[i] &= model.watched[i];
}

static void change_something(void)
{
    if (random_below(2))
        change_timer((int)random_below(TIMERS));
    else
        change_watch((int)random_below(WATCHES));
}

static void expired(struct event_timer *timer)
{
    int i = (int)(timer - timers);
    CHECK_EQUAL(i, earliest_timer(model.running));
    CHECK(model.timers[i].deadline < model.now && !event_timer_is_running(timer));
    model.timers[i].order = 0;
    model.expiries++;
    change_something();
}

static void ready(struct event_watch *watch)
{
    int i = (int)(watch - watches);
    CHECK(model.expected[i] && watch->revents == EPOLLIN);
    CHECK_EQUAL(eventfd_read(watch->descriptor, &(eventfd_t){0}), 0);
    model.expected[i] = model.readable[i] = false;
    model.events++;
    change_something();
}

static void run_once(int loop)
{
    model.running = loop;
    for (int i = loop; i < WATCHES; i += LOOPS)
        model.expected[i] = model.watched[i] && model.readable[i];
    start_timer(loop, 0); /* so that no wait is long */
    model.now += random_between(1, 3);
    if (loop == EVENT_LOOP_BLOCKING) {
        CHECK(event_loop_wait(&loops[loop]));
    } else {
        struct pollfd timerfd = {loops[loop].timerfd.descriptor, POLLIN, 0};
        CHECK(poll(&timerfd, 1, -1) == 1 && event_loop_poll(&loops[loop]));
    }
    for (int i = 0; i < WATCHES; i++)
        CHECK(!model.expected[i]);
    int next = earliest_timer(loop);
    CHECK(next < 0 || model.timers[next].deadline >= model.now);
}

static void note(struct event_timer *timer)
{
    CHECK(clock_now() > timer->deadline);
}

static void check_sleeping(enum event_loop_mode mode)
{
    struct event_loop loop = EVENT_LOOP_INITIALIZER;
    struct event_timer late = {.expired = note}, soon = late, stopped = late;
    CHECK(event_loop_open(&loop, mode));
    event_timer_start(&loop, &late, 3600 * (int64_t)SECOND);
    event_timer_start(&loop, &soon, 5 * MILLISECOND);
    event_timer_start(&loop, &stopped, MILLISECOND);
    event_timer_stop(&loop, &stopped);
    for (int turns = 0; event_timer_is_running(&soon); turns++) {
        CHECK(turns < 4);
        if (mode == EVENT_LOOP_BLOCKING)
            CHECK(event_loop_wait(&loop));
        else
            CHECK(poll(&(struct pollfd){loop.descriptor, POLLIN, 0}, 1, -1) == 1 &&
                  event_loop_poll(&loop));
    }
    CHECK(event_timer_is_running(&late) && !event_loop_poll(&loop));
    event_loop_close(&loop);
}

static void check_fork(void)
{
    struct event_loop loop = EVENT_LOOP_INITIALIZER;
    struct event_watch watch = {.descriptor = eventfd(1, 0)};
    CHECK(event_loop_open(&loop, EVENT_LOOP_POLLED) && event_watch_set(&loop, &watch, EPOLLIN));
    if (fork() == 0) {
        event_watch_close(&loop, &watch);
        event_loop_close(&loop);
        _exit(0);
    }
    CHECK(wait(NULL) > 0);
    CHECK_EQUAL(poll(&(struct pollfd){loop.descriptor, POLLIN, 0}, 1, 0), 1);
    int copy = dup(watch.descriptor);
    event_watch_close(&loop, &watch);
    CHECK(!event_loop_poll(&loop));
    close(copy);
    event_loop_close(&loop);
}

int main(void)
{
    random_seed(0);
    CHECK(event_loop_open(&loops[EVENT_LOOP_BLOCKING], EVENT_LOOP_BLOCKING));
    CHECK(event_loop_open(&loops[EVENT_LOOP_POLLED], EVENT_LOOP_POLLED));
    for (int i = 0; i < TIMERS; i++)
        timers[i].expired = expired;
    for (int i = 0; i < WATCHES; i++)
        watches[i] = (struct event_watch){.descriptor = eventfd(0, EFD_NONBLOCK), .ready = ready};
    for (int step = 0; step < STEPS; step++)
        if (random_below(16))
            change_something();
        else
            run_once((int)random_below(LOOPS));
    CHECK(model.expiries > STEPS / 20 && model.events > STEPS / 20);

    clock_is_real = true;
    check_sleeping(EVENT_LOOP_BLOCKING);
    check_sleeping(EVENT_LOOP_POLLED);
    check_fork();
    return 0;
}
