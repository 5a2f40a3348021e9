/* A thread that releases watched memory is held by the kernel until the watcher has read the
 * event, perhaps with malloc's lock or the lane's. So the watcher only notes ranges, under a lock
 * whose holders never release memory. */
#include "mem/monitor.h"

#include "mem/mappings.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { CHANGE_LIMIT = 64, REMEMBERED_MAPPINGS = 8 };

static const struct address_range everything = {0, UINTPTR_MAX};

static struct {
    enum { MONITOR_IDLE, MONITOR_RUNNING, MONITOR_UNAVAILABLE } state;
    int events, stop; /* descriptors */
    pthread_t watcher;
    sem_t started;
    _Atomic bool forked;

    pthread_mutex_t lock; /* held from before an event is read until it is noted */
    struct address_range changes[CHANGE_LIMIT];
    int change_count;

    struct address_range watched[REMEMBERED_MAPPINGS]; /* saves looking them up again */
    unsigned next_watched;
} monitor = {.lock = PTHREAD_MUTEX_INITIALIZER};

static struct address_range range_of(const struct uffd_msg *event)
{
    if (event->event == UFFD_EVENT_REMAP)
        return (struct address_range){event->arg.remap.from,
                                      event->arg.remap.from + event->arg.remap.len};
    return (struct address_range){event->arg.remove.start, event->arg.remove.end};
}

static void note_event(void)
{
    pthread_mutex_lock(&monitor.lock);
    struct uffd_msg event;
    if (read(monitor.events, &event, sizeof event) == sizeof event) {
        if (monitor.change_count < CHANGE_LIMIT)
            monitor.changes[monitor.change_count++] = range_of(&event);
        else
            monitor.changes[0] = everything;
    }
    pthread_mutex_unlock(&monitor.lock);
}

static void *watch(void *unused)
{
    sem_post(&monitor.started);
    struct pollfd sources[] = {{.fd = monitor.events, .events = POLLIN},
                               {.fd = monitor.stop, .events = POLLIN}};
    while (!sources[1].revents)
        if (poll(sources, COUNT_OF(sources), -1) > 0)
            note_event();
    /* Before this thread ends, as that releases memory too. */
    close(monitor.events);
    return unused;
}

/* Before Linux 5.12, a write after fork can move the parent to a copy of a pinned page. */
static void after_fork_in_parent(void)
{
    monitor.forked = true;
}

/* The child has no watcher, and its copy of the descriptor would keep the parent's memory watched
 * after the parent's watcher is gone. */
static void after_fork_in_child(void)
{
    if (monitor.state == MONITOR_RUNNING) {
        close(monitor.events);
        close(monitor.stop);
    }
    monitor.state = MONITOR_UNAVAILABLE;
    monitor.forked = true;
}

static bool start_watcher(void)
{
    sigset_t all, previous;
    sigfillset(&all);
    sem_init(&monitor.started, 0, 0);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    bool started = pthread_create(&monitor.watcher, NULL, watch, NULL) == 0;
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    /* A starting thread may release memory, so nothing is watched until this one runs. */
    while (started && sem_wait(&monitor.started) != 0)
        continue;
    return started;
}

static bool start(void)
{
    static bool follows_forks;
    if (!follows_forks && pthread_atfork(NULL, after_fork_in_parent, after_fork_in_child) != 0)
        return false;
    follows_forks = true;

    struct uffdio_api api = {.api = UFFD_API,
                             .features = UFFD_FEATURE_EVENT_UNMAP | UFFD_FEATURE_EVENT_REMOVE |
                                         UFFD_FEATURE_EVENT_REMAP};
    monitor.events = (int)syscall(SYS_userfaultfd, O_CLOEXEC | O_NONBLOCK | UFFD_USER_MODE_ONLY);
    if (monitor.events < 0)
        return false;
    monitor.stop = eventfd(0, EFD_CLOEXEC);
    if (monitor.stop >= 0) {
        if (ioctl(monitor.events, UFFDIO_API, &api) == 0 && start_watcher())
            return true;
        close(monitor.stop);
    }
    close(monitor.events);
    return false;
}

bool monitor_watch(struct address_range range)
{
    if (monitor.state == MONITOR_IDLE)
        monitor.state = start() ? MONITOR_RUNNING : MONITOR_UNAVAILABLE;
    if (monitor.state != MONITOR_RUNNING)
        return false;
    for (int i = 0; i < REMEMBERED_MAPPINGS; i++)
        if (range_covers(monitor.watched[i], range))
            return true;

    /* Watching part of a mapping would split it, and mremap refuses to cross a split. In
     * write-protect mode with no page protected, there are events but never faults. */
    struct address_range whole = range;
    if (!mappings_widen_anonymous(&whole))
        return false;
    struct uffdio_register request = {.range = {whole.start, whole.end - whole.start},
                                      .mode = UFFDIO_REGISTER_MODE_WP};
    if (ioctl(monitor.events, UFFDIO_REGISTER, &request) != 0)
        return false;

    /* Another thread may have replaced the memory around the range before it was watched. */
    struct address_range again = range;
    if (mappings_widen_anonymous(&again) && range_covers(whole, again))
        monitor.watched[monitor.next_watched++ % REMEMBERED_MAPPINGS] = again;
    return true;
}

static void report(struct address_range range, void (*changed)(struct address_range range))
{
    for (int i = 0; i < REMEMBERED_MAPPINGS; i++)
        if (ranges_overlap(monitor.watched[i], range))
            monitor.watched[i] = (struct address_range){0, 0};
    if (changed)
        changed(range);
}

/* An address is free for reuse before its event can be read. From the change until the event has
 * been read, the kernel answers this otherwise invalid request with EAGAIN. */
static bool change_is_under_way(void)
{
    struct uffdio_writeprotect nothing = {{0, 0}, 0};
    return ioctl(monitor.events, UFFDIO_WRITEPROTECT, &nothing) != 0 && errno == EAGAIN;
}

bool monitor_collect(void (*changed)(struct address_range range))
{
    if (atomic_exchange(&monitor.forked, false))
        report(everything, changed);
    if (monitor.state != MONITOR_RUNNING)
        return true;

    bool complete = !change_is_under_way();
    struct address_range changes[CHANGE_LIMIT];
    pthread_mutex_lock(&monitor.lock);
    int count = monitor.change_count;
    for (int i = 0; i < count; i++)
        changes[i] = monitor.changes[i];
    monitor.change_count = 0;
    pthread_mutex_unlock(&monitor.lock);

    for (int i = 0; i < count; i++)
        report(changes[i], changed);
    return complete;
}

void monitor_stop(void)
{
    if (monitor.state != MONITOR_RUNNING)
        return;
    monitor.state = MONITOR_IDLE;
    eventfd_write(monitor.stop, 1);
    pthread_join(monitor.watcher, NULL);
    close(monitor.stop);
    monitor.change_count = 0;
    report(everything, NULL);
}

bool monitor_is_running(void)
{
    return monitor.state == MONITOR_RUNNING;
}
