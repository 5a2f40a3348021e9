/* The lane's lock. All of Weft's mutable state is behind it, and entry points hold it except while
 * they wait or run the program's callbacks. It is not recursive.
 *
 * The lock is biased: its favourite thread enters and leaves with plain stores. Any other thread
 * first ends the favour, at the price of a membarrier call, and from then on all use a mutex until
 * one thread has had it to itself for a while. */
#pragma once

#include "base/compiler.h"

#include <stdatomic.h>

struct lane_thread {
    _Atomic bool inside; /* as the favourite */
};

extern THREAD_LOCAL struct lane_thread lane_self;
extern struct lane_thread *_Atomic lane_favourite;

/* More than one of the program's threads has been in MPI. */
extern bool lane_has_changed_hands;

void lane_enter_slowly(void);
void lane_leave_slowly(void);

static ALWAYS_INLINE void lane_enter(void)
{
    atomic_store_explicit(&lane_self.inside, true, memory_order_relaxed);
    /* Only the compiler is held back. Whoever ends the favour runs the CPU's fence for us. */
    atomic_signal_fence(memory_order_seq_cst);
    if (UNLIKELY(atomic_load_explicit(&lane_favourite, memory_order_acquire) != &lane_self))
        lane_enter_slowly();
}

static ALWAYS_INLINE void lane_leave(void)
{
    if (LIKELY(atomic_load_explicit(&lane_self.inside, memory_order_relaxed)))
        atomic_store_explicit(&lane_self.inside, false, memory_order_release);
    else
        lane_leave_slowly();
}

/* Whether other threads may want the lock, so that a holder who loops must let go now and then. */
static inline bool lane_is_shared(void)
{
    return atomic_load_explicit(&lane_favourite, memory_order_relaxed) != &lane_self;
}

/* Lets threads that want the lock have it, and takes it back. */
void lane_give_way(void);

/* Allows the bias, if the kernel has membarrier, and offers it to the caller. */
void lane_start(void);
