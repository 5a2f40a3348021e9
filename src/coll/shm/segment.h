/* The shared segment of a communicator whose members are all on one host. A collective in it
 * takes one or more rounds, each with a sequence number. In a round, every member posts one
 * flag, perhaps with data, and reads the flags that it needs.
 *
 * Each member has a ring of flags and a ring of data slots. It posts a round only when it has
 * finished reading all earlier ones. So a slot is free again once all others have posted a later
 * round.
 *
 * A large segment has two more areas, for long data. There is a broadcast buffer for each flag
 * slot, which the root fills. And each pair of members has two pair buffers, one held by each,
 * which they swap after a round that both have waited for. A member thus writes to the cache
 * lines that it has just read, which saves taking them from another CPU's cache. */
#pragma once

#include "base/autotuner.h"
#include "objects/comm.h"
#include "p2p/peer/peer.h"
#include "progress/progress.h"

#include <assert.h>
#include <string.h>

enum {
    SEGMENT_RANK_LIMIT = 128,
    FLAG_SLOTS = 16,
    DATA_SLOTS = 4,
    FLAG_DATA_SIZE = 48,  /* bytes that fit in the flag's own cache line */
    SMALL_CAPACITY = KIB, /* bytes in a data slot of a small segment */
    LARGE_CAPACITY = 8 * KIB,
};

/* The arguments of a collective that must be equal on all members. */
struct call_signature {
    uint16_t kind : 4, op : 5, root : 7;
};

/* A member that needs no data reads no flag, so in some rounds a mismatch goes unseen. In the
 * next round that matches, each member is compared with some other, so a flag also holds the
 * previous signature. */
struct call_signature_pair {
    _Alignas(uint32_t) struct call_signature current;
    struct call_signature previous;
};

struct coll_flag {
    /* Two lines apart, as CPUs fetch lines in pairs. */
    _Alignas(2 * CACHE_LINE) _Atomic uint32_t sequence;
    struct call_signature_pair signatures;
    int64_t size; /* of the whole collective's data, or of one block; see flag_encode_size */
    char data[FLAG_DATA_SIZE];
};

enum { FLAG_FORMAT_SHIFT = 56 };

/* A reduction's flag holds its number format above the size, so that one test compares both. */
static inline int64_t flag_encode_size(int64_t bytes, uint32_t format)
{
    return bytes | (int64_t)format << FLAG_FORMAT_SHIFT;
}

struct coll_segment {
    struct list link; /* among the released; first, so that leak checkers see them as held */
    int rank, size;
    uint32_t sequence;                     /* the latest that this member has posted */
    uint32_t all_posted;                   /* a round that all are known to have posted */
    struct call_signature_pair signatures; /* of this member's latest flag */
    int deferred_error; /* a mismatch in the previous round, returned when this call ends */
    struct coll_flag *flags;
    char *data;
    int64_t capacity; /* bytes in one data slot */
    char *bcast_buffers, *pair_buffers;
    int64_t bcast_buffer_size, pair_buffer_size; /* 0 on a small segment */
    bool pair_buffers_swapped;
    /* The CPU on which each member last waited. NULL unless the host is oversubscribed and all
     * its ranks are members. */
    _Atomic int *cpus;
    struct autotuner stores; /* the kind of stores into the broadcast buffers */
    struct list queue;       /* nonblocking collectives, which take their rounds in order */
    struct task task;
    const int *comm_error;      /* not 0 once the communicator is revoked or has failed */
    uint32_t mismatch_sequence; /* the latest whose mismatch has been reported */
    bool is_in_digests;

    /* Private to segment_setup.c. */
    const struct weft_transport *transport;
    struct coll_segment_header *header;
    size_t mapped;
    uint64_t token;

    struct weft_peer *peers[]; /* by rank; NULL for this member */
};

/* Collective. Gives all members a segment, or all NULL if one of them cannot have it. */
int coll_segment_create(struct comm *comm, bool large, struct coll_segment **segment);

bool coll_segment_is_drained(void *segment);
void describe_segment_drain(void *segment, struct wait_reason *reason);

/* Waits for the nonblocking collectives. */
static inline void coll_segment_drain(struct coll_segment *segment)
{
    if (UNLIKELY(!list_is_empty(&segment->queue)))
        progress_wait(coll_segment_is_drained, describe_segment_drain, segment);
}

/* After its last use: lets coll/mismatch/digest.h compare the last round with the neighbours'. */
void coll_segment_add_to_digests(struct coll_segment *segment);

/* Ends this member's use; others may go on reading. The queue must be empty. */
void coll_segment_leave(struct coll_segment *segment);

static inline bool sequence_reached(uint32_t sequence, uint32_t goal)
{
    return (int32_t)(sequence - goal) >= 0;
}

static inline struct coll_flag *coll_segment_flag(const struct coll_segment *segment, int member,
                                                  uint32_t sequence)
{
    return &segment->flags[member * FLAG_SLOTS + sequence % FLAG_SLOTS];
}

/* The address of a member's `size` bytes in a round: in its flag if they fit, or in a data slot. */
static inline char *coll_segment_data(const struct coll_segment *segment, int member,
                                      uint32_t sequence, int64_t size)
{
    assert(size <= segment->capacity);
    if (size <= FLAG_DATA_SIZE)
        return coll_segment_flag(segment, member, sequence)->data;
    return segment->data + (member * DATA_SLOTS + sequence % DATA_SLOTS) * segment->capacity;
}

