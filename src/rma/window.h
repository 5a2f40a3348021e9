/* The window object.
 *
 * A window is *mapped* if all its ranks have all of its memory in their address spaces. An origin
 * then does everything with loads and stores (direct_access.h). In any other window it sends active
 * messages (protocol.h). The target's handlers apply those in order under the lock of the window's
 * VCI, which makes them atomic.
 *
 * Where it has a route (route.h), an origin goes past the target: by loads and stores within a
 * host, and by RDMA. In an *offloaded* window, it does so with all operations of passive target
 * epochs, and takes its locks by itself (offload_lock.h).
 *
 * Buffers on a device take ways of their own (device_access.h). */
#pragma once

#include "accelerator/address.h"
#include "objects/attribute.h"
#include "objects/comm.h"
#include "objects/info.h"
#include "p2p/peer/peer.h"
#include "p2p/rendezvous/rdma_access.h"
#include "rma/lock_block.h"
#include "rma/spare_mappings.h"
#include "rma/ticket_lock.h"

#include <assert.h>

/* What a rank's threads wait for if they may be asleep, so that a release wakes only those that it
 * lets in. There is room for one thread's ticket. Any further threads are woken by every release.
 * Links are 1 + a rank, or 0. */
struct rma_sleeper {
    _Atomic int target; /* whose lock the ticket is for */
    _Atomic int further_threads;
    struct lock_ticket ticket; /* this and the rest are under that target's `queue_lock` */
    int previous, next;
    bool is_queued;
};

/* The control block of one rank of a mapped window, in shared memory. */
struct rma_control_block {
    _Alignas(CACHE_LINE) struct ticket_lock lock;
    _Atomic int first_sleeper; /* of the queue for `lock`, which is in the order of tickets */
    int last_sleeper;
    _Atomic int further_sleepers; /* threads of all ranks that have no place in it */
    _Atomic bool queue_lock;
    _Alignas(CACHE_LINE) _Atomic bool accumulate_lock; /* see direct_access.h */
    _Atomic bool words_need_lock;
    int locked_words; /* updates of words under the lock, since the last longer one */
    _Alignas(CACHE_LINE) _Atomic int atomic_target; /* 1 + the target of its CPU atomic, or 0 */
    _Alignas(CACHE_LINE) struct rma_sleeper sleeper;
    _Atomic uint32_t whole_lock; /* only rank 0's is used; see lock.c */
};

/* The kind of access epoch that is open on a target, apart from a fence's. */
enum rma_epoch {
    EPOCH_NONE,
    EPOCH_LOCK_POSTPONED, /* MPI_Win_lock_all asks for a lock when it is first needed */
    EPOCH_LOCK_REQUESTED,
    EPOCH_STARTED,
    EPOCH_LOCK_UNCHECKED, /* MPI_MODE_NOCHECK */
    EPOCH_LOCK_HELD,
};

/* What opens an origin's epoch at the target; see early_frames.h. */
enum rma_awaited {
    AWAITS_NOTHING,
    AWAITS_FENCE,
    AWAITS_POST,
    AWAITS_LOCK,
    AWAITS_ACCUMULATE_LOCK, /* the epoch is open, but the target's own lock is taken */
    AWAITS_DEVICE,          /* a signal stays behind the origin's jobs */
};

/* This process's state as the origin of operations on one target. */
struct rma_origin_state {
    bool needs_flush;               /* no outstanding reply covers all that has been sent */
    bool signal_in_flight;          /* one that only MPI_Win_free has to flush */
    enum rma_awaited awaited;       /* until the target is known to have opened the epoch */
    int64_t early_bytes;            /* sent meanwhile */
    uint64_t announced_fence;       /* the latest that the target was told to await */
    uint64_t fetches_sent, replies; /* running totals */
    struct list fetches;            /* the outstanding ones, oldest first */
    int64_t fetch_bytes;            /* of the outstanding fetches */
    struct list large_transfers;    /* unfinished, oldest first */
    uint64_t large_started;
    struct datatype *cached_type; /* the datatype that the target has cached */
    bool lock_deferred;           /* the target has told us to retry the lock request */
    enum rma_side lock_side;      /* on which an offloaded lock is held */
    uint64_t drain;               /* the latest phase seen of such a lock's drains */
    int64_t drain_start;
    int error; /* for the next call that completes operations */

