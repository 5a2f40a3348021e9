/* The transport `ucx`: frames are UCP active messages, and long data goes by UCX's rendezvous,
 * which picks the protocol and the NICs, and registers the memory.
 *
 * Each instance has its own context and worker. Only the worker of instance 0 is published. Each
 * side of a link sends a hello there, which gives the number that packets for the link must carry,
 * and the address of a further instance. A link takes no frame until the peer's hello has come. */
#pragma once

#include <weft/transport.h>

#include <fenv.h>
#include <signal.h>
#include <stdatomic.h>
#include <ucp/api/ucp.h>
#include <ucs/debug/log_def.h>

#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)

enum {
    REVIEW_MILLISECONDS = 100,
    BULK_LIMIT = 1 << 20, /* a receiver that cannot place a piece holds all of it in the heap */
};

/* The ids of active messages. */
enum ucx_packet_type {
    PACKET_HELLO,
    PACKET_CONTROL,
    PACKET_FRAME,
    PACKET_OFFER,
    /* A link's number is an id too, if it is low enough. That is for frames of kind 0, which are
     * the most frequent, and then need no trailer. The shortest so fit one cache line. */
    FIRST_LINK_NUMBER,
    PACKET_ID_LIMIT = 1 << 16,
};

/* Follows a frame's header in the header of its active message. */
struct ucx_trailer {
    uint32_t link; /* the receiver's number */
    uint32_t kind;
};

enum ucx_control_type {
    CONTROL_ACK_REQUEST, /* a batch's number, and the count of all frames so far */
    CONTROL_ACK,         /* that number, once those frames have come */
    CONTROL_DECLINE,     /* the two sides' operations for an offer that is not wanted */
    CONTROL_WITHDRAW,    /* the receiver's, now that the sender knows */
    CONTROL_DISCONNECT,
};

struct ucx_control {
    uint64_t type, first, second;
};

/* A wait for a peer that has sent nothing since it began. Times are milliseconds. */
struct ucx_silence {
    int64_t length;
    int64_t asked_at, warned_at; /* in that length */
    int64_t ignored_for;         /* the part of it in which the peer is known to have polled */
    uint32_t answers;            /* as of the latest liveness query */
};

enum ucx_link_state {
    LINK_NEW,
    LINK_GREETING, /* waits for the peer's hello */
    LINK_OPEN,
    LINK_ENDED, /* the peer has disconnected or is lost, so frames are dropped */
};

struct ucx_link {
    struct weft_endpoint endpoint;
    enum ucx_link_state state;
    ucp_ep_h ep; /* while greeting, to instance 0 of the peer */
    uint32_t number, remote_number;
    int frames_in_ucx, sends_in_ucx; /* operations of these two types that are not complete */

    /* Frames leave in batches, each ended by an ack request. One at a time is unacknowledged. */
    uint64_t sent, received; /* frames */
    uint64_t batch, acked;   /* the latest that have been ended and acknowledged */
    uint64_t used, needed;   /* the latest with any traffic, and with some that `drain` waits for */
    uint64_t awaited_batch, awaited_frames; /* of the peer's unanswered ack request, or 0 */

    bool is_lost; /* it has ended, and not by the peer's wish */
    bool is_watched;
    struct ucx_link *next_watched, **place_watched;
    struct ucx_silence silence;
    uint64_t heard, heard_at_review; /* packets other than frames; and these and frames together */
    ucs_status_t error;              /* that has yet to be reported */

    struct ucx_operation *operations;
    struct weft_remote remote;
    void *address; /* of instance 0 of the peer, until `ep` is made */
};

enum ucx_operation_type {
    OPERATION_FRAME,
    OPERATION_PACKET, /* a hello or a control packet */
    OPERATION_SEND,
    OPERATION_OFFER,
    OPERATION_OFFERED, /* the receiver's record of an offer, until that is accepted */
    OPERATION_ACCEPT,
    OPERATION_RECEIVE, /* of the data of a frame that came by `send` */
    OPERATION_ACCESS,  /* a get, a put or a flush */
    OPERATION_ATOMIC,
    OPERATION_CLOSE,
};