static inline char *coll_segment_bcast_buffer(const struct coll_segment *segment, uint32_t sequence)
{
    return segment->bcast_buffers + sequence % FLAG_SLOTS * segment->bcast_buffer_size;
}

/* The pair buffer that this member holds, of the two that it shares with another. */
static inline char *coll_segment_pair_buffer(const struct coll_segment *segment, int other)
{
    assert(other != segment->rank && segment->pair_buffer_size > 0);
    int row = segment->pair_buffers_swapped ? other : segment->rank,
        column = segment->rank + other - row;
    return segment->pair_buffers +
           (row * (segment->size - 1) + column - (column > row)) * segment->pair_buffer_size;
}

static inline void coll_segment_swap_pair_buffers(struct coll_segment *segment)
{
    segment->pair_buffers_swapped = !segment->pair_buffers_swapped;
}

static inline bool coll_segment_has_posted(const struct coll_segment *segment, int member,
                                           uint32_t sequence)
{
    /* Acquire: the member's data is written, and its reading of earlier rounds is over. */
    return sequence_reached(
        atomic_load_explicit(&coll_segment_flag(segment, member, sequence)->sequence,
                             memory_order_acquire),
        sequence);
}

/* The round that all must have posted before this member writes `size` bytes for its next. If it
 * has to read their flags, it asks for more than it needs, so that it need not read them again
 * at once. */
static inline uint32_t coll_segment_sequence_needed(const struct coll_segment *segment,
                                                    int64_t size)
{
    uint32_t slots = size <= FLAG_DATA_SIZE ? FLAG_SLOTS : DATA_SLOTS;
    bool is_free = sequence_reached(segment->all_posted, segment->sequence + 2 - slots);
    return is_free ? segment->all_posted : segment->sequence + 1 - slots / 2;
}

static inline void coll_segment_post(struct coll_segment *segment, struct call_signature signature,
                                     int64_t size)
{
    struct coll_flag *flag = coll_segment_flag(segment, segment->rank, ++segment->sequence);
    flag->signatures = segment->signatures =
        (struct call_signature_pair){signature, segment->signatures.current};
    flag->size = size;
    atomic_store_explicit(&flag->sequence, segment->sequence, memory_order_release);
    for (int member = 0; member < segment->size; member++)
        if (member != segment->rank)
            peer_wake(segment->peers[member]);
}

static inline void coll_segment_set_all_posted(struct coll_segment *segment, uint32_t sequence)
{
    assert(sequence_reached(segment->sequence, sequence));
    segment->all_posted = sequence;
    /* Taking the next flag's cache line from its readers overlaps with the work before the post. */
    prefetch_to_write(coll_segment_flag(segment, segment->rank, segment->sequence + 1));
}

/* A wait for the members from `next` up to `end` to post a round. */
struct coll_segment_wait {
    struct coll_segment *segment;
    uint32_t sequence;
    int next, end;
    int error; /* of a member that has failed and will never post it */
};

static inline struct coll_segment_wait coll_segment_wait_for_all(struct coll_segment *segment,
                                                                 uint32_t sequence)
{
    return (struct coll_segment_wait){
        .segment = segment, .sequence = sequence, .end = segment->size};
}

/* A progress_condition. */
bool coll_segment_wait_is_over(void *wait);
void describe_segment_wait(void *wait, struct wait_reason *reason);

int coll_segment_await_all(struct coll_segment *segment, uint32_t sequence);

/* For the round that this member has just posted. */
int coll_segment_await_one(struct coll_segment *segment, int member);

/* Waits until the next round, with `size` bytes in its slot, may be written. */
static inline int coll_segment_reserve(struct coll_segment *segment, int64_t size)
{
    uint32_t needed = coll_segment_sequence_needed(segment, size);
    return LIKELY(needed == segment->all_posted) ? 0 : coll_segment_await_all(segment, needed);
}

/* The error for a flag of the latest round that differs from this member's own. If only the
 * previous round differs, that becomes the deferred error, and the result is 0. */
COLD int coll_segment_mismatch(struct coll_segment *segment, int member);

/* Takes the result of a blocking collective, and returns that or else the deferred error. */
static inline int coll_segment_end_call(struct coll_segment *segment, int error)
{
    if (LIKELY(!segment->deferred_error) || error)
        return error;
    error = segment->deferred_error;
    segment->deferred_error = 0;
    return error;
}

/* After the last collective: the error for a mismatch that no call has returned. */
int coll_segment_final_check(struct coll_segment *segment);

static inline bool signature_pairs_equal(struct call_signature_pair one,
                                         struct call_signature_pair other)
{
    return memcmp(&one, &other, sizeof one) == 0;
}

/* Compares the flags of the latest round, which all have posted, with this member's. */
static inline int coll_segment_check_all(struct coll_segment *segment, int64_t size)
{
    for (int member = 0; member < segment->size; member++) {
        const struct coll_flag *flag = coll_segment_flag(segment, member, segment->sequence);
        if (member != segment->rank &&
            UNLIKELY(!signature_pairs_equal(flag->signatures, segment->signatures) ||
                     flag->size != size))
            TRY(coll_segment_mismatch(segment, member));
    }
    return 0;
}