    int device_error;          /* until that call, also for requests */
    struct list device_copies; /* unfinished, oldest first */
    uint64_t copies_started;
    int64_t device_bytes;    /* sent to or fetched for a device, since we last waited for that */
    struct ipc_range *range; /* of the target's memory, if it has exported that */
    bool ipc_is_refused;
};

/* How an origin holds, or waits for, the lock on our memory. */
enum rma_lock_mode {
    LOCK_MODE_NONE,
    LOCK_MODE_SHARED,
    LOCK_MODE_BYPASS, /* shared, and may bypass waiting exclusive requests; see lock.c */
    LOCK_MODE_EXCLUSIVE,
};

/* This process's state as the target of one origin. */
struct rma_target_state {
    enum rma_awaited awaited;
    uint32_t posts; /* for it, that none of its epochs has used yet */
    uint64_t awaited_fences, fences_entered;
    struct list early_frames;
    struct list early_link; /* among the window's fence waiters, or locked out or opened origins */
    struct datatype *cached_type;
    char *description; /* while it arrives */
    int64_t description_size, description_arrived;
    bool refused;                  /* an access was out of range; the next reply says so */
    struct weft_peer *rkey_holder; /* its peer, if that shares rails and has the rkey */
    enum rma_lock_mode lock_mode;
    struct list lock_link; /* while it waits for the lock */
    bool lock_deferred;    /* it has been told to retry, and has not yet */
    bool held_after_drain; /* it held the lock when the latest drain ended */
    bool has_unmapped;     /* it no longer uses our shared segment */

    bool knows_of_device; /* it has had SIGNAL_ON_DEVICE */
    int jobs;             /* see device_target.h */
    int device_error;     /* of one of those, until a reply or the end of the epoch reports it */
    struct ipc_export *export;
};

/* What one rank has put into the window. */
struct rma_part {
    int64_t size, unit;
    size_t offset;          /* in the mapping, if there is one */
    uint32_t alignment;     /* of that offset */
    uint32_t window_number; /* the rank's own number for the window */
};

/* What this process knows of one rank of the window, as a target and as an origin. It is made on
 * first use, and stays at its address until the window is freed. */
struct rma_peer {
    char *base; /* if it is reachable, or its route maps it; with its tag */
    int64_t size, unit;
    enum rma_epoch epoch;
    bool exclusive; /* of our lock on it */
    bool reachable; /* in this address space */
    /* Now or earlier. Another rank says so when it is first accessed there. */
    bool has_device_memory;
    int rank;
    uint32_t window_number;            /* its own number for the window */
    uint32_t posts;                    /* from it, that no MPI_Win_start has used yet */
    struct rma_route *route;           /* once it has been asked for */
    struct rma_lock_block *lock_block; /* if it has one, and that is in this address space */
    struct rma_origin_state out;
    struct rma_target_state in;
    struct list link;         /* among all of the window's records */
    struct list pending_link; /* `next` is NULL unless it is among the pending targets */
    struct list epoch_link;   /* while it is among the targets of the epoch */
};

/* A hash table by rank; see peer_table.c. */
struct rma_peer_table {
    struct rma_peer **slots;
    uint32_t mask, count;
    struct list all;
    struct rma_peer *first_slots[8];
};

/* A period in which bypassing requests wait too, so that an exclusive request gets its turn. */
struct rma_lock_drain {
    int64_t length;  /* of the latest; 0 if there was none since the last exclusive grant */
    int64_t end;     /* 0 unless one is under way */
    int64_t next;    /* none begins sooner */
    int old_holders; /* nor before these holders from the latest have unlocked */
};

/* Of one range of memory. A window's peers may be on the shared instances or on its VCI's own. */
struct rma_registrations {
    struct registration *by_nic[2 * WEFT_RAIL_LIMIT];
};

/* What the RDMA operations on all targets share; see rdma_queue.h. */
struct rma_rdma_state {
    int operations;
    uint64_t kept_puts; /* so far, that stay until a flush */
    char *bounce;       /* filled from its start again whenever it has no users */
    size_t bounce_used;
    int bounce_users;
    struct rma_registrations registrations;
};

/* How many tickets of each side come before a request; see offload_lock.h. */
struct rma_lock_turn {
    uint64_t own, other;
};

/* The accumulate lock on this rank's memory, as its handlers take it. */
struct rma_own_lock {
    struct task task; /* queued while they wait for it */
    struct rma_lock_turn turn;
    bool is_held; /* by that task */
    struct list locked_out_origins;
};

