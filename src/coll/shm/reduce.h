/* Reductions in the shared segment: of contiguous basic types, with predefined ops. The size of
 * every contiguous basic type is a power of two, and at most a cache line. A barrier is a
 * reduction of no data. */
#pragma once

#include "coll/collective.h"
#include "coll/shm/segment.h"

struct shm_reduction {
    struct call_signature signature;
    const char *input;
    char *output;
    int64_t size, encoded_size;
    const struct op *op;
    struct datatype *basic;
};

static inline struct call_signature call_signature_of(const struct collective *call)
{
    return (struct call_signature){call->kind, collective_op_index(call), call->root};
}

static ALWAYS_INLINE struct shm_reduction shm_reduction_of(const struct collective *call)
{
    if (!call->op)
        return (struct shm_reduction){.signature.kind = COLL_BARRIER};
    struct span output = call->receive.first;
    return (struct shm_reduction){
        .signature = call_signature_of(call),
        .input = datatype_start(output.type, (void *)collective_operand(call).address),
        .output = datatype_start(output.type, (void *)output.address),
        .size = span_bytes(output),
        .encoded_size = flag_encode_size(span_bytes(output), operand_format(output.type)),
        .op = call->op,
        .basic = output.type};
}

/* A short reduction takes one round, in which each member reads the data of all. */
static inline bool shm_reduction_is_short(int64_t size, int members)
{
    enum { MOST_READ = 16 * KIB };
    return size * (members - 1) <= MOST_READ && size <= LARGE_CAPACITY;
}

/* The two halves of a short one: when its slot is free, and when all have posted. */
void shm_reduction_post(struct coll_segment *segment, const struct shm_reduction *reduction);
int shm_reduction_finish(struct coll_segment *segment, const struct shm_reduction *reduction);

int shm_reduction_run_short(struct coll_segment *segment, const struct shm_reduction *reduction);
int shm_reduction_run_long(struct coll_segment *segment, const struct shm_reduction *reduction);

/* A nonblocking short reduction. */
struct shm_queued_reduction {
    struct list link;
    struct shm_reduction reduction;
    struct request *request;
    struct coll_segment_wait wait; /* for a free slot, and once posted for the others */
    bool posted;
};

/* NULL when memory has run out. The caller fills in `reduction`, and starts it. */
struct shm_queued_reduction *shm_reduction_allocate(void);
int shm_reduction_start(struct coll_segment *segment, struct shm_queued_reduction *queued,
                        struct comm *comm, struct request **request);
