#include "progress/global_lock.h"

#include "base/counter.h"
#include "diagnostics/status_page.h"
#include "progress/progress_thread.h"
#include "progress/sleep.h"

#include <linux/membarrier.h>
#include <pthread.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Entries in a row that earn the favour: about as costly as ending it again. */
enum { STREAK_FOR_FAVOUR = 512, STREAK_FOR_GIVING_WAY = 64 };

THREAD_LOCAL struct lock_thread lock_self;
struct lock_thread *_Atomic lock_bias_owner;
bool lock_has_changed_hands;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static _Atomic int contenders;
static bool bias_allowed;
static pthread_key_t exit_notice;
static const struct lock_thread *latest;
static unsigned streak;

static bool membarrier(int command)
{
    return syscall(SYS_membarrier, command, 0, 0) == 0;
}

/* After the barrier, either the favourite sees that it is one no more, or we see it inside. */
static void end_favour(struct lock_thread *favourite)
{
    atomic_store(&lock_bias_owner, NULL);
    if (!membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED)) {
        /* A filter was installed since start-up. Stores drain in far less time than this. */
        usleep(10000);
        bias_allowed = false;
    }
    while (atomic_load_explicit(&favourite->inside, memory_order_acquire))
        sched_yield();
    counters.bias_revocations++;
}

NOINLINE void global_lock_slow(void)
{
    atomic_store_explicit(&lock_self.inside, false, memory_order_release);
    if (pthread_mutex_trylock(&mutex) != 0) {
        contenders++;
        pthread_mutex_lock(&mutex);
        contenders--;
    }
    struct lock_thread *favourite = atomic_load_explicit(&lock_bias_owner, memory_order_relaxed);
    if (favourite)
        end_favour(favourite);
    if (!on_progress_thread) {
        streak = latest == &lock_self ? MIN(streak + 1, STREAK_FOR_FAVOUR) : 0;
        lock_has_changed_hands |= latest && latest != &lock_self;
        latest = &lock_self;
        status_page.thread = (uintptr_t)&lock_self.inside;
        status_page.has_mutex = true;
    }
}

NOINLINE void global_unlock_slow(void)
{
    bool contended = atomic_load_explicit(&contenders, memory_order_relaxed) > 0;
    /* Nobody is favoured while threads sleep, so that whoever leaves looks after them. */
    bool alone = !sleepers_review() && !contended && !on_progress_thread;
    if (alone && bias_allowed && streak == STREAK_FOR_FAVOUR &&
        pthread_setspecific(exit_notice, &lock_self) == 0)
        atomic_store_explicit(&lock_bias_owner, &lock_self, memory_order_relaxed);
    /* The mutex is not fair by itself: a busy thread would take it back before a sleeper woke. */
    bool hogging = contended && streak >= STREAK_FOR_GIVING_WAY;
    status_page.has_mutex = false;
    pthread_mutex_unlock(&mutex);
    if (hogging)
        sched_yield();
}

void global_lock_yield(void)
{
    global_unlock();
    if (atomic_load_explicit(&contenders, memory_order_relaxed) > 0)
        sched_yield();
    global_lock();
}

/* The favourite's record is about to vanish with its thread. */
static void forget_thread(void *thread)
{
    pthread_mutex_lock(&mutex);
    if (lock_bias_owner == thread)
        lock_bias_owner = NULL;
    pthread_mutex_unlock(&mutex);
}

void global_lock_init(void)
{
    bias_allowed = membarrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED) &&
                   pthread_key_create(&exit_notice, forget_thread) == 0;
    latest = &lock_self;
    streak = STREAK_FOR_FAVOUR;
}
