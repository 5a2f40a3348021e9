/* A plan is the list of steps by which one rank does its part of a collective. Making one touches
 * no data and sends nothing; coll/schedule.h runs it.
 *
 * Steps begin in order. Copies and reductions end at once, and sends and receives by the next wait.
 * Messages between two ranks match in the order of their steps. They go through a channel in shared
 * memory if the plan has one for that pair (coll/shm/channel.h). */
#pragma once

#include "coll/span.h"
#include "coll/team.h"
#include "op/op.h"

enum plan_step_kind {
    STEP_SEND,
    STEP_RECEIVE,
    STEP_WAIT,
    STEP_COPY,
    STEP_STRIDED_COPY,
    STEP_REDUCE,
    STEP_SHARED_SEND,
    STEP_SHARED_RECEIVE,
    STEP_RELEASE,
    STEP_FILL_SLOT,
    STEP_TAKE_SLOT,
    /* These two end by the next wait, as transfers do. */
    STEP_DEVICE_COPY,
    STEP_DEVICE_REDUCE,
};

enum { MOST_BORROWED = 16 };

struct shm_channel;

struct shared_transfer {
    struct shm_channel *channel;
    const struct shm_channel *source; /* optional: it stays behind the latest transfer on this */
    int64_t bytes;
    bool is_short;       /* they are contiguous and fit in a flag, and it has no source */
    bool is_last;        /* a short receive, and only receives follow it until the wait */
    uint8_t borrowed_as; /* the base, if it is borrowed; or 0 */
};

/* `runs` runs of bytes. Each is as long as the step's `from`, which is the first. */
struct strided_copy {
    int64_t runs, from_stride, to_stride;
};

struct plan_step {
    enum plan_step_kind kind;
    int peer;
    bool local;           /* see struct team */
    bool may_be_short;    /* a receive of one block, or a transfer of coll/short_bcast.h */
    struct span from, to; /* a send through a channel that has a `to` also copies the data there */
    union {
        struct {
            struct span right; /* to = from op right */
            op_kernel *kernel; /* NULL if it takes op_apply */
        };
        struct strided_copy strided_copy;
        struct shared_transfer shared;
        int first_awaited; /* a wait is for the transfers from this step on */
    };
};

/* Memory that is kept from one collective to the next, to save allocations. */
struct reusable_buffer {
    void *memory;
    size_t size;
};

/* Makes room for `size` bytes, aligned to a cache line, and keeps the first `kept`. */
bool reusable_buffer_reserve(struct reusable_buffer *buffer, size_t size, size_t kept);

/* Frees the memory if there is more than `limit`. */
void reusable_buffer_trim(struct reusable_buffer *buffer, size_t limit);

/* The transfers that waits are for: all but the first `kept`, which are those before a step. */
struct plan_scope {
    int first_step, kept;
};

struct plan {
    struct reusable_buffer steps, starts;
    int step_count;
    int open_transfers, most_transfers; /* since the last wait, and between any two */
    size_t scratch_size;
    uintptr_t scratch_tag;  /* if that memory is on a device */
    uint64_t *staged_bytes; /* the counter of its device copies, if it runs on host copies */
    struct op *op;
    struct coll_shm *shm; /* NULL unless its maker sets it */
    struct plan_scope scope;
    int borrowed;
    int bcast_room;    /* the buffer's bytes, in a broadcast whose root may send fewer; or 0 */
    bool is_shortened; /* the latest run has passed on fewer */
    bool has_messages, has_shared_steps;
    bool waits_for_all; /* whenever this rank waits, so do the host's others */
    bool failed;        /* memory ran out, and steps are missing */
};

/* Empties a plan, which is zeroed or has been used before. */
void plan_begin(struct plan *plan, struct op *op);
void plan_trim(struct plan *plan, size_t limit);

static inline struct plan_step *plan_step_at(const struct plan *plan, int index)
{
    return (struct plan_step *)plan->steps.memory + index;
}

void plan_send(struct plan *plan, const struct team *team, int member, struct span data);
void plan_receive(struct plan *plan, const struct team *team, int member, struct span data);

/* For one block that goes straight from buffer to buffer. An empty block is left out. */
void plan_send_block(struct plan *plan, const struct team *team, int member, struct span block);
void plan_receive_block(struct plan *plan, const struct team *team, int member, struct span block);

/* See coll/slot.h. Without a block, the slot says that it comes in a message, which taking the slot
 * then receives. That is from another host. */
void plan_fill_slot(struct plan *plan, const struct span *block, struct span slot);
void plan_take_slot(struct plan *plan, const struct team *team, int member, struct span slot,
                    struct span block);

/* Waits for all sends and receives that have begun. */
void plan_wait(struct plan *plan);

/* In between, waits leave open the transfers that are open now. Leaving waits for the others. */
struct plan_scope plan_enter_scope(struct plan *plan);
void plan_leave_scope(struct plan *plan, struct plan_scope outer);

/* Transfers through a given channel, perhaps that of a whole group. With a `source`, each piece
 * waits until the latest transfer on that channel has come as far. */
void plan_shared_send(struct plan *plan, struct shm_channel *channel, struct span data,
                      const struct shm_channel *source);
void plan_shared_receive(struct plan *plan, struct shm_channel *channel, struct span data,
                         const struct shm_channel *source);

/* Receives an operand like `model`, if possible by leaving it in shared memory. It can be read from
 * the next wait until plan_release, and the channel carries nothing else until then. */
struct span plan_borrow(struct plan *plan, struct shm_channel *channel, struct span model);
void plan_release(struct plan *plan);

/* A copy that ends by the next wait. If the latest step sends the same data through a channel, each
 * piece is copied when it is sent, while it is cached. */
void plan_copy_while_sending(struct plan *plan, struct span from, struct span to);

/* For a loop that starts transfers, given how many it has started: adds a wait now and then,
 * which bounds the requests and the load on the network. */
void plan_throttle(struct plan *plan, int transfers);

/* Local steps. plan_local_reduce sets result = left op right. */
void plan_copy(struct plan *plan, struct span from, struct span to);
void plan_strided_copy(struct plan *plan, struct span from, struct span to,
                       struct strided_copy strided_copy);
void plan_local_reduce(struct plan *plan, struct span left, struct span right, struct span result);

/* A copy to or from a device that ends by the next wait. */
void plan_start_device_copy(struct plan *plan, struct span from, struct span to);

/* Scratch memory, as plain bytes or laid out like an operand of the op. */
struct span plan_scratch_bytes(struct plan *plan, int64_t size);
struct span plan_scratch_like(struct plan *plan, struct span model);

/* A partition with counts[i] * scale elements in piece i. Valid until the next call. */
struct span_partition plan_partition(struct plan *plan, const int64_t *counts, int pieces,
                                     int64_t scale);
