#include "core/lane.h"

#include "base/counter.h"
#include "boot/beacon.h"
#include "core/helper.h"
#include "core/sleep.h"

#include <linux/membarrier.h>
#include <pthread.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Entries in a row that earn the favour: about as costly as ending it again. */
enum { STREAK_FOR_FAVOUR = 512, STREAK_FOR_GIVING_WAY = 64 };

THREAD_LOCAL struct lane_thread lane_self;
struct lane_thread *_Atomic lane_favourite;
bool lane_has_changed_hands;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static _Atomic int contenders;
static bool bias_allowed;
static pthread_key_t exit_notice;
static const struct lane_thread *latest;
static unsigned streak;

static bool membarrier(int command)
{
    return syscall(SYS_membarrier, command, 0, 0) == 0;
}

/* After the barrier, either the favourite sees that it is one no more, or we see it inside. */
static void end_favour(struct lane_thread *favourite)
{
    atomic_store(&lane_favourite, NULL);
    if (!membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED)) {
        /* A filter was installed since start-up. Stores drain in far less time than this. */
        usleep(10000);
        bias_allowed = false;
    }
    while (atomic_load_explicit(&favourite->inside, memory_order_acquire))
        sched_yield();
    counters.bias_revocations++;
}

NOINLINE void lane_enter_slowly(void)
{
    atomic_store_explicit(&lane_self.inside, false, memory_order_release);
    if (pthread_mutex_trylock(&mutex) != 0) {
        contenders++;
        pthread_mutex_lock(&mutex);
        contenders--;
    }
    struct lane_thread *favourite = atomic_load_explicit(&lane_favourite, memory_order_relaxed);
    if (favourite)
        end_favour(favourite);
    if (!on_helper_thread) {
        streak = latest == &lane_self ? MIN(streak + 1, STREAK_FOR_FAVOUR) : 0;
        lane_has_changed_hands |= latest && latest != &lane_self;
        latest = &lane_self;
        beacon.thread = (uintptr_t)&lane_self.inside;
        beacon.has_mutex = true;
    }
}

NOINLINE void lane_leave_slowly(void)
{
    bool contended = atomic_load_explicit(&contenders, memory_order_relaxed) > 0;
    /* Nobody is favoured while threads sleep, so that whoever leaves looks after them. */
    bool alone = !sleepers_review() && !contended && !on_helper_thread;
    if (alone && bias_allowed && streak == STREAK_FOR_FAVOUR &&
        pthread_setspecific(exit_notice, &lane_self) == 0)
        atomic_store_explicit(&lane_favourite, &lane_self, memory_order_relaxed);
    /* The mutex is not fair by itself: a busy thread would take it back before a sleeper woke. */
    bool hogging = contended && streak >= STREAK_FOR_GIVING_WAY;
    beacon.has_mutex = false;
    pthread_mutex_unlock(&mutex);
    if (hogging)
        sched_yield();
}

void lane_give_way(void)
{
    lane_leave();
    if (atomic_load_explicit(&contenders, memory_order_relaxed) > 0)
        sched_yield();
    lane_enter();
}

/* The favourite's record is about to vanish with its thread. */
static void forget_thread(void *thread)
{
    pthread_mutex_lock(&mutex);
    if (lane_favourite == thread)
        lane_favourite = NULL;
    pthread_mutex_unlock(&mutex);
}

void lane_start(void)
{
    bias_allowed = membarrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED) &&
                   pthread_key_create(&exit_notice, forget_thread) == 0;
    latest = &lane_self;
    streak = STREAK_FOR_FAVOUR;
}
