/* The TCP transport's records, and what its files ask of each other.
 *
 * A peer has a fixed number of rails, which are Weft's endpoints, and gains links, which are
 * authenticated connections, as handshakes succeed. No two links of a peer share an interface at
 * either end. A rail without a worthwhile link of its own borrows the best one.
 *
 * Each instance has its own peers and links. A process has one port, on which instance 0 listens.
 * It hands a connection that it has authenticated to the instance that the initiator wants.
 *
 * Links may break at any time; see transport/failover/delivery.h. A frame counts as acknowledged
 * once the peer's kernel has it, so what a kernel has acknowledged must get read: while its peer is
 * not lost, a link is shut down and read to its end before it is closed. Where our kernel does not
 * tell what is acknowledged, the peer's TCP_ACKs stand in for that. */
#pragma once

#include "base/clock.h"
#include "base/event_loop.h"
#include "base/list.h"
#include "base/parameter.h"
#include "transport/failover/delivery.h"
#include "transport/failover/stall.h"
#include "transport/set.h"
#include "transport/tcp/coalescing.h"
#include "transport/tcp/frame.h"
#include "transport/tcp/handshake.h"
#include "transport/tcp/interfaces.h"
#include "transport/tcp/socket.h"

#include <assert.h>

enum {
    TCP_RECEIVE_BUFFER_SIZE = TCP_FRAME_LIMIT + TCP_SHORT_FRAME_LIMIT + 2 * KIB,
    TCP_LINK_LIMIT = 2 * WEFT_RAIL_LIMIT, /* a new link may come before the old one has ended */
    TCP_UNAUTHENTICATED_LIMIT = 128,      /* accepted connections that are still in the handshake */
};

/* The interfaces at the two ends of a connection; either may be TCP_NO_INTERFACE. */
struct tcp_ends {
    int local, remote;
};

/* Places in the link's stream of bytes: released <= written <= queued. */
struct tcp_output {
    struct list buffers; /* all from `released` to `queued` */
    uint64_t released, written, queued;
    struct send_buffer *piece; /* whose piece waits for room in the socket, or NULL */
    uint64_t piece_end;
    bool blocked;              /* the socket was full, or is broken */
    int error;                 /* once it is set, nothing more is written */
    struct list deferred_link; /* next is NULL unless frames wait for the next poll */
    bool is_urgent;            /* and some of them must leave within this poll */
    bool is_held; /* or Weft has not been told of them, and they count among the holds */
    struct tcp_coalescing coalescing;
    const void *source; /* the reserved frame's data, if that is still to be copied */
    struct tcp_prefix reserved;
    _Alignas(8) char header[WEFT_HEADER_LIMIT];
};

struct tcp_input {
    size_t size;              /* of the unhandled bytes at the start of `buffer` */
    struct tcp_prefix prefix; /* of the latest frame */
    _Alignas(8) char header[WEFT_HEADER_LIMIT];
    struct iovec missing; /* where the rest of the frame belongs, if it is read to its place */
    bool duplicate;       /* the frame has arrived before, so the rest is skipped */
    char *unplaced;       /* the piece's memory, if Weft had no place for it */
    char *buffer;         /* NULL while `size` is 0, but for during a read */
    bool reads_far;       /* its frames have lately been of middle size */
};

/* The measured rate of a link. Between two moments at which its socket is full, as much leaves
 * as is written. */
struct tcp_rate_meter {
    double bytes, nanoseconds; /* decaying sums */
    int64_t full_at;           /* when the latest piece that had to wait began to */
    int64_t free_at;           /* when it had been written */
    size_t written;            /* since `full_at` */
    uint64_t samples;
    size_t piece_size;
    int queue_size; /* the unsent bytes that the kernel may hold */
};

struct tcp_link {
    struct event_watch watch;
    struct tcp_instance *instance;
    struct tcp_peer *peer;
    struct list link; /* among the instance's */
    struct tcp_ends ends;
    struct tcp_route route; /* by which to reopen it */
    int nominal_speed;      /* as the interface reports it */
    int64_t opened_at;
    bool has_failover; /* it is watched for stalls, and its pieces are kept until acknowledged */
    struct stall_watch ack_wait; /* its kernel's */
    int64_t reviewed_at;         /* or 0, if its kernel then waited for no acknowledgement */
    struct tcp_output out;
    struct tcp_input in;
    struct tcp_rate_meter meter;
};

