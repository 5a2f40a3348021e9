/* The transport `ofi`: libfabric's reliable datagrams, on one rail for each network card. Frames
 * travel in buffers that are registered once, and long messages by remote reads and writes. */
#pragma once

#include <weft/transport.h>

#include <rdma/fabric.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>

enum {
    BUFFER_SIZE = 16384, /* the most that ofi_rxm sends without a handshake */
    SLAB_BUFFERS = 32,
    REVIEW_MILLISECONDS = 100,
};

enum packet_type {
    PACKET_FRAME,
    PACKET_HELLO,   /* says nothing, but opens a connection */
    PACKET_MARK,    /* holds a tally, and asks for a receipt */
    PACKET_RECEIPT, /* holds the tally of a mark whose frames have all arrived */
    PACKET_GOODBYE, /* datagrams have no end of file */
};

/* Leads every packet, before the frame's header and data. */
struct packet_head {
    uint64_t token; /* shows that the sender has the secret */
    uint64_t job;
    uint32_t rank;
    uint8_t type, kind, header_size;
    uint8_t parity; /* of a frame's round */
};

/* A mark ends a round of frames. The next round may overtake it, so the two are counted apart. */
struct tally {
    uint64_t round;
    uint64_t frames; /* in all rounds of that parity so far */
};

/* A wait for a peer that has sent nothing since it began. Times are milliseconds. */
struct silence {
    int64_t length;
    int64_t asked_at, warned_at; /* in that length */
    int64_t ignored_for;         /* the part of it in which the peer is known to have polled */
    int64_t refused_for;         /* the end of it, in which the provider has taken no packet */
    uint32_t answers;            /* as of the latest question */
};

struct link {
    struct weft_endpoint endpoint;
    struct rail *rail;
    struct weft_name name;
    uint64_t token_out, token_in;
    struct link *next; /* in its bucket */

    char remote_name[FI_NAME_MAX + 1];
    fi_addr_t address;  /* FI_ADDR_NOTAVAIL until first use */
    int sends;          /* that hold a buffer */
    int controls;       /* the marks and receipts among them */
    bool stalled;       /* the provider has refused a send, so no frame may be reserved */
    bool ended;         /* the peer has said goodbye or is lost, so frames for it are dropped */
    bool was_connected; /* the provider has taken a packet for it */
    bool heard;         /* a packet has come from the peer */

    uint64_t round;                /* of the frames that are sent now */
    uint64_t sent[2], received[2]; /* frames, by parity */
    uint64_t marked, confirmed;    /* frames of all rounds, up to the latest mark and receipt */
    uint64_t needed;               /* and up to the latest that is not WEFT_EXPENDABLE */
    bool dirty;                    /* this round needs a mark */
    bool unconfirmed;              /* the round before it has no receipt yet */
    struct tally awaited;          /* the peer's latest mark */
    int failed_marks;              /* since the peer was last heard */
    bool owes_receipt;             /* for that mark */
    int64_t marked_at;             /* milliseconds, like the next two */
    int64_t missing_for; /* while frames of `awaited` have not come, though the peer runs */
    int64_t awaited_age; /* since the peer last sent that mark */
    struct silence silence;
};

enum operation_type { OPERATION_RECEIVE, OPERATION_SEND, OPERATION_CONTROL, OPERATION_ACCESS };

struct operation {
    struct fi_context2 context; /* the provider's, from posting to completion */
    enum operation_type type;
    struct operation *next;
    struct link *link; /* NULL when it is free, a receive, or outlives its link */
    struct packet_head *buffer;
    void *descriptor;
    size_t size;
    struct weft_completion *completion; /* of an access */
};

/* Operations, each with a buffer in one registered block. */
struct slab {
    struct slab *next;
    char *memory;
    struct fid_mr *region;
    struct operation operations[SLAB_BUFFERS];
};

struct rail {
    struct fi_info *info;
    struct fid_fabric *fabric;
    struct fid_domain *domain;
    struct fid_av *addresses;
    struct fid_cq *queue;
    struct fid_ep *endpoint;
    int wait_descriptor; /* -1 if the provider has none */

    size_t inject_limit;
    uint32_t traits; /* that its endpoints have from it */
    char description[96];