/* The operations that wait for this rank's devices; see device_target.h. */
struct rma_jobs {
    struct list running, waiting; /* oldest first; none waits unless one runs */
    int running_count;
    const struct device *device; /* of the running ones */
};

struct window {
    struct object object;
    struct errhandler *errhandler;
    struct rma_control_block *control; /* by rank; NULL unless the window is mapped */
    struct rma_peer_table peers;
    int rank, size;
    int flavor;
    uint32_t number;   /* see window_table.h */
    struct comm *comm; /* the window's own */
    struct list link;  /* among the open windows, or those whose free is deferred */

    bool fenced;     /* a fence has opened an epoch */
    bool locked_all; /* otherwise `locks` counts the targets of MPI_Win_lock */
    bool holds_whole_lock;
    bool is_offloaded;        /* all ranks agree on it */
    bool fence_epoch_is_used; /* by an operation that only a closing fence completes */
    int locks;
    enum rma_epoch first_epoch; /* that a target gets when MPI_Win_lock_all's epoch first uses it */
    struct list epoch_targets;  /* of MPI_Win_start, or those that MPI_Win_lock_all's has used */
    struct list pending_targets; /* all that may have operations or errors to complete */
    int completing;              /* threads that are going through the pending targets */
    bool started, posted;
    bool abandoned; /* MPI_Win_free has failed here, but only after its barrier */
    int pending_completes;
    uint64_t fences;            /* that this rank has left */
    uint64_t fence_to_announce; /* the latest, if others may not have left it; otherwise 0 */
    uint64_t skipped_fence;     /* the latest to which this rank gave MPI_MODE_NOPRECEDE */
    uint64_t signalled_fence;   /* the latest to which another is known not to have */
    int signaller;              /* that rank */
    int fence_error;            /* for the next fence or MPI_Win_free */
    struct list fence_waiters;  /* origins whose frames await a fence */
    struct list opened_origins; /* whose early frames are about to be handled */
    bool stores_unfenced;       /* a put or an accumulate may not be visible to others yet */
    unsigned flushes;           /* since one last polled */
    unsigned idle_flushes;      /* of those, in a row with at most short fetches between them */
    int64_t backlogged;         /* bytes of frames, since we last waited for a backlog */
    int failure;                /* the error of a rank that has failed */

    int holders; /* of the lock on our memory, unless the window is mapped */
    bool held_exclusively;
    struct list lock_queue;
    struct rma_lock_drain drain;
    int large_serving; /* large transfers in progress with us as the target */
    void *regions;     /* attached to a dynamic window; a tree of tsearch */

    /* By rank, or NULL if all are equal: rank 0 then has the common part, and the others' offsets
     * follow evenly. */
    struct rma_part *parts, common_part;
    size_t part_stride;
    struct rma_peer self;

    void *allocation;           /* private memory that Weft made */
    struct rma_mapping mapping; /* at `control` */
    /* Otherwise the lock block, and what Weft allocated, for the other ranks of this host. */
    struct rma_mapping own_segment;
    struct rma_registrations registrations;
    struct registration *lock_registration;
    struct rma_rdma_state rdma;
    struct rma_own_lock own_lock;
    struct rma_jobs jobs;
    int device_error;      /* of a job, for the next fence or end of an exposure epoch */
    bool is_unused_by_all; /* MPI_Win_free has succeeded */

    struct attribute *attributes;
    struct attribute_value predefined[WEFT_WIN_MODEL - WEFT_WIN_BASE + 1];
    struct info *hints;
    char *name;
};
HOLDS_ERRHANDLER(struct window);

/* Lets active messages reach a window that is fully set up. */
void window_open(struct window *window);

/* The first works at any stage of creation. The second is for a broken window. */
void window_destroy(struct window *window);
void window_destroy_broken(struct window *window, int error);

/* Has the next poll free the broken windows whose shared segments no rank uses any more. */
void window_check_deferred(void);

/* Drops a reference. Requests keep a freed window for its error handler alone. */
void window_release(struct window *window);

/* At rank 0 of a mapped window: another rank has unmapped it. */
void window_peer_unmapped(struct rma_peer *other);

/* Fails if an epoch of MPI_Win_start or of a lock is open. */
int window_require_no_access_epoch(const struct window *window);

/* Polls once, and yields the CPU if others need it. */
void window_poll(void);

