/* The arguments of a call of any collective, whether blocking, nonblocking or persistent. */
#pragma once

#include "coll/span.h"
#include "objects/comm.h"
#include "objects/topology.h"
#include "op/op.h"
#include "p2p/request/request.h"

enum collective_kind {
    COLL_BARRIER,
    COLL_BCAST,
    COLL_GATHER,
    COLL_GATHERV,
    COLL_SCATTER,
    COLL_SCATTERV,
    COLL_ALLGATHER,
    COLL_ALLGATHERV,
    COLL_ALLTOALL,
    COLL_ALLTOALLV, /* and the w form */
    COLL_REDUCE,
    COLL_ALLREDUCE,
    COLL_REDUCE_SCATTER, /* and the block form */
    COLL_SCAN,
    COLL_EXSCAN,
    COLL_NEIGHBOR, /* all five */
    COLL_KINDS
};

/* What is not significant at this rank is 0 or NULL. The arrays last only as long as the call. */
struct collective {
    enum collective_kind kind;
    int root;
    struct op *op;
    struct span_blocks send, receive; /* a broadcast has only `receive` */
};

/* How many blocks each buffer has where it is significant, unless they are `repeated`. */
static inline void collective_count_blocks(const struct collective *call, const struct comm *comm,
                                           int *sent, int *received)
{
    *sent = *received = call->kind == COLL_BCAST            ? 1
                        : call->kind == COLL_REDUCE_SCATTER ? comm->size
                                                            : comm->remote_size;
    if (call->kind == COLL_NEIGHBOR)
        topology_degrees(comm, received, sent);
}

/* A reduction's input, which for MPI_IN_PLACE is the receive buffer. */
static inline struct span collective_operand(const struct collective *call)
{
    struct span operand = call->send.first;
    if (span_is_in_place(operand)) {
        operand.address = call->receive.first.address;
        operand.base = call->receive.first.base;
    }
    return operand;
}

/* Equal on all ranks: 0 for no op, and for any user-defined one. */
static inline uint32_t collective_op_index(const struct collective *call)
{
    return call->op && !call->op->user.function ? call->op->object.index : 0;
}

/* Equal for types that hold the same numbers, such as MPI_INT and MPI_INTEGER. Below 128. */
static inline uint32_t operand_format(const struct datatype *type)
{
    const struct datatype *basic = type->basic;
    if (!basic)
        return 0;
    return basic->format * 4 + (basic->family == FAMILY_COMPLEX) +
           2 * (basic->family == FAMILY_PAIR);
}

/* The error for a block that a rank sends itself, and has no room for. */
COLD int collective_own_block_error(int64_t sent, int64_t room);

/* Whether the call will fail its argument checks on this rank, and so send nothing. */
bool collective_is_refused(const struct collective *call, const struct comm *comm);

enum collective_form { FORM_BLOCKING, FORM_NONBLOCKING, FORM_PERSISTENT };

int collective_run(const struct collective *call, struct comm *comm);
int collective_start(const struct collective *call, struct comm *comm, struct request **request);
int collective_init_persistent(const struct collective *call, struct comm *comm,
                               struct request **request);

/* For what plan_cache_find has given. */
struct schedule;
int collective_run_again(struct schedule *schedule);
int collective_start_again(struct schedule *schedule, struct request **request);
