/* The words by which origins lock a rank's memory without its CPU; see offload_lock.h. Origins read
 * the whole block, and update its words one at a time. It starts as zeros.
 *
 * A NIC's atomics are not atomic with regard to a CPU's, so each updates only its own words. The
 * NIC's side is kept in parts, whose counts add up:
 *   - one for its atomics;
 *   - for a NIC that has none, a slot for each origin, which alone writes it;
 *   - one in which the target's CPU stands in for an origin whose atomics have lost their rail. It
 *     is read first, so no reader sees a release there without what that undoes. */
#pragma once

#include <stdint.h>

enum rma_side { SIDE_CPU, SIDE_NIC, SIDES };
enum rma_nic_part { PART_STAND_IN, PART_ATOMICS, PART_FIRST_SLOT };
enum { LOCK_SLOT_LIMIT = 64 };

enum rma_lock_kind {
    EPOCH_LOCK,      /* of MPI_Win_lock */
    ACCUMULATE_LOCK, /* shared only among the atomics of one side */
    LOCK_KINDS
};

struct rma_lock_words {
    uint64_t holders;         /* shared ones in the low half, and exclusive ones in the high half */
    uint64_t tickets, served; /* of the requests that have had to queue */
};

struct rma_lock_side {
    struct rma_lock_words locks[LOCK_KINDS];
    uint64_t drain; /* the highest of all counts */
};

struct rma_lock_block {
    uint64_t fences;     /* that the rank has left; only it writes this, and the next */
    uint64_t slots_used; /* rises before an origin is told its slot */
    struct rma_lock_side cpu, nic[PART_FIRST_SLOT + LOCK_SLOT_LIMIT];
};

_Static_assert(sizeof(struct rma_lock_block) <= 4096, "it has one page of a shared segment");

/* What a reader makes of the block. */
struct rma_lock_state {
    uint64_t fences;
    struct rma_lock_side sides[SIDES];
};
