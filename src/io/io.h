/* MPI-IO, as start-up and finalizing see it. */
#pragma once

struct session;

/* Closes the files that the program has left open. */
int io_finalize(struct session *session);
