/* A plan is the list of steps by which one rank does its part of a collective. Making one touches
 * no data and sends nothing; coll/schedule.h runs it.
 *
 * Steps begin in order. Copies and reductions end at once, and sends and receives by the next wait
 * or the end of the plan. Messages between two ranks match in the order of their steps. */
#pragma once

#include "coll/span.h"
#include "coll/team.h"
#include "op/op.h"

enum step_kind { STEP_SEND, STEP_RECEIVE, STEP_WAIT, STEP_COPY, STEP_SHUFFLE, STEP_REDUCE };

/* Runs of bytes, each as long as the span that names the first. */
struct shuffle {
    int64_t runs, from_stride, to_stride;
};

struct step {
    enum step_kind kind;
    int peer;
    bool local;        /* see struct team */
    bool may_be_short; /* a receive of one block, whose length matters to no other step */
    struct span from, to;
    union {
        struct span right; /* to = from op right */
        struct shuffle shuffle;
    };
};

/* Memory that is kept from one use to the next. */
struct store {
    void *memory;
    size_t size;
};

/* Makes room for `size` bytes, and keeps the first `kept`. The memory is aligned to a cache line.
 */
bool store_reserve(struct store *store, size_t size, size_t kept);

/* Frees the memory if there is more than `limit`. */
void store_trim(struct store *store, size_t limit);

struct plan {
    struct store steps, starts;
    int step_count;
    int open_transfers, most_transfers; /* since the last wait, and between any two */
    size_t scratch_size;
    struct op *op;
    bool failed; /* memory ran out, and steps are missing */
};

/* For a zeroed or a used plan. */
void plan_begin(struct plan *plan, struct op *op);
void plan_trim(struct plan *plan, size_t limit);

static inline struct step *plan_step(const struct plan *plan, int index)
{
    return (struct step *)plan->steps.memory + index;
}

void plan_send(struct plan *plan, const struct team *team, int member, struct span data);
void plan_receive(struct plan *plan, const struct team *team, int member, struct span data);

/* For one block that goes straight from buffer to buffer. An empty block is left out. */
void plan_send_block(struct plan *plan, const struct team *team, int member, struct span block);
void plan_receive_block(struct plan *plan, const struct team *team, int member, struct span block);

void plan_wait(struct plan *plan);

/* Waits if many transfers are open, which bounds the requests and the load on the network. */
void plan_pace(struct plan *plan, int transfers);

void plan_copy(struct plan *plan, struct span from, struct span to);
void plan_shuffle(struct plan *plan, struct span from, struct span to, struct shuffle shuffle);
void plan_reduce(struct plan *plan, struct span left, struct span right, struct span result);

/* Scratch memory, as plain bytes or laid out like an operand of the op. */
struct span plan_bytes(struct plan *plan, int64_t size);
struct span plan_like(struct plan *plan, struct span model);

/* Cuts with counts[i] * scale elements in piece i. Valid until the next call. */
struct cuts plan_cuts(struct plan *plan, const int64_t *counts, int pieces, int64_t scale);
