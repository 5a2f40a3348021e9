/* What a rank waits for, in words and as the edges of a graph. Nothing is recorded on the way into
 * a wait: its condition and argument are all there is, and a describer makes sense of them. */
#pragma once

#include "boot/whereabouts.h"
#include "core/comm.h"
#include "core/progress.h"

enum { NEEDS_KEPT = 4, NEEDS_LABEL_SIZE = 96 };

/* Names what a rank can wait for, alike in all ranks: a process, or a lock. 0 is nothing. */
typedef uint64_t need_key;

static inline need_key key_of_process(int process)
{
    return (need_key)process + 1;
}

struct needs {
    char text[NEEDS_TEXT_SIZE];
    char near_miss[NEEDS_TEXT_SIZE];
    int count;        /* of different things */
    int unnamed;      /* of those, how many the text leaves out */
    int added, exact; /* things, and those of them that only the named process can give */
    bool guessed;     /* there may be more, or others */
    need_key wanted[NEEDS_KEPT], held[NEEDS_KEPT];
    bool under_way;   /* something is going on that needs no other call to end */
    bool in_transit;  /* it waits for the network to deliver */
    bool outsider;    /* it waits for another job to connect */
    bool finalizing;  /* it waits for all ranks to call MPI_Finalize */
    bool generalized; /* it waits for a request that the program completes itself */
};

/* The format completes "waits in MPI_Recv for ...". */
PRINTF_LIKE(3, 4) void needs_add(struct needs *needs, need_key key, const char *format, ...);

/* The format completes "waits ..., and holds ...". */
PRINTF_LIKE(3, 4) void needs_hold(struct needs *needs, need_key key, const char *format, ...);

/* Whether none but the wanted processes could end the wait. */
static inline bool needs_are_exact(const struct needs *needs)
{
    return needs->added > 0 && needs->exact == needs->added && !needs->guessed;
}

/* For texts: "MPI_COMM_WORLD", and "rank 5 (2 in the communicator)". Both return `label`. */
const char *needs_comm_label(const struct comm *comm, char label[NEEDS_LABEL_SIZE]);
const char *needs_rank_label(const struct comm *comm, int rank, char label[NEEDS_LABEL_SIZE]);

/* Goes through the communicators that have their groups. `position` starts at 0. */
struct comm *comms_next(uint32_t *position);

struct describer {
    progress_condition *condition; /* NULL for one that speaks last, whatever the rank waits for */
    void (*describe)(void *argument, struct needs *needs);
    struct describer *next;
};

extern struct describer *describers;

/* At file scope: makes `function` the describer of waits for `awaited`. */
#define DESCRIBE_WAIT(awaited, function)                                                           \
    __attribute__((constructor)) static void register_##awaited##_##function(void)                 \
    {                                                                                              \
        static struct describer describer = {.condition = (awaited), .describe = (function)};      \
        describer.next = describers;                                                               \
        describers = &describer;                                                                   \
    }

/* Runs the describers of this condition, if it has any. */
void needs_describe(progress_condition *condition, void *argument, struct needs *needs);
bool needs_can_describe(progress_condition *condition);

/* Ends the text, before anything is added as held. */
void needs_conclude(struct needs *needs);
