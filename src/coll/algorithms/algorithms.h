/* The collective algorithms. Each collective has a file here, which holds its algorithms and
 * ends with the plan_ function that selects one. An algorithm is named for its collective and
 * its value of the parameter: barrier_tree is coll_barrier=tree. One that other collectives use
 * too is among the building blocks below. CONTRIBUTING.md has the steps for adding one.
 *
 * Selection uses only values that are equal on all members. An algorithm adds its steps to a
 * plan (coll/plan.h), and leaves no transfer open, so that another can follow it.
 *
 * Reductions follow one fixed tree, which splits n members at the largest power of two below n,
 * with the lower ones on the left. So every algorithm gives the same bits, and none needs an op
 * to commute. `input` may be the same memory as `output`, and is not written otherwise. */
#pragma once

#include "coll/algorithms/binomial_tree.h"
#include "coll/algorithms/hierarchy.h"
#include "coll/collective.h"
#include "coll/plan.h"

/* The values of the parameters that force an algorithm, in the order of parameters.def. */
enum { ALGORITHM_AUTO };
enum { BARRIER_DISSEMINATION = 1, BARRIER_TREE, BARRIER_HOSTS };
enum { BCAST_TREE = 1, BCAST_SCATTER, BCAST_HOSTS };
enum { GATHER_LINEAR = 1, GATHER_TREE }; /* and scatter */
enum { ALLGATHER_LINEAR = 1, ALLGATHER_DISSEMINATION, ALLGATHER_HOSTS };
enum { ALLTOALL_LINEAR = 1, ALLTOALL_PAIRWISE, ALLTOALL_BRUCK };
enum { REDUCE_TREE = 1, REDUCE_HALVING, REDUCE_HOSTS };
enum { ALLREDUCE_DOUBLING = 1, ALLREDUCE_HALVING, ALLREDUCE_LINEAR, ALLREDUCE_HOSTS };
enum { REDUCE_SCATTER_LINEAR = 1, REDUCE_SCATTER_HALVING };
enum { SCAN_DOUBLING = 1, SCAN_LINEAR };

/* Dispatch on the kind of a call. */
void plan_intracomm(struct plan *plan, const struct team *team, const struct collective *call);
void plan_intercomm(struct plan *plan, const struct team *local, const struct team *remote,
                    const struct collective *call);
void plan_neighbors(struct plan *plan, const struct comm_topology *topology,
                    const struct collective *call);

/* Moving data. `own` may be MPI_IN_PLACE where the standard allows it, and so may `send`. */
void plan_barrier(struct plan *plan, const struct team *team);
void plan_bcast(struct plan *plan, const struct team *team, struct span data, int root);
void plan_gather(struct plan *plan, const struct team *team, struct span own,
                 const struct span_blocks *all, int root);
void plan_gatherv(struct plan *plan, const struct team *team, struct span own,
                  const struct span_blocks *all, int root);
void plan_scatter(struct plan *plan, const struct team *team, const struct span_blocks *all,
                  struct span own, int root);
void plan_scatterv(struct plan *plan, const struct team *team, const struct span_blocks *all,
                   struct span own, int root);
void plan_allgather(struct plan *plan, const struct team *team, struct span own,
                    const struct span_blocks *all);
void plan_alltoall(struct plan *plan, const struct team *team, const struct span_blocks *send,
                   const struct span_blocks *receive);

/* Reductions. `output` matters only where there is a result. */
void plan_reduce(struct plan *plan, const struct team *team, struct span input, struct span output,
                 int root);
void plan_allreduce(struct plan *plan, const struct team *team, struct span input,
                    struct span output);
void plan_reduce_scatter(struct plan *plan, const struct team *team, struct span input,
                         const struct span_partition *partition, struct span output);
void plan_scan(struct plan *plan, const struct team *team, struct span input, struct span output,
               bool inclusive);

/* Building blocks that several collectives share. */

/* Empty messages up the binomial tree: member 0 learns that all have arrived. */
void plan_fan_in(struct plan *plan, const struct team *team);

/* Down the binomial tree from member 0, even if the data is empty. */
void plan_fan_out(struct plan *plan, const struct team *team, struct span data);

/* Whether blocks go through a tree, given coll_gather or coll_scatter. */
bool gather_selects_tree(int64_t forced, const struct team *team, int64_t block_size);

/* One block from or to each member but `except`, which may be -1. */
void plan_gather_linear(struct plan *plan, const struct team *team, const struct span_blocks *all,
                        int except);
void plan_scatter_linear(struct plan *plan, const struct team *team, const struct span_blocks *all,
                         int except);

/* One block to and from each member of `others`, which is `team` or the remote group. */
void plan_alltoall_linear(struct plan *plan, const struct team *team, const struct team *others,
                          const struct span_blocks *send, const struct span_blocks *receive);

/* Bruck's allgather: member i has piece i, and all get all. `complete` is a member that has them
 * all already, or -1. */
void plan_allgather_dissemination(struct plan *plan, const struct team *team, struct span data,
                                  const struct span_partition *partition, int complete);

/* The partition of the blocks as packed bytes, and the copies from there to the blocks. */
struct span_partition plan_packed_partition(struct plan *plan, const struct span_blocks *blocks,
                                            int count);
void plan_unpack_blocks(struct plan *plan, struct span packed,
                        const struct span_partition *partition, const struct span_blocks *blocks,
                        int count);

/* Member i gets piece i of the result. `output` may be its own piece of the input. */
void plan_reduce_scatter_linear(struct plan *plan, const struct team *team, struct span input,
                                const struct span_partition *partition, struct span output);

/* The input of a reduce-scatter, and its partition among the members. */
struct span plan_reduce_scatter_input(struct plan *plan, const struct collective *call, int members,
                                      struct span_partition *partition);
