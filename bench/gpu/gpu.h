/* The benchmark program for GPUs, which shares its timing and most steps with ../program.
 *
 * Only the steps before and after the timed ones write and check their data. That takes the CPU far
 * longer than a message takes, and a GPU has no second cache for untouched data to stay in. */
#pragma once

#include "../program/bench.h"

/* Whether this step writes and checks its data. */
extern bool is_checking;

enum { PIECE_COUNT = 512 * KIB };

/* Gives a copy of at most PIECE_COUNT doubles, which lasts until the next call. */
const double *fetch_values(const double *buffer, int count);

/* The driver's own copy from device to device, and the wait for all that were started. */
void start_copy(double *to, const double *from, int count);
void finish_copies(void);
