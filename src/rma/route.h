/* Routes: how an origin reaches a target's memory without the target's CPU, in a window that is not
 * mapped. That is by a mapping of the target's own segment within a host, or else by RDMA.
 *
 * An origin asks each target for its route once. The target registers its memory once for each NIC,
 * whatever the number of origins, and answers with what it has. Whatever a route lacks is done by
 * active messages, so ranks need not agree on anything here. */
#pragma once

#include "rma/access.h"

/* What a target tells an origin, one in each ROUTE message. */
enum rma_route_item {
    ROUTE_DATA_KEY,  /* the data is an rkey for the window's memory, on one rail */
    ROUTE_LOCK_SLOT, /* `value` is the origin's part of the lock block; before the next, if at all
                      */
    ROUTE_LOCK_KEY,  /* an rkey for the lock block, on the rail that all locks and atomics take */
    ROUTE_SEGMENT,   /* `value` is the token of its shared segment */
    ROUTE_END,
};

struct rma_route_rail {
    struct weft_endpoint *endpoint;
    struct weft_key *key;
    bool needs_flush;
    bool has_late_puts; /* that no get has followed; see WEFT_LATE_PUTS */
};

struct rma_route {
    struct window *window;
    struct rma_peer *target;
    const struct weft_endpoint *asked_on; /* the peer's first rail at that time */
    bool is_answered;
    int error; /* once the endpoints are gone */

    void *segment; /* the target's, mapped here */
    size_t segment_size;

    struct rma_route_rail rails[WEFT_RAIL_LIMIT]; /* as the peer's; a key may be missing */
    unsigned next_rail;
    bool has_keys;
    uint64_t remote_base;

    struct rma_route_rail *lock_rail; /* NULL without a lock key */
    struct weft_key *lock_key;
    uint64_t remote_lock_block;
    unsigned lock_slot; /* its part of the lock block, where the NIC has no atomics; or 0 */

    /* Of rdma_queue.c. */
    struct list operations; /* in the order of their numbers */
    struct list *unposted;  /* the first of those that no rail has taken yet, or the list's head */
    struct list unflushed;  /* finished puts, which are sent again if their flush fails */
    uint64_t started, awaited; /* completing the target waits for the numbers below the second */
    struct task post_task;
    bool is_advancing;
    bool has_lost_atomics; /* for good, since the rail has refused one */

    /* Of rdma_accumulate.c. */
    bool is_accumulating;    /* one thread at a time, which keeps the order */
    struct rma_batch *batch; /* NULL while it is empty */

    /* Of lock_words.c and offload_lock.c. */
    struct rma_word_call *word_call; /* that waits for its WORD_REPLY */
    uint64_t fences_seen;
    struct rma_lock_side slot_words; /* as this rank has written them */
};

/* Collective, once all ranks have opened the window: in a small offloaded one, asks for all routes,
 * so that not even the first access needs its target. */
int rma_routes_connect(struct window *window, struct comm *comm);

/* Asks for the route unless that has been done. The second also waits for the answer. */
int rma_route_request(struct window *window, struct rma_peer *target);
int rma_route_await(struct window *window, struct rma_peer *target);

int rma_route_handle_request(struct window *window, struct rma_peer *origin,
                             struct weft_peer *peer);
struct rma_route_header;
int rma_route_handle_item(struct rma_peer *target, struct weft_peer *peer,
                          const struct rma_route_header *header, const void *data, size_t size);

void rma_route_free(struct rma_peer *target);

/* The registration of those bytes on the rail's NIC, made on first use. NULL if it cannot be. */
struct registration *rma_registration_on(struct rma_registrations *made,
                                         const struct weft_endpoint *rail, void *start, size_t size,
                                         enum rdma_purpose purpose);
void rma_registrations_release(struct rma_registrations *made);

/* Whether the rail can do all that an offloaded window needs. */
bool rma_rail_can_offload(const struct weft_endpoint *rail);

static inline int rma_route_error(const struct rma_route *route)
{
    return route->error ? route->error : window_broken_error(route->window);
}

static inline bool rma_rail_is_up(const struct weft_endpoint *rail)
{
    return rail->remote_limit > 0 && !(rail->traits & WEFT_RAIL_DOWN);
}

/* For a route that may be NULL. */
static inline bool rma_route_locks_by_nic(const struct rma_route *route)
{
    return route && route->lock_rail && !route->error && !route->has_lost_atomics &&
           rma_rail_is_up(route->lock_rail->endpoint);
}

/* How many slots a lock block of the window may have in use. */
static inline unsigned rma_lock_slot_limit(const struct window *window)
{
    return (unsigned)MIN(window->size - 1, LOCK_SLOT_LIMIT);
}
