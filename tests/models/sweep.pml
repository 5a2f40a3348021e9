/* A receiver that polls and never sleeps (sweep in src/transport/shm/ring.c), while a sender with
 * no fence writes a frame. The one assumption is that a store reaches all CPUs in the end. From then
 * on, the frame must be found within one round of sweeps.
 * mistake 1: a dropped ring is looked at only in the next sweep
 * mistake 2: a frame that a sweep finds does not bring its ring back into the bitmap */

#define THREADS 2
#define SENDER 0
#define RECEIVER 1

#define PLACES 2
#define STAMP 0
#define BUSY 1

#define SWEEPS_PER_FULL_SWEEP 3

#include "memory.pml"

bool visible;

proctype sender() {
    bool busy;
    store(SENDER, STAMP, true, RELEASE);
    load(SENDER, BUSY, busy, RELAXED);
    if
    :: !busy -> exchange(SENDER, BUSY, true, busy)
    :: else
    fi;
    d_step { settle(STAMP); settle(BUSY); visible = true }
}

inline sweep(all) {
    load(RECEIVER, BUSY, busy, RELAXED);
    if
    :: busy || just_dropped || all ->
        just_dropped = false;
        load(RECEIVER, STAMP, waiting, ACQUIRE);
        if
        :: waiting && !busy && mistake != 2 -> exchange(RECEIVER, BUSY, true, busy)
        :: !waiting && busy -> exchange(RECEIVER, BUSY, false, busy); just_dropped = true
        :: else
        fi
    :: else
    fi
}

proctype receiver() {
    bool busy, waiting, just_dropped, found;
    byte sweeps, sweeps_too_late;
    exchange(RECEIVER, BUSY, true, busy);
    do
    :: found -> break
    :: else ->
        sweeps_too_late = sweeps_too_late + visible;
        assert(sweeps_too_late <= SWEEPS_PER_FULL_SWEEP);
        sweeps = (sweeps + 1) % SWEEPS_PER_FULL_SWEEP;
        sweep((sweeps == 0 && mistake != 1));
        load(RECEIVER, BUSY, busy, ACQUIRE); /* rings_poll */
        if
        :: busy -> load(RECEIVER, STAMP, found, ACQUIRE)
        :: else
        fi
    od
}

init {
    atomic { choose_mistake(); run sender(); run receiver() }
}