    bool connects;        /* the provider takes packets for a peer only while it has a connection */
    uint64_t unconfirmed; /* frames of all its links */
    int goodbyes;         /* injected so far */

    struct slab *slabs;
    int slab_count;
    struct operation *free;
    struct operation *stalled; /* refused by the provider, and posted again by every poll */
    bool refused;              /* a caller was told to try again since the last poll */
};

extern struct ofi {
    const struct weft_host *host;
    struct rail rails[WEFT_RAIL_LIMIT];
    int rail_count;
    struct link **buckets;
    size_t bucket_count;
    int unfinished_sends;
    bool knows_other_jobs;
    bool unsettled;  /* some link may be waiting for its peer */
    int64_t timeout; /* in milliseconds; 0 for none */
} ofi;

extern const struct weft_transport weft_transport;

/* cards.c: the library, and what it offers. */

extern struct libfabric {
    __typeof__(fi_getinfo) *getinfo;
    __typeof__(fi_dupinfo) *dupinfo;
    __typeof__(fi_freeinfo) *freeinfo;
    __typeof__(fi_fabric) *fabric;
    __typeof__(fi_strerror) *strerror;
} libfabric;

/* Looks at the machine without loading anything. */
bool cards_seem_present(void);

/* Gives each rail its `info`. Only a `requested` transport takes a software provider. */
bool cards_find(bool requested, char reason[WEFT_REASON_SIZE]);

/* process.c: libfabric and its providers set variables, signal handlers and the affinity as they
 * start. These note all that before, and put it back after. */

bool process_save(void);
void process_restore(void);

/* rail.c: one card's resources. Errors are libfabric's negative numbers. */

int rail_open(struct rail *rail);
void rail_close(struct rail *rail);
int rail_register(struct rail *rail, void *start, size_t size, uint64_t access,
                  struct fid_mr **region);

/* NULL if too many are in use. */
struct operation *operation_take(struct rail *rail, enum operation_type type);
void operation_give(struct rail *rail, struct operation *operation);

/* link.c: addresses and peers. */

size_t links_write_address(void *address, size_t room);
int links_reach(struct weft_peer *peer, const struct weft_name *name, const void *address,
                size_t size, struct weft_endpoint *endpoints[WEFT_RAIL_LIMIT]);
void link_destroy(struct weft_endpoint *endpoint);

/* Ends the links to this one's peer, on every rail. */
void link_end_all(const struct link *link);

/* Enters the peer in the rail's address vector, unless it is there. */
int link_resolve(struct link *link);

/* NULL unless the sender has the secret. */
struct link *link_of_sender(const struct rail *rail, const struct packet_head *head);

/* frames.c: sending and receiving. */

int frames_post_receives(struct rail *rail);
void frames_connect(struct weft_endpoint *endpoint);
enum weft_result frames_reserve(struct weft_endpoint *endpoint, size_t header_size, size_t size,
                                struct weft_frame *frame);
enum weft_result frames_commit(struct weft_endpoint *endpoint, uint8_t kind, unsigned hints);
bool frames_poll(struct rail *rail);
void frames_say_goodbye(struct link *link);

/* Sends a mark or a receipt, unless the link has too many under way. */
bool frames_send_tally(struct link *link, enum packet_type type, struct tally tally);

/* receipts.c: making sure that frames arrive, and giving up peers. */

/* Has the peer asked soon whether all has arrived. */
static inline void receipts_want(struct link *link)
{
    link->dirty = ofi.unsettled = true;
}

void receipts_take_mark(struct link *link, struct tally tally);
void receipts_take_receipt(struct link *link, struct tally tally);
bool receipts_flush(void);

/* These two only from a poll. */
void receipts_note_failed_mark(struct link *link, int error);
void receipts_review(void);

/* remote.c: the program's memory. */

struct weft_region *remote_register(uint32_t rail, void *start, size_t size, unsigned uses);
void remote_deregister(struct weft_region *region);
enum weft_result remote_get(struct weft_endpoint *endpoint, const struct weft_access *access,
                            struct weft_completion *completion);
enum weft_result remote_put(struct weft_endpoint *endpoint, const struct weft_access *access,
                            struct weft_completion *completion);