/* Whatever UCX may finish later, with all that must last until then. */
struct ucx_operation {
    enum ucx_operation_type type;
    struct ucx_instance *instance;
    struct ucx_link *link;               /* NULL if it outlives its link */
    struct ucx_operation *next, **place; /* among the link's, or the free ones */
    struct ucx_operation *next_finished;
    int requests; /* of UCX's that are not complete */
    ucs_status_t status;
    bool is_declined;
    struct weft_completion *completion;
    const char *source; /* of a frame whose data UCX packs, or NULL */
    char *destination;  /* of a receive whose data UCX unpacks */
    void *heap;         /* freed with it */
    ucp_mem_h pinned;   /* its data, until then; or NULL */
    size_t header_size, size;
    union {
        char header[WEFT_HEADER_LIMIT + sizeof(struct ucx_trailer) + sizeof(uint64_t)];
        struct ucx_control control;
        struct {
            void *descriptor;
            uint64_t sender_operation;
        } offered;
        struct {
            union ucx_word {
                uint32_t narrow;
                uint64_t wide;
            } operand, result;
            uint64_t *previous;
        } atomic;
    };
    uint16_t kind;
    _Alignas(64) char data[]; /* only of a frame */
};

struct ucx_instance {
    struct weft_instance base;
    ucp_worker_h worker;
    struct ucx_operation *reserved; /* the next frame */
    struct ucx_operation *finished, **finished_end;
    struct ucx_hello_copy *hellos;            /* that wait for a poll, or for Weft's lookup */
    struct ucx_hello_copy *_Atomic passed_on; /* by instance 0 */
    bool has_errors;                          /* some link has one to report */
    bool is_held, was_busy;

    struct ucx_link **links; /* by number. No number is used twice */
    uint32_t link_count, link_capacity;
    void *links_by_remote;    /* a tree of tsearch */
    struct ucx_link *watched; /* those that may be waiting for their peers */
    int64_t reviewed_at;      /* in milliseconds */

    struct ucx_operation *free_frames, *free_others;
    struct ucx_operation *lost_offers; /* whose links have ended; they stay unfinished */
    int unfinished;                    /* operations */
    int in_transit; /* those among them that have a link, and wait for no program */
    int closing;    /* those that close an endpoint */

    ucp_context_h context;
    ucp_address_t *address;
    size_t address_size;
    int sleep_set;   /* has UCX's descriptors */
    int sleep_timer; /* in that set; ends a sleep in time for a review */
};

/* Not written once instance 0 is open. */
extern struct ucx_process {
    const struct weft_host *host;
    ucp_config_t *config;
    size_t frame_limit, eager_limit;
    int64_t timeout; /* in milliseconds; 0 for none */
    bool has_nic, uses_rdma, has_only_tcp, fills_directly;
    uint32_t offload_traits;
    ucp_datatype_t frame_type;
    char description[128];
} ucx;

extern const struct weft_transport weft_transport;

static inline struct ucx_instance *ucx_instance_of(struct weft_instance *base)
{
    return (struct ucx_instance *)base;
}

static inline struct ucx_link *ucx_link_of(struct weft_endpoint *endpoint)
{
    return (struct ucx_link *)endpoint;
}

static inline struct ucx_instance *ucx_owner_of(const struct ucx_link *link)
{
    return ucx_instance_of(link->endpoint.instance);
}

/* NULL if there is no such link, or no more. */
static inline struct ucx_link *ucx_link_numbered(const struct ucx_instance *instance,
                                                 uint32_t number)
{
    return number < instance->link_count ? instance->links[number] : NULL;
}

/* library.c: loading and configuring UCX. */

