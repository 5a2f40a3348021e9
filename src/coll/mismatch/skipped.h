/* Names a collective that another rank has called and this one never did. The other may not have
 * waited, as a broadcast's root does not, so the only trace is a message that nobody takes. Whether
 * such a message has arrived in time is chance; the digests are certain (coll/mismatch/digest.h).
 */
#pragma once

#include "objects/comm.h"

void skipped_collectives_init(void);

/* When the program frees the communicator. It only prints: this rank's data is right, and the end
 * of MPI will raise the error. */
void skipped_collectives_report(const struct comm *comm);

/* When MPI ends: the error for such a call of that process, or 0 if no trace of one is left. */
int skipped_collective_error(int process);
