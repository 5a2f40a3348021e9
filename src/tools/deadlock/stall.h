/* A stall is a time in which a rank stays in the same wait, or keeps testing in vain, while it
 * sends no message, sends and handles no frame, and no task or generalized request advances. */
#pragma once

#include "p2p/wait_reason.h"
#include "progress/long_wait.h"

/* Reasons why a job that stands still might yet go on. */
enum doubt {
    DOUBT_POLLING = 1 << 0,
    DOUBT_THREADS = 1 << 1,     /* another thread may call MPI */
    DOUBT_GENERALIZED = 1 << 2, /* the program completes the request itself */
    DOUBT_OTHER_JOB = 1 << 3,
    DOUBT_FAILURES = 1 << 4,   /* a rank's death would end the waits, and not the job */
    DOUBT_IN_TRANSIT = 1 << 5, /* frames are on their way, or lost */
    DOUBT_PRESUMED_EXIT = 1 << 6,
    DOUBT_LAUNCHER = 1 << 7, /* those that have exited may have passed its barrier first */
};

extern struct stall {
    uint64_t serial;
    int64_t since;
    int64_t looks;        /* that have found it unbroken */
    bool may_use_threads; /* the program has asked for MPI_THREAD_SERIALIZED or more */
} stall;

/* All that a report says of one rank. Travels as it is. */
struct account {
    struct rank_status where;
    char near_miss[WAIT_REASON_TEXT_SIZE];
    resource_id wanted[WAIT_REASON_RESOURCES], held[WAIT_REASON_RESOURCES];
    uint32_t doubts;
    uint8_t finalizing, holds_sends;
    uint8_t waits_only_for_wanted; /* no other rank could end its wait */
    uint8_t under_way;             /* something will happen by itself, so there is no deadlock */
    uint8_t computing;             /* it has used much more CPU time than waiting takes */
};

void stall_restart(int64_t now);

/* Restarts the stall unless nothing has happened since the last call, and says whether it goes on.
 * `test` is the test that has just failed, or NULL if the rank is in long waits. */
bool stall_goes_on(const struct long_wait *test, int64_t now);

/* As that, and counts a look. */
void stall_look(const struct long_wait *test, int64_t now);

void stall_account(const struct long_wait *test, struct account *account);

/* What the program has printed shows how far it came, and would be lost if the job were ended. */
void stall_flush_output(void);
