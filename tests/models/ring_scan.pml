/* A receiver that polls and never sleeps (scan_ring in src/transport/shm/ring.c), while a sender with
 * no fence writes a frame. The one assumption is that a store reaches all CPUs in the end. From then
 * on, the frame must be found within one round of scans.
 * mistake 1: a dropped ring is looked at only in the next scan
 * mistake 2: a frame that a scan finds does not bring its ring back into the bitmap */

#define THREADS 2
#define SENDER 0
#define RECEIVER 1

#define PLACES 2
#define LAP 0
#define BUSY 1

#define SCANS_PER_FULL_SCAN 3

#include "memory.pml"

bool visible;

proctype sender() {
    bool busy;
    store(SENDER, LAP, true, RELEASE);
    load(SENDER, BUSY, busy, RELAXED);
    if
    :: !busy -> exchange(SENDER, BUSY, true, busy)
    :: else
    fi;
    d_step { settle(LAP); settle(BUSY); visible = true }
}

inline scan(all) {
    load(RECEIVER, BUSY, busy, RELAXED);
    if
    :: busy || just_dropped || all ->
        just_dropped = false;
        load(RECEIVER, LAP, waiting, ACQUIRE);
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
    byte scans, scans_too_late;
    exchange(RECEIVER, BUSY, true, busy);
    do
    :: found -> break
    :: else ->
        scans_too_late = scans_too_late + visible;
        assert(scans_too_late <= SCANS_PER_FULL_SCAN);
        scans = (scans + 1) % SCANS_PER_FULL_SCAN;
        scan((scans == 0 && mistake != 1));
        load(RECEIVER, BUSY, busy, ACQUIRE); /* shm_rings_poll */
        if
        :: busy -> load(RECEIVER, LAP, found, ACQUIRE)
        :: else
        fi
    od
}

init {
    atomic { choose_mistake(); run sender(); run receiver() }
}
