/* The record of a window.
 *
 * A window is *mapped* if all its members have all of its memory in their address spaces. An origin
 * then does everything by itself (direct.c). In any other window it sends frames (protocol.h),
 * which the target's handlers apply in order under the lane's lock, and that is what makes them
 * atomic. */
#pragma once

#include "objects/attribute.h"
#include "objects/comm.h"
#include "objects/info.h"
#include "p2p/peer.h"
#include "rma/ticket_lock.h"

/* What all members of a mapped window share about one of them. */
struct control {
    _Alignas(CACHE_LINE) struct ticket_lock lock;
    _Alignas(CACHE_LINE) _Atomic bool guarded; /* its memory is updated without CPU atomics */
    _Alignas(CACHE_LINE) _Atomic int updating; /* 1 + the rank that it applies a CPU atomic to */
    _Atomic int sleepers; /* its threads that may be asleep until a lock is theirs */
};

/* Why this process may access a member, apart from a fence. */
enum epoch {
    EPOCH_NONE,
    EPOCH_LOCK_POSTPONED, /* MPI_Win_lock_all asks for a lock when it is first needed */
    EPOCH_LOCK_REQUESTED,
    EPOCH_STARTED,
    EPOCH_LOCK_UNCHECKED, /* MPI_MODE_NOCHECK */
    EPOCH_LOCK_HELD,
};

/* This process as the origin of operations on a member. */
struct outbound {
    bool unconfirmed;         /* no answer is due that would follow all frames sent so far */
    uint64_t asked, answered; /* frames that want an answer, and the answers */
    struct list fetches;      /* of those that are unanswered, oldest first */
    int64_t awaited;          /* bytes, in those */
    struct list bulks;        /* unfinished, oldest first */
    uint64_t bulks_started;
    struct datatype *described; /* the type that the member last got from us */
    bool held_back;             /* the member has told us to ask again for its lock */
    bool asked_for_key;
    uint64_t remote_base; /* of its memory, once it has sent the key */
    uint8_t key[WEFT_REMOTE_KEY_SIZE];
    int error; /* for the next call that completes operations */
};

/* How a member holds, or waits for, the lock on our memory. */
enum claim {
    CLAIM_NONE,
    CLAIM_SHARED,
    CLAIM_PASSING, /* shared, and may pass exclusive requests that wait; see lock.c */
    CLAIM_EXCLUSIVE,
};

/* This process as the target of a member. */
struct inbound {
    struct datatype *described;
    char *description; /* while it arrives */
    int64_t description_size, description_arrived;
    bool refused;             /* an access was out of range, and the member has yet to hear of it */
    struct registration *pin; /* of our memory, for its remote reads and writes */
    enum claim claim;
    struct list lock_link; /* while it waits for the lock */
    bool held_back;        /* it has been told to ask again, and has yet to */
    bool outlasted_drain;  /* it has held the lock since the latest drain or before */
    bool has_left;         /* it no longer uses the mapping, which is ours */
};

struct member {
    char *base; /* if it is reachable */
    int64_t size, unit;
    enum epoch epoch;
    bool exclusive; /* of our lock on it */
    bool reachable; /* by loads and stores */
    int rank;
    uint32_t window_number; /* of its own record */
    uint32_t posts;         /* from it, that no MPI_Win_start has used yet */
    struct outbound out;
    struct inbound in;
};

/* An attempt to let the lock's holders finish, so that an exclusive request gets it. */
struct drain {
    int64_t length; /* of the latest; 0 if there was none since the last exclusive grant */
    int64_t end;    /* 0 unless one is under way */
    int64_t next;   /* none begins sooner */
    int outlasters; /* nor while members hold the lock that outlasted the latest */
};

/* Memory that is attached to a dynamic window. */
struct region {
    uintptr_t start, end;
};

struct window {
    struct object object;
    struct errhandler *errhandler;
    struct member *members;  /* NULL once the window is freed */
    struct control *control; /* one for each member; NULL unless the window is mapped */
    int rank, size;
    int flavor;
    uint32_t number;   /* see directory.h */
    struct comm *comm; /* the window's own */
    struct list link;  /* among the open windows, or the lingering ones */

    bool fenced;                 /* a fence has opened an epoch */
    const struct site *unfenced; /* kept by check: a call in that epoch */
    bool locked_all; /* otherwise `locks` counts the members that MPI_Win_lock has opened */
    int locks;
    int *started, started_count; /* the ranks of MPI_Win_start; NULL outside its epoch */
    bool posted;
    bool abandoned; /* MPI_Win_free has failed here, but only after it met the others */
    int completions_due;
    bool stores_unfenced;  /* a put or an accumulate may not be visible to others yet */
    unsigned idle_flushes; /* since one made progress */
    int64_t backlogged;    /* bytes of frames, since we last waited for a backlog */
    int failure;           /* of some member */

    int holders; /* of the lock on our memory, unless the window is mapped */
    bool held_exclusively;
    struct list lock_queue;
    struct drain drain;
    int bulks_served;       /* now */
    struct region *regions; /* by rising address */
    size_t region_count, region_capacity;

    void *allocation; /* private memory that Weft made */
    size_t mapping_size;
    uint64_t mapping_token;
    const struct weft_transport *mapping_owner; /* on the rank that made the mapping */

    struct attribute *attributes;
    struct attribute_value predefined[WEFT_WIN_MODEL - WEFT_WIN_BASE + 1];
    struct info *hints;
    char *name;
};
HOLDS_ERRHANDLER(struct window);

/* Requests keep the record, though nothing in it but the error handler. */
void window_release(struct window *window);

/* At rank 0 of a mapped window: the member has unmapped it. */
void window_note_leaving(struct member *member);

/* Of MPI_Win_start or of a lock. */
int require_no_access_epoch(const struct window *window);

/* Polls once, and yields the CPU if others need it. */
void window_poll(void);

COLD int window_refuse_rank(const struct window *window, int rank);

/* For a rank that is not negative. */
static inline int window_member(const struct window *window, int rank, struct member **member)
{
    if (UNLIKELY(rank >= window->size))
        return error_nonzero(window_refuse_rank(window, rank));
    *member = &window->members[rank];
    return 0;
}

static inline int member_process(const struct window *window, const struct member *member)
{
    return group_process(window->comm->group, member->rank);
}

static inline int member_peer(const struct window *window, const struct member *member,
                              struct weft_peer **peer)
{
    if (UNLIKELY(window->failure))
        TRY(window->comm->refusal);
    return peer_get(member_process(window, member), peer);
}

/* A window is *broken* once a member has died in a job that goes on. No member then serves or waits
 * for another, and frames for it are dropped. Gives the error, or 0. */
static inline int window_breakage(const struct window *window)
{
    return window->comm->refusal;
}

/* 0 unless the member has failed, or the window is broken. */
static inline int member_failure(const struct window *window, const struct member *member)
{
    if (LIKELY(!window->failure))
        return 0;
    const struct weft_peer *peer = processes.peers[member_process(window, member)];
    return peer && peer->error ? peer->error : window_breakage(window);
}

/* hints.c */
int hints_create(struct window *window, const struct info *given);

/* properties.c */
void window_predefine_attributes(struct window *window);

/* regions.c. Whether `count` elements at `offset` from a member's base lie within `size` bytes. */
bool span_fits(int64_t size, int64_t offset, const struct datatype *type, int64_t count);

/* Whether the first `size` packed bytes of a buffer at `offset` lie in our part of the window. */
bool window_exposes(const struct window *window, int64_t offset, const struct datatype *type,
                    int64_t size);
