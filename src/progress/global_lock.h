/* The global lock. All of Weft's mutable state is behind it, and entry points hold it except while
 * they wait or run the program's callbacks. It is not recursive.
 *
 * The lock is biased: the bias owner locks and unlocks with plain stores. Any other thread first
 * revokes the bias, at the price of a membarrier call, and from then on all use a mutex until one
 * thread has had it to itself for a while. */
#pragma once

#include "base/compiler.h"

#include <assert.h>
#include <stdatomic.h>

struct lock_thread {
    _Atomic bool inside; /* it holds the lock as the bias owner */
    bool has_mutex;      /* it holds the lock through the mutex */
};

extern THREAD_LOCAL struct lock_thread lock_self;
extern struct lock_thread *_Atomic lock_bias_owner;

/* More than one of the program's threads has been in MPI. */
extern bool lock_has_had_several_threads;

void global_lock_slow(void);
void global_unlock_slow(void);

/* Whether the calling thread holds it. */
static inline bool global_lock_is_held(void)
{
    return atomic_load_explicit(&lock_self.inside, memory_order_relaxed) || lock_self.has_mutex;
}

static ALWAYS_INLINE void global_lock(void)
{
    assert(!global_lock_is_held());
    atomic_store_explicit(&lock_self.inside, true, memory_order_relaxed);
    /* This orders only the compiler. A thread that revokes the bias runs the CPU's fence for us. */
    atomic_signal_fence(memory_order_seq_cst);
    if (UNLIKELY(atomic_load_explicit(&lock_bias_owner, memory_order_acquire) != &lock_self))
        global_lock_slow();
}

static ALWAYS_INLINE void global_unlock(void)
{
    assert(global_lock_is_held());
    if (LIKELY(atomic_load_explicit(&lock_self.inside, memory_order_relaxed)))
        atomic_store_explicit(&lock_self.inside, false, memory_order_release);
    else
        global_unlock_slow();
}

/* Whether other threads may want the lock, so that a holder who loops must let go now and then. */
static inline bool global_lock_is_contended(void)
{
    return atomic_load_explicit(&lock_bias_owner, memory_order_relaxed) != &lock_self;
}

/* Lets threads that want the lock have it, and takes it back. */
void global_lock_yield(void);

/* Allows the bias, if the kernel has membarrier, and offers it to the caller. */
void global_lock_init(void);
