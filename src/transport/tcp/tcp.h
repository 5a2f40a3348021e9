/* The TCP transport's records, and what its files ask of each other.
 *
 * A peer has a fixed number of rails, which are Weft's endpoints, and gains links, which are proved
 * connections, as handshakes succeed. No two links of a peer share an interface at either end. A
 * rail without a worthwhile link of its own borrows the best one.
 *
 * Links may break at any time. Three rules make each frame arrive exactly once:
 *   - a frame is kept until the peer's kernel has acknowledged it, and moves to another link if its
 *     own breaks first;
 *   - what a kernel has acknowledged gets read: while its peer is not lost, a link is shut down and
 *     read to its end before it is closed;
 *   - frames are numbered, and one that comes again is dropped.
 * Where our kernel does not tell what is acknowledged, the peer's receipts stand in for that. */
#pragma once

#include "base/clock.h"
#include "base/event_loop.h"
#include "base/list.h"
#include "base/parameter.h"
#include "transport/tcp/arrivals.h"
#include "transport/tcp/card.h"
#include "transport/tcp/chunk.h"
#include "transport/tcp/frame.h"
#include "transport/tcp/greeting.h"
#include "transport/tcp/socket.h"

enum {
    TCP_BUFFER_SIZE = 2 * TCP_FRAME_LIMIT + KIB,
    TCP_LINK_LIMIT = 2 * WEFT_RAIL_LIMIT, /* a link may come before its forerunner's end is seen */
    TCP_STRANGER_LIMIT = 128, /* accepted connections that have yet to prove themselves */
};

/* The interfaces at the two ends of a connection; either may be TCP_NO_INTERFACE. */
struct tcp_ends {
    int local, remote;
};

/* Places in the link's stream of bytes: released <= written <= queued. */
struct tcp_output {
    struct list chunks; /* all from `released` to `queued` */
    uint64_t released, written, queued;
    struct tcp_chunk *piece; /* whose piece found the socket full and is not written yet, or NULL */
    uint64_t piece_end;
    bool blocked;             /* the socket was full, or is broken */
    int error;                /* once it is set, nothing more is written */
    struct list held_link;    /* next is NULL unless frames wait for the next poll */
    uint64_t written_in_poll; /* the count of polls, and the time, */
    int64_t written_at;       /* when a frame with WEFT_MORE last left at once */
    struct tcp_prefix reserved;
    _Alignas(8) char header[WEFT_HEADER_LIMIT];
};

struct tcp_input {
    size_t size;              /* of the unhandled bytes at the start of `buffer` */
    struct tcp_prefix prefix; /* of the latest frame */
    _Alignas(8) char header[WEFT_HEADER_LIMIT];
    struct iovec missing; /* where the rest of a piece belongs */
    bool repeated;        /* the piece has arrived before, so the rest is skipped */
    char *unplaced;       /* the piece's memory, if Weft had no place for it */
    char *buffer;
};

/* How fast a link is. Between two moments at which its socket is full, as much leaves as is
 * written. */
struct tcp_meter {
    double bytes, nanoseconds; /* sums in which the past fades */
    int64_t full_at;           /* when the latest piece that had to wait began to */
    int64_t free_at;           /* when it had been written */
    size_t written;            /* since `full_at` */
    uint64_t samples;
    size_t piece_size;
    int queue_size; /* the unsent bytes that the kernel may hold */
};

struct tcp_link {
    struct event_watch watch;
    struct tcp_peer *peer;
    struct list link; /* among all links */
    struct tcp_ends ends;
    struct tcp_route route; /* by which to reopen it */
    int nominal_speed;      /* as the interface reports it */
    int64_t opened_at;
    bool guarded; /* it is watched for stalls, and its pieces are kept until acknowledged */
    bool suspected;
    int64_t unanswered_since; /* or 0, if its kernel waits for no acknowledgement */
    struct tcp_output out;
    struct tcp_input in;
    struct tcp_meter meter;
};

struct tcp_rail {
    struct weft_endpoint endpoint;
    struct tcp_peer *peer;
    struct tcp_link *link; /* NULL while the peer has none, and once it is lost */
    char description[IF_NAMESIZE + TCP_ADDRESS_TEXT_SIZE + 4];
};

enum tcp_call_state {
    TCP_CALL_WAITING, /* for its turn */
    TCP_CALL_CONNECTING,
    TCP_CALL_GREETED,
    TCP_CALL_RESPONDED,
    TCP_CALL_OVER
};