struct tcp_rail {
    struct weft_endpoint endpoint;
    struct tcp_peer *peer;
    struct tcp_link *link; /* NULL while the peer has none, and once it is lost */
    char description[IF_NAMESIZE + TCP_ADDRESS_TEXT_SIZE + 4];
};

enum tcp_connector_state {
    TCP_CONNECTOR_WAITING, /* for its timer */
    TCP_CONNECTOR_CONNECTING,
    TCP_CONNECTOR_SENT_HELLO,
    TCP_CONNECTOR_SENT_RESPONSE,
    TCP_CONNECTOR_DONE
};

/* The attempts to connect by one route. */
struct tcp_connector {
    struct event_watch watch;
    struct event_timer timer;
    struct tcp_peer *peer;
    struct list link; /* among the peer's */
    struct tcp_route route;
    const struct tcp_address *planned_local; /* the route's local address, as planned */
    bool reopening; /* the route has had a link, so it is tried until it has one again */
    enum tcp_connector_state state;
    struct tcp_handshake handshake;
    struct tcp_ends ends;
    int64_t began;       /* this attempt */
    bool late;           /* we kept the acceptor waiting in it */
    int64_t paused;      /* in all, between attempts */
    int timeout_resets;  /* times that a close by the acceptor has reset `paused` */
    bool postponed;      /* once, in favour of another connector to the same interface */
    const char *outcome; /* for people; NULL if `error` tells it */
    int error;
};

/* What is left to do about a peer's broken links. */
struct tcp_failover {
    struct event_timer timer; /* ticks while the peer has no link */
    int64_t ticked_at, duration;
    struct tcp_route route; /* of the latest link that broke */
    bool needs_warning;     /* the user has not been warned of that yet */
};

/* The check, after a break, that what was acknowledged has arrived. */
struct tcp_loss_check {
    bool must_send;           /* our TCP_SENT_COUNT */
    uint64_t peer_sent;       /* the number in the peer's TCP_SENT_COUNT */
    uint64_t missing;         /* the first frame that had not arrived at the latest tick */
    int ticks;                /* for which that has been so */
    struct event_timer timer; /* set while frames below `peer_sent` are missing */
};

struct tcp_peer {
    struct tcp_instance *instance;
    struct weft_peer *owner;
    struct weft_remote remote;
    struct tcp_interfaces interfaces;
    struct tcp_link *links[TCP_LINK_LIMIT]; /* best first */
    int link_count;
    struct list connectors;
    struct delivery delivery;
    /* The one copied frame that Weft has given a place, to which any copy of it must go. */
    struct tcp_placement {
        void *destination; /* NULL if there is none */
        uint64_t number;
        uint32_t size;
    } placement;
    struct tcp_failover failover;
    struct tcp_loss_check loss_check;
    bool ack_requested;    /* a TCP_ACK is on its way */
    bool was_connected;    /* it has had a link */
    bool has_disconnected; /* it has sent TCP_DISCONNECT */
    bool lost;             /* it gains no more links, and is sent no more frames */
    bool has_unsent_frame; /* a frame for it found no link */
    bool reported;
    char last_error[96];              /* what became of the latest link that broke */
    struct event_timer failure_timer; /* set while a failure waits to be reported */
    int rail_count, rails_in_use;
    struct tcp_rail rails[];
};

extern const struct weft_transport tcp_transport;

struct tcp_instance {
    struct weft_instance base;
    struct list links, deferred, retransmitting;
    int link_count;
    int holds;             /* blocked or held links, and peers with a retransmit queue */
    int active_connectors; /* that are connecting or in the handshake */
    int unauthenticated;   /* the count of `pending` */
    struct list pending;   /* accepted connections that are no links yet, oldest first */
    bool drain_is_waiting;
    uint64_t polls;
    void *peers; /* a tree of <search.h>, of their `remote` */
    struct send_buffer_pool send_buffers;
    struct spares receive_buffers;
    bool is_delivering; /* so replies may wait until all that was read is handled */
    struct event_timer health_check;
    int64_t all_probed_at;
    struct event_watch doorbell; /* an eventfd, for connections from instance 0 */
    struct event_loop loop;      /* its descriptor is the one that Weft sleeps on */
};

