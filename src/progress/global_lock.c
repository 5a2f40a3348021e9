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

/* A thread becomes the bias owner after so many acquisitions in a row, which cost about as much as
 * revoking the bias. */
enum { STREAK_FOR_BIAS = 512, STREAK_FOR_YIELD = 64 };

THREAD_LOCAL struct lock_thread lock_self;
struct lock_thread *_Atomic lock_bias_owner;
bool lock_has_had_several_threads;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static _Atomic int contenders;
static bool bias_allowed;
static pthread_key_t thread_exit_key;
static const struct lock_thread *latest_holder;
static unsigned streak;

static bool membarrier(int command)
{
    return syscall(SYS_membarrier, command, 0, 0) == 0;
}

/* After the barrier, either the owner sees that it has lost the bias, or we see it inside. */
static void revoke_bias(struct lock_thread *owner)
{
    atomic_store(&lock_bias_owner, NULL);
    if (!membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED)) {
        /* A filter was installed since start-up. Stores drain in far less time than this. */
        usleep(10000);
        bias_allowed = false;
    }
    while (atomic_load_explicit(&owner->inside, memory_order_acquire))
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
    lock_self.has_mutex = true;
    struct lock_thread *owner = atomic_load_explicit(&lock_bias_owner, memory_order_relaxed);
    if (owner)
        revoke_bias(owner);
    if (!on_progress_thread) {
        streak = latest_holder == &lock_self ? MIN(streak + 1, STREAK_FOR_BIAS) : 0;
        lock_has_had_several_threads |= latest_holder && latest_holder != &lock_self;
        latest_holder = &lock_self;
        status_page.thread = (uintptr_t)&lock_self.inside;
        status_page.has_mutex = true;
    }
}

NOINLINE void global_unlock_slow(void)
{
    bool contended = atomic_load_explicit(&contenders, memory_order_relaxed) > 0;
    /* There is no bias owner while threads sleep, so that every unlock checks their conditions. */
    bool alone = !waiters_wake_ready() && !contended && !on_progress_thread;
    if (alone && bias_allowed && streak == STREAK_FOR_BIAS &&
        pthread_setspecific(thread_exit_key, &lock_self) == 0)
        atomic_store_explicit(&lock_bias_owner, &lock_self, memory_order_relaxed);
    /* The mutex is not fair by itself: a busy thread would take it back before a blocked one
     * woke. */
    bool should_yield = contended && streak >= STREAK_FOR_YIELD;
    status_page.has_mutex = lock_self.has_mutex = false;
    pthread_mutex_unlock(&mutex);
    if (should_yield)
        sched_yield();
}

void global_lock_yield(void)
{
    global_unlock();
    if (atomic_load_explicit(&contenders, memory_order_relaxed) > 0)
        sched_yield();
    global_lock();
}

/* The bias owner's record is about to vanish with its thread. */
static void drop_bias_at_thread_exit(void *thread)
{
    pthread_mutex_lock(&mutex);
    if (lock_bias_owner == thread)
        lock_bias_owner = NULL;
    pthread_mutex_unlock(&mutex);
}

void global_lock_init(void)
{
    bias_allowed = membarrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED) &&
                   pthread_key_create(&thread_exit_key, drop_bias_at_thread_exit) == 0;
    latest_holder = &lock_self;
    streak = STREAK_FOR_BIAS;
}
