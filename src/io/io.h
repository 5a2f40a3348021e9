/* What src/init/layers.c calls in the MPI-IO layer. */
#pragma once

struct session;

/* Closes the files that the program has left open. */
int io_finalize(struct session *session);