#define UCP_FUNCTIONS(X)                                                                           \
    X(am_data_release)                                                                             \
    X(am_recv_data_nbx)                                                                            \
    X(am_send_nbx)                                                                                 \
    X(atomic_op_nbx)                                                                               \
    X(cleanup)                                                                                     \
    X(config_modify)                                                                               \
    X(config_print)                                                                                \
    X(config_read)                                                                                 \
    X(config_release)                                                                              \
    X(context_print_info)                                                                          \
    X(dt_create_generic)                                                                           \
    X(dt_destroy)                                                                                  \
    X(ep_close_nbx)                                                                                \
    X(ep_create)                                                                                   \
    X(ep_flush_nbx)                                                                                \
    X(ep_rkey_unpack)                                                                              \
    X(get_nbx)                                                                                     \
    X(get_version)                                                                                 \
    X(init_version)                                                                                \
    X(mem_map)                                                                                     \
    X(mem_unmap)                                                                                   \
    X(put_nbx)                                                                                     \
    X(request_free)                                                                                \
    X(rkey_buffer_release)                                                                         \
    X(rkey_destroy)                                                                                \
    X(rkey_pack)                                                                                   \
    X(worker_arm)                                                                                  \
    X(worker_create)                                                                               \
    X(worker_destroy)                                                                              \
    X(worker_get_address)                                                                          \
    X(worker_print_info)                                                                           \
    X(worker_progress)                                                                             \
    X(worker_release_address)                                                                      \
    X(worker_set_am_recv_handler)                                                                  \
    X(worker_signal)

extern struct ucp_library {
#define DECLARE(name) __typeof__(ucp_##name) *(name);
    UCP_FUNCTIONS(DECLARE)
#undef DECLARE
    __typeof__(ucs_status_string) *status_string;
    __typeof__(ucs_log_push_handler) *push_log_handler;
} ucp;

/* While set, UCX logs none of this thread's errors: they are ones that Weft copes with. */
extern _Thread_local bool ucx_is_quiet;

struct ucx_shield {
    sigset_t mask;
    fenv_t floating_point;
};

/* These go around loading UCX, and making a worker or an endpoint. */
struct ucx_shield ucx_shield_begin(void);
void ucx_shield_end(const struct ucx_shield *before);

/* Loads UCX, and fills `ucx.config`. */
bool ucx_library_load(char reason[WEFT_REASON_SIZE]);

/* These make the instance's context, and then its worker and address. */
ucs_status_t ucx_context_open(struct ucx_instance *instance);
ucs_status_t ucx_worker_open(struct ucx_instance *instance);
void ucx_worker_close(struct ucx_instance *instance);

/* Whether UCX runs its one thread, which it does while any worker awaits events. */
bool ucx_library_has_thread(void);

/* Whether the first line of a file in /sys or /proc has this text. */
bool ucx_file_has(const char *folder, const char *name, const char *text);

/* nics.c: InfiniBand and RoCE ports, and what UCX uses. */

/* Looks at the machine without loading anything. */
bool ucx_nics_are_present(char reason[WEFT_REASON_SIZE]);

/* Fills in what `ucx` says of devices, before the instance has its worker. */
void ucx_nics_note(const struct ucx_instance *first);
/* What they do without the target's CPU, once it has. */
uint32_t ucx_nics_offload_traits(const struct ucx_instance *first);
void ucx_nics_list(struct weft_instance *first, bool all, weft_nic_visitor *visit, void *context);

/* operation.c: the life of an operation. */

/* NULL when memory has run out. */
struct ucx_operation *ucx_operation_take(struct ucx_instance *instance,
                                         enum ucx_operation_type type);
void ucx_operation_release(struct ucx_operation *operation);

/* What makes a request of UCX's finish the operation. Receives replace the callback. */
ucp_request_param_t ucx_operation_parameters(struct ucx_operation *operation);
void ucx_operation_on_receive(void *request, ucs_status_t status, size_t size, void *operation);

/* Takes UCX's answer to a request with those parameters. */
void ucx_operation_add_request(struct ucx_operation *operation, ucs_status_ptr_t answer);

/* After its last request. If that answers done or failed, the operation has been released. */
enum weft_result ucx_operation_start(struct ucx_operation *operation, struct ucx_link *link);