/* Not written once instance 0 is open. */
extern struct tcp_process {
    const struct weft_host *host;
    struct tcp_interfaces interfaces;
    struct tcp_interface_names names;
} tcp;

static inline struct tcp_instance *tcp_instance_of(struct weft_instance *base)
{
    return (struct tcp_instance *)base;
}

static inline struct counters *tcp_counters(const struct tcp_instance *instance)
{
    return transport_set_of(&instance->base)->counters;
}

static inline struct weft_remote tcp_own_name(const struct tcp_instance *instance)
{
    return (struct weft_remote){tcp.host->name, instance->base.number};
}

static inline int64_t tcp_timeout(void)
{
    return parameters.tcp_timeout * SECOND;
}

static inline int64_t tcp_stall_time(void)
{
    return parameters.tcp_stall_time * MILLISECOND;
}

static inline void tcp_hold(struct tcp_instance *instance, bool held)
{
    instance->holds += held ? 1 : -1;
    assert(instance->holds >= 0);
    if (instance->holds == (held ? 1 : 0))
        tcp.host->hold(&instance->base, held);
}

static inline struct tcp_rail *tcp_rail_of(struct weft_endpoint *endpoint)
{
    return CONTAINER_OF(endpoint, struct tcp_rail, endpoint);
}

static inline struct tcp_connector *tcp_connector_at(const struct list *link)
{
    return CONTAINER_OF(link, struct tcp_connector, link);
}

static inline bool tcp_connector_is_active(const struct tcp_connector *connector)
{
    return connector->state != TCP_CONNECTOR_WAITING && connector->state != TCP_CONNECTOR_DONE;
}

/* listener.c: the acceptor's side of the handshake. Opening it for instance 0 sets the port. */
bool tcp_listener_open(struct tcp_instance *instance, char reason[WEFT_REASON_SIZE]);
void tcp_listener_close(struct tcp_instance *instance);

/* connector.c: the initiator's side. A new connector is last among its peer's, or NULL if memory
 * has run out. */
struct tcp_connector *tcp_connector_create(struct tcp_peer *peer, const struct tcp_route *route);
void tcp_connector_start(struct tcp_connector *connector);
void tcp_connector_wait(struct tcp_connector *connector, int64_t pause); /* and then start */
void tcp_connector_destroy(struct tcp_connector *connector); /* once it is out of that list */

/* peer_connectors.c */
void tcp_connectors_start(struct tcp_peer *peer);
/* Reconnects by the route of a link that broke. False if memory has run out. */
bool tcp_connectors_reopen(struct tcp_peer *peer, const struct tcp_route *route,
                           struct tcp_ends ends);
void tcp_connectors_stop(struct tcp_peer *peer);
bool tcp_connectors_are_done(const struct tcp_peer *peer);
/* Whether the peer's kernel has accepted a connection, which now waits for the process. */
bool tcp_connectors_are_accepted(const struct tcp_peer *peer);
void tcp_connectors_describe(const struct tcp_peer *peer, char *text, size_t room);

/* peer.c */
int tcp_reach(struct weft_instance *base, struct weft_peer *owner, const struct weft_remote *remote,
              const void *address, size_t size, struct weft_endpoint *endpoints[WEFT_RAIL_LIMIT]);
void tcp_disconnect(struct weft_endpoint *endpoint);
/* Answers as `find_peer` does. */
enum weft_result tcp_peer_find(struct tcp_instance *instance, const struct weft_remote *remote,
                               struct tcp_peer **peer);
