/* Accumulates by RDMA, in the passive epochs of an offloaded window.
 *
 * Short contiguous ones wait in a batch, to share the cost of the accumulate lock. If each is an
 * atomic that the NIC has, the batch shares that lock with other origins' atomics. Otherwise the
 * origin holds it exclusively, while it gets the data, combines it here, and puts it back. One
 * thread at a time accumulates on a target, and finishes before the next begins, which keeps the
 * order. */
#pragma once

#include "rma/rdma_transfer.h"

/* Unless `suits_rdma`, the accumulate goes in active messages, in its place in the order. */
int rma_rdma_accumulate(struct rma_route *route, const struct rma_access *access, bool suits_rdma,
                        struct request *request);

/* Applies the batch, and waits for what another thread is applying. */
int rma_rdma_finish_accumulates(struct rma_route *route);