/* The attempts to connect by one route. */
struct tcp_call {
    struct event_watch watch;
    struct event_timer timer;
    struct tcp_peer *peer;
    struct list link; /* among the peer's */
    struct tcp_route route;
    const struct tcp_address *neighbour; /* the route's local address, as planned */
    bool reopening; /* the route has had a link, so it is tried until it has one again */
    enum tcp_call_state state;
    struct tcp_handshake handshake;
    struct tcp_ends ends;
    int64_t began;       /* this attempt */
    bool late;           /* we kept the callee waiting in it */
    int64_t paused;      /* in all, between attempts */
    int excuses;         /* times that a hang-up has renewed our patience */
    bool postponed;      /* once, in favour of another call to the same interface */
    const char *outcome; /* for people; NULL if `error` tells it */
    int error;
};

/* What is left to do about a peer's broken links. */
struct tcp_outage {
    struct list stranded;     /* chunks that wait for a link */
    struct list link;         /* among all outages, while there are such chunks */
    struct event_timer timer; /* ticks while the peer has no link */
    int64_t ticked_at, duration;
    struct tcp_route route; /* of the latest link that broke */
    bool untold;            /* the user has yet to hear of that */
};

/* The check, after a break, that what was acknowledged has arrived. */
struct tcp_tally {
    bool owed;                /* to the peer */
    uint64_t promised;        /* the number in the peer's */
    uint64_t missing;         /* the first frame that had not arrived at the latest tick */
    int ticks;                /* for which that has been so */
    struct event_timer timer; /* set while promised frames are missing */
};

struct tcp_peer {
    struct weft_peer *owner;
    struct weft_name name;
    struct tcp_interfaces card;
    struct tcp_link *links[TCP_LINK_LIMIT]; /* best first */
    int link_count;
    struct list calls;
    uint64_t next_number; /* for a frame to it */
    struct tcp_arrivals arrivals;
    struct tcp_outage outage;
    struct tcp_tally tally;
    uint64_t taken; /* the highest number in its receipts and its goodbye */
    bool queried;   /* a receipt is on its way */
    bool joined;    /* it has had a link */
    bool leaving;   /* it has said goodbye */
    bool lost;      /* it gains no more links, and is sent no more frames */
    bool wanted;    /* a frame for it found no link */
    bool reported;
    char loss[96];              /* what became of the latest link that broke */
    struct event_timer verdict; /* set while a failure waits to be reported */
    int rail_count, rails_in_use;
    struct tcp_rail rails[];
};

extern const struct weft_transport tcp_transport;

extern struct tcp_state {
    const struct weft_host *host;
    struct tcp_interfaces card;
    struct tcp_interface_names names;
    struct list links, held, outages;
    int link_count;
    int holds;         /* blocked links, and peers with stranded chunks */
    int calls_ringing; /* that are past waiting and not over */
    int strangers;
    uint64_t polls;
    struct event_loop loop; /* its descriptor is the one that Weft sleeps on */
} tcp;

static inline int64_t tcp_timeout(void)
{
    return parameters.tcp_timeout * SECOND;
}

static inline int64_t tcp_stall_time(void)
{
    return parameters.tcp_stall_time * MILLISECOND;
}

static inline void tcp_hold(bool held)
{
    tcp.holds += held ? 1 : -1;
    if (tcp.holds == (held ? 1 : 0))
        tcp.host->hold(held);
}

static inline struct tcp_rail *tcp_rail_of(struct weft_endpoint *endpoint)
{
    return CONTAINER_OF(endpoint, struct tcp_rail, endpoint);
}

static inline struct tcp_call *tcp_call_at(const struct list *link)
{
    return CONTAINER_OF(link, struct tcp_call, link);
}

static inline bool tcp_call_is_ringing(const struct tcp_call *call)
{
    return call->state != TCP_CALL_WAITING && call->state != TCP_CALL_OVER;
}

/* listener.c: the callee's side of the handshake. Opening fills in the card's port. */
bool tcp_listener_open(char reason[WEFT_REASON_SIZE]);
void tcp_listener_close(void);

/* call.c: the caller's side. A new call is last among its peer's, or NULL if memory has run out. */
struct tcp_call *tcp_call_create(struct tcp_peer *peer, const struct tcp_route *route);
void tcp_call_dial(struct tcp_call *call);
void tcp_call_wait(struct tcp_call *call, int64_t pause); /* and then dial */
void tcp_call_destroy(struct tcp_call *call);             /* once it is out of that list */

/* calls.c */
void tcp_calls_start(struct tcp_peer *peer);
/* Calls by the route of a link that broke. False if memory has run out. */
bool tcp_calls_reopen(struct tcp_peer *peer, const struct tcp_route *route, struct tcp_ends ends);
void tcp_calls_stop(struct tcp_peer *peer);
bool tcp_calls_are_over(const struct tcp_peer *peer);
/* Whether the peer's kernel has taken a call, which now waits for the process. */
bool tcp_calls_are_accepted(const struct tcp_peer *peer);
void tcp_calls_describe(const struct tcp_peer *peer, char *text, size_t room);

