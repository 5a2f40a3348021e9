/* One way of being started. boot.c picks one, and serves boot.h through it. */
#pragma once

#include "boot/boot.h"

struct boot_method {
    /* Fills boot_job and boot_state, or sets `taken` if another process already is this rank. */
    int (*start)(bool *taken);
    int (*publish)(const void *card, size_t size); /* and a barrier, if boot_job.all_published */
    int (*fetch)(int rank, uint8_t card[BOOT_CARD_LIMIT], size_t *size);
    int (*barrier_enter)(void);
    bool (*poll)(void);
    void (*set_finalized)(bool finalized);
    void (*abort)(int status); /* may return */
};

extern struct boot_state {
    int descriptor;
    bool in_barrier;  /* set by boot.c, and cleared by the method */
    int32_t *host_of; /* by rank; NULL if there is one host */
} boot_state;

extern const struct boot_method boot_own, boot_pmi, boot_pmix, boot_single;

void own_tell_finding(uint64_t key, const char *text);
void own_tell_deadlock(void);

/* Waits for a socket as needed. False if its other end has gone. */
bool boot_send(int descriptor, const void *bytes, size_t size);

/* Whether a read would return at once. */
bool boot_readable(int descriptor);

/* A rank that has lost its launcher ends, since nobody else would end it. */
_Noreturn void boot_orphaned(void);