struct tcp_ends tcp_peer_ends(const struct tcp_peer *peer, int descriptor);
bool tcp_peer_has_lower_name(const struct tcp_peer *peer);
/* Whether the peer's links leave these ends free; and whether its connectors do as well. */
bool tcp_peer_lacks_link(const struct tcp_peer *peer, struct tcp_ends ends);
bool tcp_peer_has_room(const struct tcp_peer *peer, struct tcp_ends ends);
void tcp_peer_add_link(struct tcp_link *link);
COLD void tcp_peer_need_link(struct tcp_peer *peer);
/* Closes a link whose input has ended with this errno, or 0. Only from a poll. */
COLD void tcp_peer_lose_link(struct tcp_link *link, int error);
/* Makes the peer lost, if it is not yet. */
COLD void tcp_peer_mark_lost(struct tcp_peer *peer, const char *why);
/* Reports the peer as failed in a while, unless it has been reached by then. */
void tcp_peer_schedule_failure(struct tcp_peer *peer);

/* For a buffer of the program's that the kernel could not copy from or to. */
COLD _Noreturn void tcp_abort_on_bad_buffer(const struct tcp_peer *peer, struct iovec part,
                                            bool sending);

/* link.c. A new link takes over the socket; if memory has run out it is NULL, and does not. */
struct tcp_link *tcp_link_create(struct tcp_peer *peer, struct event_watch *watch,
                                 struct tcp_ends ends);
void tcp_link_destroy(struct tcp_link *link);
bool tcp_link_poll(struct tcp_link *link);
bool tcp_links_are_acknowledged(struct tcp_instance *instance);

/* link_health.c: finding links that are dead. */
void tcp_health_watch(struct tcp_instance *instance); /* until no link has send buffers */
void tcp_health_stop(struct tcp_instance *instance);
void tcp_health_probe_links(struct tcp_peer *peer, enum tcp_frame_type type);

/* failover.c: carrying on without them. `buffers` are what a link left unacknowledged. */
void tcp_failover_init(struct tcp_peer *peer);
void tcp_failover_begin(struct tcp_link *link, struct list *buffers, bool silent);
void tcp_failover_use_link(struct tcp_link *link);
void tcp_failover_warn(struct tcp_peer *peer);
void tcp_failover_end(struct tcp_peer *peer, struct list *retransmit_queue);
bool tcp_failover_has_timed_out(const struct tcp_peer *peer);

/* loss_check.c */
void tcp_loss_check_send(struct tcp_peer *peer);
void tcp_loss_check_receive(struct tcp_peer *peer, uint64_t number);

/* send.c */
enum weft_result tcp_reserve(struct weft_endpoint *endpoint, size_t header_size, size_t size,
                             struct weft_frame *frame);
void tcp_fill(struct weft_endpoint *endpoint, void *to, const void *from, size_t size);
enum weft_result tcp_commit(struct weft_endpoint *endpoint, uint16_t kind, unsigned hints);
enum weft_result tcp_send(struct weft_endpoint *endpoint, uint16_t kind, const void *header,
                          size_t header_size, const struct weft_buffer *data,
                          struct weft_completion *completion);
bool tcp_output_resume(struct tcp_link *link);
void tcp_output_write_deferred(struct tcp_instance *instance);
void tcp_output_write_urgent(struct tcp_instance *instance);
void tcp_output_send_disconnect(struct tcp_link *link);
/* Sends a control frame by the end of this poll, or the next. */
void tcp_output_send_control(struct tcp_link *link, enum tcp_frame_type type);
/* Frees the send buffers that are acknowledged. Pieces complete only `in_poll`. */
void tcp_output_trim(struct tcp_link *link, bool in_poll);
/* Stops the link both ways. It ends once its input has been read. */
COLD void tcp_output_break(struct tcp_link *link, int error);
/* These move all send buffers from a link that is about to end, and to one that is to send them
 * again. */
void tcp_output_take_buffers(struct tcp_link *link, struct list *buffers);
void tcp_output_retransmit(struct tcp_link *link, struct list *buffers);

/* receive.c. Says whether anything happened, which may be the end of the link. */
bool tcp_input_read(struct tcp_link *link);
void tcp_input_free(struct tcp_link *link);

/* striping.c */
void tcp_rebalance_rails(struct tcp_peer *peer);
void tcp_meter_start(struct tcp_link *link);
void tcp_meter_stop(struct tcp_link *link);
