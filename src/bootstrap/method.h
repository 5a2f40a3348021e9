/* One way of being started. boot.c picks one, and serves boot.h through it. */
#pragma once

#include "bootstrap/bootstrap.h"

struct bootstrap_method {
    /* Fills this_job and bootstrap_state, or sets `taken` if another process already is this rank.
     */
    int (*start)(bool *taken);
    int (*publish)(const void *card, size_t size); /* and a barrier, if this_job.all_published */
    int (*fetch)(int rank, uint8_t card[PUBLISHED_ADDRESS_LIMIT], size_t *size);
    int (*barrier_enter)(void);
    bool (*poll)(void);
    void (*set_finalized)(bool finalized);
    void (*abort)(int status); /* may return */
};

extern struct bootstrap_state {
    int descriptor;
    bool in_barrier;  /* set by boot.c, and cleared by the method */
    int32_t *host_of; /* by rank; NULL if there is one host */
} bootstrap_state;

extern const struct bootstrap_method bootstrap_own, bootstrap_pmi, bootstrap_pmix, bootstrap_single;

void own_tell_finding(uint64_t key, const char *text);
void own_tell_deadlock(void);

/* Waits for a socket as needed. False if its other end has gone. */
bool bootstrap_send(int descriptor, const void *bytes, size_t size);

/* Whether a read would return at once. */
bool bootstrap_readable(int descriptor);

/* A rank that has lost its launcher ends, since nobody else would end it. */
_Noreturn void bootstrap_orphaned(void);
