/* How a part of Weft takes part in starting and finalizing. */
#pragma once

struct session;

/* Every function is optional. */
struct hooks {
    /* MPI starts running, perhaps not for the first time. The engine is up and has not yet been
     * polled, so this is the place to install the handlers of frames. Must not wait. */
    int (*start)(void);
    /* The program finalizes a session, or calls MPI_Finalize (NULL). Everything still works, and
     * this may wait. */
    int (*finalize)(struct session *session);
    /* The last session has ended, or a `start` has failed. */
    void (*stop)(void);
    struct hooks *next;
};

extern struct hooks *registered_hooks;

/* Call this from a constructor, in a file that the part's MPI functions need. */
void hooks_register(struct hooks *hooks);
