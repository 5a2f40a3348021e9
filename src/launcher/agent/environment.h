/* The environment in which a rank starts. */
#pragma once

#include "launcher/common/job.h"
#include "loader/loader.h"

/* For the application's ranks on this host. */
struct strings environment_of(const struct application *application);

/* Makes a program that was built for another MPI load Weft. Reports a failure, and returns false.
 */
bool environment_load_weft(struct strings *environment, const char *program, enum kept_mpi *kept);

/* Sets the variables that differ from rank to rank. */
void environment_name_rank(struct strings *environment, int rank, int local_rank, int local_size);

/* How a variable starts that only this agent's ranks and their descendants have. */
char *environment_marker(void);
