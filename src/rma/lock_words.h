/* Reading and updating a target's lock block: by this CPU if the block is mapped, by the NIC if the
 * route has a lock key, and otherwise by the target's CPU, in a WORD message. That CPU also stands
 * in for a rail that fails.
 *
 * Nothing wakes a rank when a word changes, so one that waits reads the block again and again. The
 * deadlock detector sees such a wait as a loop of tests, and WORD messages are no traffic to it. */
#pragma once

#include "rma/rdma_queue.h"

/* One caller's dealings with one lock block. */
struct rma_word_call {
    struct window *window;
    struct rma_peer *target;
    enum rma_side side;
    struct rma_lock_state seen;
    unsigned collisions; /* with other requests in their turn, which the caller counts */

    /* Says what the caller waits for, while it does. NULL if that needs no call of another rank. */
    void (*describe)(const struct window *window, const struct rma_peer *target,
                     struct wait_reason *reason);

    /* The rest is private. */
    enum rma_outcome outcome;
    uint64_t previous;
    bool is_polling;
    unsigned collisions_awaited;
    int64_t read_time, change_time; /* when `seen` was asked for, and when it last differed */
};

/* The side on which this process can update the target's words now. */
enum rma_side rma_side_for(const struct rma_peer *target);

int rma_words_read(struct rma_word_call *call);

/* `word` is a member of the caller's side in `call->seen`, and names its like at the target.
 * `previous` may be NULL, and suits only a word that never falls. It may lack the additions that
 * others have made since the latest read. */
int rma_word_add(struct rma_word_call *call, const uint64_t *word, uint64_t addend,
                 uint64_t *previous);
/* Unless it is that high already. */
int rma_word_raise(struct rma_word_call *call, const uint64_t *word, uint64_t value);

/* Adds, and then reads the block. */
int rma_word_add_and_read(struct rma_word_call *call, const uint64_t *word, uint64_t addend);

/* Adds, and need not wait for that. */
int rma_word_start_add(struct rma_word_call *call, const uint64_t *word, uint64_t addend);

/* Pauses, for longer while nothing changes or after a collision, and reads again. */
int rma_words_poll(struct rma_word_call *call);

struct rma_word_header;
int rma_word_handle_request(struct window *window, struct rma_peer *origin, struct weft_peer *peer,
                            const struct rma_word_header *header);
int rma_word_handle_reply(struct rma_peer *target, struct weft_peer *peer,
                          const struct rma_word_header *header, const void *data, size_t size);