/* Enters one without a request among the link's, and takes it out again. */
void ucx_operation_attach(struct ucx_operation *operation, struct ucx_link *link);
void ucx_operation_detach(struct ucx_operation *operation);

/* Lets the link's operations end unseen. With `fail`, which is for a poll, Weft is told. */
void ucx_operations_abandon(struct ucx_link *link, bool fail);

/* Tells Weft of the operations that UCX has finished. */
void ucx_operations_finish(struct ucx_instance *instance);
void ucx_operations_free(struct ucx_instance *instance);

/* link.c: endpoints. */

int ucx_reach(struct weft_instance *base, struct weft_peer *peer, const struct weft_remote *remote,
              const void *address, size_t size, struct weft_endpoint *endpoints[WEFT_RAIL_LIMIT]);
void ucx_connect(struct weft_endpoint *endpoint);
void ucx_disconnect(struct weft_endpoint *endpoint);
struct ucx_link *ucx_link_find(struct ucx_instance *instance, const struct weft_remote *remote);

/* Points the link at the worker with this address. */
bool ucx_link_locate(struct ucx_link *link, const void *address);

void ucx_abandon(struct weft_endpoint *endpoint);

/* For a peer that has left on purpose. Only from a poll. */
void ucx_link_end(struct ucx_link *link);

/* These end the link, and the next poll reports that; the second unless the peer has left. */
void ucx_link_lose(struct ucx_link *link, ucs_status_t error);
void ucx_link_fail(struct ucx_link *link, ucs_status_t error);

/* For an operation that needs an open link: done, again or failed. */
static inline enum weft_result ucx_link_readiness(struct ucx_link *link)
{
    if (UNLIKELY(link->state == LINK_NEW))
        ucx_connect(&link->endpoint);
    return link->state == LINK_OPEN    ? WEFT_DONE
           : link->state == LINK_ENDED ? WEFT_FAILED
                                       : WEFT_AGAIN;
}

/* hello.c: opening a link. */

/* Instance 0 passes hellos on to the instances that are entered. */
void ucx_hellos_enter(struct ucx_instance *instance);
void ucx_hellos_leave(struct ucx_instance *instance);
void ucx_hello_send(struct ucx_link *link);
ucs_status_t ucx_on_hello(void *instance, const void *header, size_t header_size, void *data,
                          size_t size, const ucp_am_recv_param_t *details);
bool ucx_hellos_handle(struct ucx_instance *instance);

/* frames.c: short frames and control packets. */

enum weft_result ucx_reserve(struct weft_endpoint *endpoint, size_t header_size, size_t size,
                             struct weft_frame *frame);
enum weft_result ucx_commit(struct weft_endpoint *endpoint, uint16_t kind, unsigned hints);
void ucx_send_control(struct ucx_link *link, enum ucx_control_type type, uint64_t first,
                      uint64_t second);

/* Sends the operation's header, with a trailer, and the data. `flags` are UCX's. */
void ucx_send_with_trailer(struct ucx_operation *operation, const struct ucx_link *link,
                           enum ucx_packet_type type, const void *data, uint32_t flags);

/* A frame that has come. Its header is a copy, as UCX aligns nothing. */
struct ucx_arrival {
    struct ucx_link *link;
    uint16_t kind;
    size_t header_size;
    _Alignas(8) char header[WEFT_HEADER_LIMIT + sizeof(uint64_t)];
};

/* False if the frame is for no link. */
bool ucx_read_arrival(const struct ucx_instance *instance, const void *header, size_t header_size,
                      struct ucx_arrival *arrival);

void ucx_count_arrival(struct ucx_link *link);

/* What a handler answers for a packet that it drops. Only a rendezvous can be refused. */
static inline ucs_status_t ucx_refusal(const ucp_am_recv_param_t *details)
{
    return details->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV ? UCS_ERR_REJECTED : UCS_OK;
}

