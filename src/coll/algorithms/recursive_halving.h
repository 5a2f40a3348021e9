/* Recursive halving along the fixed tree, for long reductions: no member sends or reduces much
 * more than the length of the data, however many there are.
 *
 * A team falls into blocks whose sizes are the powers of two in its own size, largest first. The
 * fixed tree is a full one within each block, and joins each block to all that follow it. Members
 * of a block halve the data among them, nearest first, and then take in the next block's result.
 * So the result ends up spread over the first block. The team has at least two members. */
#pragma once

#include "coll/plan.h"

/* `work` is as long as `input`, and may be the same memory. */
void allreduce_halving(struct plan *plan, const struct team *team, struct span input,
                       struct span work);
void reduce_halving(struct plan *plan, const struct team *team, struct span input, struct span work,
                    int root);
void reduce_scatter_halving(struct plan *plan, const struct team *team, struct span input,
                            const struct span_partition *partition, struct span output);
