/* The TCP transport's records, and what its files ask of each other.
 *
 * A peer has a fixed number of rails, which are Weft's endpoints, and gains links, which are proved
 * connections, as handshakes succeed. No two links of a peer share an interface at either end. A
 * rail without a worthwhile link of its own borrows the best one. */
#pragma once

#include "base/clock.h"
#include "base/parameter.h"
#include "transport/tcp/card.h"
#include "transport/tcp/events.h"
#include "transport/tcp/frame.h"
#include "transport/tcp/greeting.h"

enum {
    TCP_BUFFER_SIZE = 2 * TCP_FRAME_LIMIT + KIB,
    TCP_STRANGER_LIMIT = 128, /* accepted connections that have yet to prove themselves */
};

/* The interfaces at the two ends of a connection; either may be TCP_NO_INTERFACE. */
struct tcp_ends {
    int local, remote;
};

struct tcp_output {
    size_t start, end;  /* of the unwritten bytes in `buffer` */
    struct iovec piece; /* the unwritten data of a `send`, which belongs at `piece_at` */
    size_t piece_at;
    struct weft_completion *completion; /* of the piece; NULL if there is none */
    bool blocked;                       /* the socket was full */
    int error;                          /* once it is set, all output is dropped */
    struct list held_link;              /* next is NULL unless frames wait for the next poll */
    uint64_t written_in_poll;           /* the count of polls, and the time, */
    int64_t written_at;                 /* when a frame with WEFT_MORE last left at once */
    struct tcp_prefix reserved;
    _Alignas(8) char header[WEFT_HEADER_LIMIT];
    char *buffer;
};

struct tcp_input {
    size_t size;              /* of the unhandled bytes at the start of `buffer` */
    struct tcp_prefix prefix; /* of the latest frame */
    _Alignas(8) char header[WEFT_HEADER_LIMIT];
    struct iovec missing; /* where the rest of a piece belongs */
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
    struct tcp_watch watch;
    struct tcp_peer *peer;
    struct list link; /* among all links */
    struct tcp_ends ends;
    int nominal_speed; /* as the interface reports it */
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
    struct tcp_watch watch;
    struct tcp_timer timer;
    struct tcp_peer *peer;
    struct tcp_route route;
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

struct tcp_peer {
    struct weft_peer *owner;
    struct weft_name name;
    struct tcp_card card;
    struct tcp_link *links[WEFT_RAIL_LIMIT]; /* best first */
    int link_count;
    struct tcp_call *calls; /* NULL until we need a link and have none */
    int call_count;
    bool leaving; /* it has said goodbye */
    bool lost;    /* it gains no more links, and is sent no more frames */
    bool wanted;  /* a frame for it found no link */
    bool reported;
    char loss[64];            /* what became of the first link that broke */
    struct tcp_timer verdict; /* set while a failure waits to be reported */
    int rail_count, rails_in_use;
    struct tcp_rail rails[];
};

extern const struct weft_transport tcp_transport;

extern struct tcp_state {
    const struct weft_host *host;
    struct tcp_card card;
    struct tcp_interface_names names;
    struct list links, held;
    int link_count;
    int blocked_count; /* of links */
    int calls_ringing; /* that are past waiting and not over */
    int strangers;
    uint64_t polls;
} tcp;

static inline int64_t tcp_timeout(void)
{
    return parameters.tcp_timeout * SECOND;
}

static inline struct tcp_rail *tcp_rail_of(struct weft_endpoint *endpoint)
{
    return CONTAINER_OF(endpoint, struct tcp_rail, endpoint);
}

/* listener.c: the callee's side of the handshake. Opening fills in the card's port. */
bool tcp_listener_open(char reason[WEFT_REASON_SIZE]);
void tcp_listener_close(void);

/* call.c: the caller's side. */
void tcp_calls_start(struct tcp_peer *peer);
void tcp_calls_stop(struct tcp_peer *peer);
bool tcp_calls_are_over(const struct tcp_peer *peer);
void tcp_calls_describe(const struct tcp_peer *peer, char *text, size_t room);

/* peer.c */
int tcp_reach(struct weft_peer *owner, const struct weft_name *name, const void *address,
              size_t size, struct weft_endpoint *endpoints[WEFT_RAIL_LIMIT]);
void tcp_disconnect(struct weft_endpoint *endpoint);
struct tcp_peer *tcp_peer_named(const struct weft_name *name);
struct tcp_ends tcp_peer_ends(const struct tcp_peer *peer, int descriptor);
bool tcp_peer_has_room(const struct tcp_peer *peer, struct tcp_ends ends);
void tcp_peer_add_link(struct tcp_link *link);
COLD void tcp_peer_want(struct tcp_peer *peer);
/* Closes the link and fails its piece. Only from a poll. */
COLD void tcp_peer_lose_link(struct tcp_link *link, const char *why);
/* Reports the peer as failed in a while, unless it has been reached by then. */
void tcp_peer_doubt(struct tcp_peer *peer);

/* link.c. A new link takes over the socket; if memory has run out it is NULL, and does not. */
struct tcp_link *tcp_link_create(struct tcp_peer *peer, struct tcp_watch *watch,
                                 struct tcp_ends ends);
void tcp_link_destroy(struct tcp_link *link);
bool tcp_link_poll(struct tcp_link *link);
bool tcp_links_have_arrived(void);
void tcp_probe_when_idle(int descriptor);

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
void tcp_output_drop(struct tcp_link *link);

/* input.c. Says whether anything happened, which may be the end of the link. */
bool tcp_input_read(struct tcp_link *link);

/* balance.c */
void tcp_balance(struct tcp_peer *peer);
void tcp_meter_start(struct tcp_link *link);
void tcp_meter_stop(struct tcp_link *link);
