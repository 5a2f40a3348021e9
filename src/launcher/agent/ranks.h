/* The ranks of this host: starting them, signalling them and telling how they ended. */
#pragma once

#include "launcher/iof/output_reader.h"

#include <sys/types.h>

struct rank {
    int number;
    pid_t process; /* leads its process group; 0 unless it runs */
    pid_t group;   /* stays when the process has ended */
    bool reported; /* the launcher knows that it has ended */
    struct stream output, errors;

    /* Of the MPI program, which is the process itself or a descendant of it. */
    pid_t program;
    struct link link;
    enum rank_phase phase;
    struct buffer card;
    struct event_timer vanished;

    /* Of a program that keeps its own MPI. */
    struct {
        struct event_watch watch;
        struct buffer input;
        bool is_expected, was_used, in_use, in_barrier;
    } pmi;
};

extern struct ranks {
    struct rank *items; /* in rising order */
    int count;
    ino_t input_inode; /* of rank 0's standard input, if that is here */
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

/* Ends the job, because two of the rank's programs want its place at once. */
void rank_refuse_second_program(const struct rank *rank);

/* Passes on what the rank has written, which should come before any news of it. */
void rank_drain_output(struct rank *rank);

/* Whether all have ended, and their output has been passed on. */
bool ranks_done(void);

/* Kills whatever is left of the job on this host. */
void ranks_sweep(void);
