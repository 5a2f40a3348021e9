/* The info keys for the kinds of memory that buffers may be in. A value is a list such as
 * "system,cuda:device". Weft takes all of its kinds everywhere, so the keys only inform. */
#pragma once

#include "objects/comm.h"
#include "objects/info.h"

#define MEMORY_KINDS_KEY "mpi_memory_alloc_kinds"

/* Sets that key to Weft's kinds, and to those of the requested that it supports, as they were
 * spelled. A session without a request, and NULL for the world, have that of the job. */
int memory_kinds_describe_session(struct info *info, const struct session *session);

/* For a communicator, or the window or file whose own it is. Adds its assertion, if it has one. */
int memory_kinds_describe(struct info *info, const struct comm *comm);

/* Keeps the hint mpi_assert_memory_alloc_kinds, unless it names a kind that Weft lacks. */
void memory_kinds_take_assertion(struct comm *comm, const struct info *hints);
