/* The ranks of this host: starting them, signalling them and telling how they ended. */
#pragma once

#include "cli/mpiexec/stream.h"

#include <sys/types.h>

struct rank {
    int number;
    pid_t process; /* leads its process group; 0 unless it runs */
    bool reported; /* the launcher knows that it has ended */
    struct stream output, errors;

    /* Of the MPI program, which is the process itself or a descendant of it. */
    struct link link;
    enum rank_phase phase;
    struct buffer card;
    struct timer vanished;
};

extern struct ranks {
    struct rank *items; /* in rising order */
    int count;
} ranks;

void ranks_start(void);

/* NULL unless it is one of this host's. */
struct rank *ranks_find(int number);

/* To its process group, if it runs. */
void rank_signal(const struct rank *rank, int number);
void ranks_signal(int number);

/* As ranks_signal, when the job is ending. */
void ranks_stop(int number);

/* A child has stopped with this signal. */
void ranks_stopped(pid_t process, int number);

/* False if the process was not a rank. */
bool ranks_reaped(pid_t process, int wait_status);

/* The rank's MPI program has gone without finalizing. */
void rank_vanished(struct rank *rank);

/* Passes on what the rank has written, which should come before any news of it. */
void rank_drain_output(struct rank *rank);

/* Whether all have ended, and their output has been passed on. */
bool ranks_done(void);

/* Kills whatever is left of the job on this host. */
void ranks_sweep(void);