static inline struct rma_part window_part(const struct window *window, int rank)
{
    assert(rank >= 0 && rank < window->size);
    if (window->parts)
        return window->parts[rank];
    struct rma_part part = window->common_part;
    part.offset += (size_t)rank * window->part_stride;
    return part;
}

/* peer_table.c. The table starts with this process's own record. */
void window_peers_init(struct window *window);
void window_peers_free(struct window *window);

/* Copies the rank's part into its record. */
void rma_peer_take_part(const struct window *window, struct rma_peer *other);

/* NULL if the rank has no record yet. */
struct rma_peer *window_known_peer(const struct window *window, int rank);

/* The slow path of window_find_peer. If the first gives NULL, the second gives the reason. */
struct rma_peer *window_find_or_add_peer(struct window *window, int rank);
COLD int window_refuse_peer(const struct window *window, int rank);

/* For any number. The record is that rank's only if its `rank` says so. */
static inline struct rma_peer *window_likely_peer(const struct window *window, int rank)
{
    return window->peers.slots[(uint32_t)rank & window->peers.mask];
}

/* For a rank that is not negative. Makes its record on first use. */
static inline int window_find_peer(struct window *window, int rank, struct rma_peer **target)
{
    assert(rank >= 0);
    *target = window_likely_peer(window, rank);
    if (UNLIKELY((*target)->rank != rank) && !(*target = window_find_or_add_peer(window, rank)))
        return error_nonzero(window_refuse_peer(window, rank));
    return 0;
}

/* For a link of `peers.all`. */
static inline struct rma_peer *rma_peer_at(struct list *link)
{
    return CONTAINER_OF(link, struct rma_peer, link);
}

/* For a link of `epoch_targets`. */
static inline struct rma_peer *epoch_target_at(struct list *link)
{
    return CONTAINER_OF(link, struct rma_peer, epoch_link);
}

/* Call it whenever an operation is left for a later call to complete, with no wait in between. */
static inline void window_mark_pending(struct window *window, struct rma_peer *target)
{
    if (UNLIKELY(!target->pending_link.next))
        list_append(&window->pending_targets, &target->pending_link);
}

static inline int rma_peer_process(const struct window *window, const struct rma_peer *other)
{
    return group_process(window->comm->group, other->rank);
}

/* For a rank with which the window has had traffic. */
static inline struct weft_peer *rma_peer_connection(const struct window *window,
                                                    const struct rma_peer *other)
{
    return peer_find(window->comm->vci, rma_peer_process(window, other));
}

static inline int rma_peer_connect(const struct window *window, const struct rma_peer *other,
                                   struct weft_peer **peer)
{
    if (UNLIKELY(window->failure))
        TRY(window->comm->closed_error);
    return peer_get_on(window->comm->vci, rma_peer_process(window, other), peer);
}

/* A window is *broken* once one of its ranks has died in a fault-tolerant job. No rank then serves
 * or waits for another, and active messages for it are dropped. Gives the error, or 0. */
static inline int window_broken_error(const struct window *window)
{
    return window->comm->closed_error;
}

/* 0 unless that rank has failed, or the window is broken. */
static inline int rma_peer_error(const struct window *window, const struct rma_peer *other)
{
    if (LIKELY(!window->failure))
        return 0;
    const struct weft_peer *peer = processes.peers[rma_peer_process(window, other)];
    return peer && peer->error ? peer->error : window_broken_error(window);
}

/* passive_target.c. For the first use of a target that has no epoch yet, after MPI_Win_lock_all. */
void window_join_lock_all(struct window *window, struct rma_peer *target);

/* hints.c */
int window_create_hints(struct window *window, const struct info *given);

/* properties.c */
void window_predefine_attributes(struct window *window);

/* regions.c. Whether `count` elements at `offset` from a rank's base lie within `size` bytes. */
bool rma_range_fits(int64_t size, int64_t offset, const struct datatype *type, int64_t count);

/* Whether the first `size` packed bytes of a buffer at `offset` lie in our part of the window. */
bool window_exposes(const struct window *window, int64_t offset, const struct datatype *type,
                    int64_t size);

/* That buffer's address with its tag, if it is exposed and any of it is on a device. Else NULL. */
void *window_device_address(const struct window *window, int64_t offset,
                            const struct datatype *type, int64_t size);

static inline int window_take_device_error(struct window *window)
{
    int error = window->device_error;
    window->device_error = 0;
    return error;
}
