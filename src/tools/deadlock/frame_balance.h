/* Counts of the frames that ranks of this job have sent to each other and not yet handled. Frames
 * to or from a rank that has exited do not count: it had flushed its own before it left. */
#pragma once

#include "base/compiler.h"

/* Each frame adds 1, its sender, its receiver and a hash of the two when it is sent, and takes them
 * away when it is handled. So a sum over all ranks describes the frames that are on their way, and
 * if those all go between one pair, it gives that pair. All sums wrap. */
struct frame_balance {
    uint32_t frames, senders, receivers, pairs;
};

struct frame_counts {
    uint32_t sent, handled;
};

/* To and from one process, of any job. */
struct frame_counts frame_counts_with(int process);

struct frame_balance frame_balance_of_this_rank(void);
void frame_balance_add(struct frame_balance *sum, struct frame_balance part);

/* False unless there are frames on their way, and all from one rank to one rank. */
bool frame_balance_find_pair(struct frame_balance sum, int *sender, int *receiver);
