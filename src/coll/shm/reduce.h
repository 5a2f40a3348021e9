/* Reductions on a board: of contiguous basic types, with predefined ops. The size of every
 * contiguous basic type is a power of two, and at most a cache line. A barrier reduces no data. */
#pragma once

#include "coll/collective.h"
#include "coll/shm/segment.h"

struct reduction {
    struct claim claim;
    const char *input;
    char *output;
    int64_t size, noticed_size;
    const struct op *op;
    struct datatype *basic;
};

static inline struct claim claim_of(const struct collective *call)
{
    return (struct claim){call->kind, collective_op_index(call), call->root};
}

static ALWAYS_INLINE struct reduction reduction_of(const struct collective *call)
{
    if (!call->op)
        return (struct reduction){.claim.kind = COLL_BARRIER};
    struct span output = call->receive.first;
    return (struct reduction){
        .claim = claim_of(call),
        .input = datatype_start(output.type, (void *)collective_operand(call).address),
        .output = datatype_start(output.type, (void *)output.address),
        .size = span_bytes(output),
        .noticed_size = notice_size(span_bytes(output), operand_format(output.type)),
        .op = call->op,
        .basic = output.type};
}

/* A short reduction takes one round, in which each member reads the data of all. */
static inline bool reduction_is_short(int64_t size, int members)
{
    enum { MOST_READ = 16 * KIB };
    return size * (members - 1) <= MOST_READ && size <= LARGE_CAPACITY;
}

/* The two halves of a short one: when there is room, and when all have posted. */
void reduction_post(struct board *board, const struct reduction *reduction);
int reduction_finish(struct board *board, const struct reduction *reduction);

int reduction_run_short(struct board *board, const struct reduction *reduction);
int reduction_run_long(struct board *board, const struct reduction *reduction);

/* A short one in the background. */
struct queued_reduction {
    struct list link;
    struct reduction reduction;
    struct request *request;
    struct board_wait wait; /* for room, and once it is posted for the others */
    bool posted;
};

/* NULL when memory has run out. The caller fills in `reduction`, and starts it. */
struct queued_reduction *reduction_take_record(void);
int reduction_start(struct board *board, struct queued_reduction *queued, struct comm *comm,
                    struct request **request);
