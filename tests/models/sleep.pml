/* A receiver that goes to sleep (src/progress/sleep.c, and shm_arm) while a sender with no fence writes
 * frames (ring_publish). A lost wake-up shows as a receiver that waits for ever. The one assumption
 * is that a store reaches all CPUs within the brief sleep.
 * mistake 1: the first sleep has no time limit
 * mistake 2: the rings are not read again before the long sleep
 * mistake 3: the sender loads the flag before it stores the stamp, as a compiler might have it
 * mistake 4: a ring that was dropped from the bitmap is not read before a sleep
 * mistake 5: the sleep after a doorbell has no time limit */

#define THREADS 2
#define SENDER 0
#define RECEIVER 1

#define FRAMES 2
#define PLACES 3
#define STAMPS 0 /* how many cells have one */
#define ASLEEP 1
#define BUSY 2

#include "memory.pml"

bool doorbell;

inline notify() {
    load(SENDER, BUSY, busy, RELAXED);
    if
    :: !busy -> exchange(SENDER, BUSY, true, busy)
    :: else
    fi;
    load(SENDER, ASLEEP, asleep, RELAXED);
    if
    :: asleep ->
        exchange(SENDER, ASLEEP, false, asleep);
        doorbell = doorbell || asleep
    :: else
    fi
}

inline load_flags() {
    load(SENDER, ASLEEP, asleep, RELAXED);
    load(SENDER, BUSY, busy, RELAXED)
}

proctype sender() {
    byte produced;
    bool asleep, busy;
    do
    :: produced < FRAMES ->
        produced++;
        if
        :: mistake == 3 -> load_flags(); store(SENDER, STAMPS, produced, RELEASE)
        :: else -> store(SENDER, STAMPS, produced, RELEASE); load_flags()
        fi;
        if
        :: asleep || !busy -> notify()
        :: else
        fi
    :: else -> break
    od
}

inline poll_or_drop() {
    load(RECEIVER, BUSY, busy, ACQUIRE);
    if
    :: busy -> load(RECEIVER, STAMPS, consumed, ACQUIRE)
    :: busy -> exchange(RECEIVER, BUSY, false, busy)
    :: else
    fi
}

/* Leaves `stamps` above `consumed` if there is a frame. */
inline arm() {
    exchange(RECEIVER, ASLEEP, true, _);
    load(RECEIVER, BUSY, busy, RELAXED);
    if
    :: (mistake == 2 && quiescent) || (mistake == 4 && !busy) -> stamps = consumed
    :: else -> load(RECEIVER, STAMPS, stamps, ACQUIRE)
    fi;
    if
    :: stamps > consumed && !busy -> exchange(RECEIVER, BUSY, true, busy)
    :: else
    fi
}

inline run_poller() {
    quiescent = mistake == 1 || (mistake == 5 && quiescent);
    do
    :: arm();
        if
        :: stamps > consumed -> break
        :: else
        fi;
        if
        :: doorbell -> break
        :: d_step {
                !quiescent && !doorbell;
                settle(STAMPS);
                settle(ASLEEP);
                settle(BUSY);
                quiescent = true
            }
        fi
    od;
    store(RECEIVER, ASLEEP, false, RELAXED);
    doorbell = false
}

proctype receiver() {
    byte consumed, stamps;
    bool busy, quiescent;
    do
    :: consumed == FRAMES -> break
    :: else ->
        poll_or_drop();
        if
        :: consumed < FRAMES -> run_poller()
        :: skip
        fi
    od
}

init {
    atomic { choose_mistake(); run sender(); run receiver() }
}
