/* Counts of the frames that ranks of this job have sent to each other and not yet handled. Frames
 * to or from a rank that has exited do not count: it had flushed its own before it left. */
#pragma once

#include "base/compiler.h"

/* Each frame adds 1, its sender, its receiver and a hash of the two when it is sent, and takes them
 * away when it is handled. So a sum over all ranks describes the frames that are on their way, and
 * if those all go between one pair, it gives that pair. All sums wrap. */
struct tally {
    uint32_t frames, senders, receivers, pairs;
};

struct frames {
    uint32_t sent, handled;
};

/* To and from one process, of any job. */
struct frames frames_with(int process);

struct tally tally_of_this_rank(void);
void tally_add(struct tally *sum, struct tally part);

/* False unless there are frames on their way, and all from one rank to one rank. */
bool tally_find_pair(struct tally sum, int *sender, int *receiver);
