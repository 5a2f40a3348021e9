/* What MPI_Init and sessions share: MPI runs from the first of them until the last has ended. */
#pragma once

#include "objects/session.h"
#include "p2p/request/request.h"

/* The first is for MPI_Init, and waits for the other ranks; the second is for sessions. */
int runtime_acquire_for_world(int thread_level);
int runtime_acquire_for_session(int thread_level);

/* Finishes what a session (NULL for MPI_Init) has under way. After an error a session goes on as it
 * was, so that its handler can be called. */
int runtime_finish(struct session *session);

int runtime_release(void);

/* "MPI_THREAD_SINGLE" and so on. */
const char *thread_level_name(int level);
