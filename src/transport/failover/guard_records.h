/* A guard's records, and what its files ask of each other. */
#pragma once

#include "base/clock.h"
#include "base/parameter.h"
#include "transport/failover/delivery.h"
#include "transport/failover/guard.h"
#include "transport/failover/stall.h"

enum { GUARD_FRAME_LIMIT = 256 * KIB };

/* Follows the data of a frame of GUARD_NUMBERED_KIND, as its header may be full. */
struct guard_trailer {
    uint64_t number : 51, kind : 12, wants_ack : 1;
};

enum guard_control_type {
    GUARD_ACK,
    GUARD_PROBE,
    GUARD_ANSWER, /* to a probe, on the same link, so it shows that both ways work */
};

/* The header of a frame of GUARD_CONTROL_KIND. */
struct guard_control {
    uint64_t acknowledged; /* the first of the receiver's frames that has not arrived */
    uint16_t type, link;
    uint32_t failed_links; /* a bit for each that the sender has given up */
};

enum guard_link_state {
    LINK_UP,
    LINK_SILENT, /* unused, but probed for a while, and up again if it answers */
    LINK_FAILED, /* for good */
};

/* Times are nanoseconds. */
struct guard_link {
    struct weft_endpoint *endpoint; /* NULL for a backup link that is not open */
    enum guard_link_state state;
    bool keeps_frames;
    bool has_unkept_frames; /* so nothing can make up for its failure */
    bool is_used;           /* or has refused something, since its latest probe */
    bool awaits_answer;
    unsigned unsent; /* a bit for each enum guard_control_type that has found no room */
    struct stall_watch answer_wait; /* since the first probe without an answer */
    int64_t probed_at;              /* in that wait */
    struct stall_watch ack_wait;    /* while it has the first frame that is not acknowledged */
};

struct guard_rail {
    struct weft_endpoint endpoint;
    struct guard *guard;
    struct guard_link *own, *link; /* the second carries its frames */
};

/* One peer's. */
struct guard {
    struct guard_instance *instance;
    struct delivery delivery;
    struct list kept;     /* send buffers that have left; all older than the retransmit queue */
    size_t kept_bytes;    /* the capacity of both lists */
    size_t resend_offset; /* in the first of the retransmit queue */
    size_t unrequested;   /* bytes since the latest frame that wants an ack */
    uint64_t needed;      /* one past the latest frame that is not WEFT_EXPENDABLE */
    uint64_t ack_due;     /* the peer wants an ack once the window is here; or 0 */
    struct guard_reservation {
        struct weft_frame frame;
        size_t header_size, size;
        const void *source; /* of all its data, if that is known */
    } reserved;

    /* In the instance's lists; `next` is NULL otherwise. */
    struct list watched_link, answering_link;
    uint64_t sent_at_review, acked_at_review; /* the delivery's two numbers at the latest one */
    bool was_heard;                           /* since then */
    bool has_closed;                          /* the peer has, on purpose */
    struct guard_link *unreported; /* a link of whose loss the user is yet to be warned */
    char *loss_reason;             /* the transport's, for the latest link that failed; or NULL */

    struct guard_backup backup;
    struct weft_endpoint *backup_rails[WEFT_RAIL_LIMIT]; /* only the first is used */
    int backup_rail_count;
    struct guard_link links[WEFT_RAIL_LIMIT + 1]; /* the backup link follows those of the rails */
    int rail_count, rails_in_use;
    struct guard_rail rails[];
};

/* What an instance has learnt of one transport's NICs, as bits by `rail`. */
struct guard_nics {
    uint32_t down;    /* at the latest news, from any peer */
    uint32_t suspect; /* has ever been down */
};

struct guard_instance {
    struct weft_instance base;
    struct list watched;        /* guards that need the next review */
    struct list retransmitting; /* of struct delivery */
    struct list answering;      /* guards with an ack or answer that has found no room */
    struct send_buffer_pool send_buffers;
    size_t kept_bytes;
    int64_t reviewed_at;
    int timer;                               /* a timerfd that ends a sleep in time for a review */
    struct guard_nics nics[TRANSPORT_LIMIT]; /* by index in the set */
};

extern const struct weft_host *guard_host;

static inline struct guard_rail *guard_rail_of(struct weft_endpoint *endpoint)
{
    return CONTAINER_OF(endpoint, struct guard_rail, endpoint);
}

static inline struct guard_link *guard_backup_link(struct guard *guard)
{
    return &guard->links[guard->rail_count];
}

static inline int64_t guard_stall_time(void)
{
    return parameters.fabric_stall_time * MILLISECOND;
}

static inline void guard_list_add(struct list *head, struct list *link)
{
    if (!link->next)
        list_append(head, link);
}

static inline void guard_list_remove(struct list *link)
{
    if (link->next)
        list_remove(link);
    link->next = NULL;
}

static inline void guard_watch(struct guard *guard)
{
    if (list_is_empty(&guard->instance->watched))
        guard->instance->reviewed_at = clock_now();
    guard_list_add(&guard->instance->watched, &guard->watched_link);
}

/* Has the next review probe the link, unless nothing can get lost on it. */
static inline void guard_note_use(struct guard *guard, struct guard_link *link)
{
    if (UNLIKELY(!link->is_used && link->keeps_frames)) {
        link->is_used = true;
        guard_watch(guard);
    }
}

/* guard_instance.c */
struct guard_instance *guard_instance_in(const struct transport_set *set);
/* Has the set's every poll include this member. */
void guard_poll_often(const struct weft_instance *member);
struct guard_nics *guard_nics_of(const struct guard *guard);
/* For the whole transport set. */
bool guard_drain_set(struct weft_instance *instance);

/* guard_rails.c. NULL unless the rail is a guard's. */
struct guard *guard_of(struct weft_endpoint *rail);

/* guard_frames.c */
enum weft_result guard_reserve(struct weft_endpoint *endpoint, size_t header_size, size_t size,
                               struct weft_frame *frame);
void guard_fill(struct weft_endpoint *endpoint, void *to, const void *from, size_t size);
enum weft_result guard_commit(struct weft_endpoint *endpoint, uint16_t kind, unsigned hints);
/* Now, or else with the link's next frame. An ack or an answer is also tried in every poll. */
void guard_send_control(struct guard *guard, struct guard_link *link, enum guard_control_type type);
void guard_retry_answers(struct guard *guard);
/* Queues all frames that are not acknowledged; and sends what it can, saying whether it did. */
void guard_begin_resending(struct guard *guard);
bool guard_resend(struct guard *guard);
void guard_drop_frames(struct guard *guard);
/* The link that took the first frame that is not acknowledged, or NULL. */
struct guard_link *guard_link_of_oldest(struct guard *guard);

/* guard_links.c */
void guard_links_start(struct guard *guard);
void guard_links_hear(struct guard *guard, const struct guard_control *control);
void guard_links_probe(struct guard *guard, struct guard_link *link);
/* `step` has passed since the last one. Says whether it needs another. */
bool guard_links_review(struct guard *guard, int64_t step);
void guard_links_abandon_silent(struct guard *guard);
uint32_t guard_failed_links(const struct guard *guard);