/* peer.c */
int tcp_reach(struct weft_peer *owner, const struct weft_name *name, const void *address,
              size_t size, struct weft_endpoint *endpoints[WEFT_RAIL_LIMIT]);
void tcp_disconnect(struct weft_endpoint *endpoint);
struct tcp_peer *tcp_peer_named(const struct weft_name *name);
struct tcp_ends tcp_peer_ends(const struct tcp_peer *peer, int descriptor);
bool tcp_peer_has_lower_name(const struct tcp_peer *peer);
/* Whether the peer's links leave these ends free; and whether its calls do as well. */
bool tcp_peer_lacks(const struct tcp_peer *peer, struct tcp_ends ends);
bool tcp_peer_has_room(const struct tcp_peer *peer, struct tcp_ends ends);
void tcp_peer_add_link(struct tcp_link *link);
COLD void tcp_peer_want(struct tcp_peer *peer);
/* Closes a link whose input has ended with this errno, or 0. Only from a poll. */
COLD void tcp_peer_lose_link(struct tcp_link *link, int error);
/* Makes the peer lost, if it is not yet. */
COLD void tcp_peer_give_up(struct tcp_peer *peer, const char *why);
/* Reports the peer as failed in a while, unless it has been reached by then. */
void tcp_peer_doubt(struct tcp_peer *peer);

/* For a buffer of the program's that the kernel could not copy from or to. */
COLD _Noreturn void tcp_peer_blame_buffer(const struct tcp_peer *peer, struct iovec part,
                                          bool sending);

/* link.c. A new link takes over the socket; if memory has run out it is NULL, and does not. */
struct tcp_link *tcp_link_create(struct tcp_peer *peer, struct event_watch *watch,
                                 struct tcp_ends ends);
void tcp_link_destroy(struct tcp_link *link);
bool tcp_link_poll(struct tcp_link *link);
bool tcp_links_have_arrived(void);

/* health.c: finding links that are dead. */
void tcp_health_watch(void); /* until no link has chunks */
void tcp_health_stop(void);
void tcp_health_try_links(struct tcp_peer *peer, enum tcp_frame_type type);

/* outage.c: carrying on without them. `chunks` are what a link left unacknowledged. */
void tcp_outage_init(struct tcp_peer *peer);
void tcp_outage_begin(struct tcp_link *link, struct list *chunks, bool silent);
void tcp_outage_note_link(struct tcp_link *link);
void tcp_outage_tell(struct tcp_peer *peer);
void tcp_outage_end(struct tcp_peer *peer, struct list *stranded);
bool tcp_outage_is_too_long(const struct tcp_peer *peer);

/* tally.c */
void tcp_tally_send_if_due(struct tcp_peer *peer);
void tcp_tally_take(struct tcp_peer *peer, uint64_t number);

/* output.c */
enum weft_result tcp_reserve(struct weft_endpoint *endpoint, size_t header_size, size_t size,
                             struct weft_frame *frame);
enum weft_result tcp_commit(struct weft_endpoint *endpoint, uint8_t kind, unsigned hints);
enum weft_result tcp_send(struct weft_endpoint *endpoint, uint8_t kind, const void *header,
                          size_t header_size, const struct iovec *data,
                          struct weft_completion *completion);
bool tcp_output_resume(struct tcp_link *link);
void tcp_output_release_held(void);
void tcp_output_say_goodbye(struct tcp_link *link);
/* Sends an empty frame by the end of this poll, or the next. */
void tcp_output_signal(struct tcp_link *link, enum tcp_frame_type type);
/* Frees the chunks that the peer's kernel has acknowledged. Pieces complete only `in_poll`. */
void tcp_output_trim(struct tcp_link *link, bool in_poll);
/* Stops the link both ways. It ends once its input has been read. */
COLD void tcp_output_break(struct tcp_link *link, int error);
/* These move all chunks from a link that is about to end, and to one that is to send them again. */
void tcp_output_surrender(struct tcp_link *link, struct list *chunks);
void tcp_output_adopt(struct tcp_link *link, struct list *chunks);

/* input.c. Says whether anything happened, which may be the end of the link. */
bool tcp_input_read(struct tcp_link *link);
/* Handles the frames in the link's buffer, and keeps the start of an incomplete one. Returns why
 * the peer must be given up, or NULL. */
const char *tcp_input_handle(struct tcp_link *link);

/* balance.c */
void tcp_balance(struct tcp_peer *peer);
void tcp_meter_start(struct tcp_link *link);
void tcp_meter_stop(struct tcp_link *link);
