/* The interface to one kind of launcher. bootstrap.c picks one, and serves bootstrap.h through
 * it. */
#pragma once

#include "bootstrap/bootstrap.h"

struct bootstrap_method {
    /* Fills this_job and bootstrap_state, or sets `taken` if another process already is this
     * rank. */
    int (*start)(bool *taken);
    int (*publish)(const void *address, size_t size); /* and a fence, if the launcher is external */
    int (*lookup)(int rank, uint8_t address[PUBLISHED_ADDRESS_LIMIT], size_t *size, bool *found);
    int (*barrier_enter)(void);
    bool (*poll)(void);
    void (*set_finalized)(bool finalized);
    void (*abort)(int status); /* may return */
};

extern struct bootstrap_state {
    int descriptor;
    bool in_barrier;  /* set by bootstrap.c, and cleared by the method */
    int32_t *host_of; /* by rank; NULL if there is one host */
} bootstrap_state;

extern const struct bootstrap_method bootstrap_native, bootstrap_pmi, bootstrap_pmix,
    bootstrap_singleton;

void native_send_check_report(uint64_t key, const char *text);
void native_send_warning(const char *topic, const char *text);
void native_share_profile(int descriptor);
void native_send_deadlock(void);

/* Waits for a socket as needed. False if its other end has gone. */
bool bootstrap_send(int descriptor, const void *bytes, size_t size);

/* Whether a read would return at once. */
bool bootstrap_readable(int descriptor);

/* A rank that has lost its launcher ends, since nobody else would end it. */
_Noreturn void bootstrap_launcher_lost(void);