bool ucx_set_handlers(struct ucx_instance *instance);
/* For the id that is the link's number. Without a link, its frames are dropped. */
bool ucx_set_link_handler(struct ucx_instance *instance, uint32_t number, struct ucx_link *link);

/* direct_fill.c: copying between UCX's buffers and the program's. */

void ucx_direct_fill_start(void);
void ucx_fill(struct weft_endpoint *endpoint, void *to, const void *from, size_t size);

/* rendezvous.c: data that goes from one buffer of the program's to another. */

enum weft_result ucx_send(struct weft_endpoint *endpoint, uint16_t kind, const void *header,
                          size_t header_size, const struct weft_buffer *data,
                          struct weft_completion *completion);
enum weft_result ucx_offer(struct weft_endpoint *endpoint, uint16_t kind, const void *header,
                           size_t header_size, const struct weft_buffer *data,
                           struct weft_completion *completion);
enum weft_result ucx_accept(struct weft_offer *offer, const struct weft_buffer *data,
                            struct weft_completion *completion);
void ucx_decline(struct weft_offer *offer);
ucs_status_t ucx_on_offer(void *instance, const void *header, size_t header_size, void *data,
                          size_t size, const ucp_am_recv_param_t *details);
/* Sends what `ucx_decline` could not, before the link was open. */
void ucx_send_early_declines(struct ucx_link *link);
void ucx_handle_decline(struct ucx_link *link, const struct ucx_control *control);
void ucx_handle_withdrawal(const struct ucx_control *control);

/* For a frame that came by `send`, and whose data is still with its sender. */
ucs_status_t ucx_receive_begin(const struct ucx_arrival *arrival, void *descriptor, size_t size);
/* For such a frame, or an accepted offer, whose data has come. */
void ucx_receive_end(const struct ucx_operation *operation, struct ucx_link *link);

/* review.c: acknowledgements, and giving up peers. */

void ucx_watch(struct ucx_link *link);
void ucx_unwatch(struct ucx_link *link);

/* UCX may keep part of what it has called complete, and send that in later polls. So after any
 * traffic the instance is polled until the peer has acknowledged it. */
static inline void ucx_note_traffic(struct ucx_link *link, bool is_needed)
{
    link->used = link->batch + 1;
    if (is_needed)
        link->needed = link->used;
    if (UNLIKELY(!link->is_watched))
        ucx_watch(link);
}

void ucx_answer_ack_request(struct ucx_link *link);
bool ucx_drain(struct weft_instance *base);
int64_t ucx_milliseconds(void);

/* These two only from a poll. */
void ucx_report_errors(struct ucx_instance *instance);
void ucx_review(struct ucx_instance *instance);

/* rma.c: registration and remote memory. */

/* UCX asks for write access even to send, so it cannot register constants, and locked memory may
 * be short. It may find that out midway, and then fails the transfer. So this registers first, and
 * says whether that worked or was not needed. */
bool ucx_operation_pin(struct ucx_operation *operation, const struct weft_buffer *buffer);

/* Whether the limit on locked memory lets this process pin so much in all. */
bool ucx_may_pin(const struct ucx_instance *instance, size_t size);

struct weft_region *ucx_register(struct weft_instance *base, uint32_t rail,
                                 const struct weft_buffer *buffer, unsigned uses);
void ucx_deregister(struct weft_instance *base, struct weft_region *region);
struct weft_key *ucx_unpack_key(struct weft_endpoint *endpoint, const void *key, size_t size);
void ucx_release_key(struct weft_key *key);
enum weft_result ucx_get(struct weft_endpoint *endpoint, const struct weft_access *access,
                         struct weft_completion *completion);
enum weft_result ucx_put(struct weft_endpoint *endpoint, const struct weft_access *access,
                         struct weft_completion *completion);
enum weft_result ucx_atomic(struct weft_endpoint *endpoint, const struct weft_atomic *atomic,
                            struct weft_completion *completion);
enum weft_result ucx_flush(struct weft_endpoint *endpoint, struct weft_completion *completion);
