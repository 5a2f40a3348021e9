/* Pieces of letters between the ranks of a sweep. They go through the agents where there are any,
 * so that they open no connection and touch none of the program's; else through the transports. */
#pragma once

#include "base/compiler.h"

/* Bytes of a letter, which may come in any order. */
struct letter_piece {
    uint64_t total, offset; /* the piece lies within the total */
    const void *bytes;
    size_t size;
};

/* `take` runs inside polls, so it may only store the piece. */
void courier_start(void (*take)(int from, struct letter_piece piece));

/* Without agents, only while MPI_COMM_WORLD keeps all ranks in MPI. A frame for a rank that has
 * ended its session would count as a failure, or keep this rank from ending its own. */
bool courier_is_usable(void);

/* Never waits for the rank. A letter that cannot be sent is lost. */
void courier_send(int to, const void *bytes, size_t size);
