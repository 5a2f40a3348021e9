/* Processes and peers.
 *
 * Each known process has a number that is local to this process. The ranks of this job have their
 * rank. Remote processes follow as they become known, or take the number of one that is forgotten.
 * A peer is the connection to a process on one VCI, and is made on first contact. The *first* peer
 * of a process is that of VCI 0. It stands for the process, and has the others. */
#pragma once

#include "base/autotuner.h"
#include "base/error.h"
#include "base/list.h"
#include "base/mac.h"
#include "bootstrap/bootstrap.h"
#include "p2p/messaging.h"
#include "transport/transport.h"

#include <assert.h>

/* What a tool attaches to a message; see p2p/matching/message_metadata.h. */
struct message_metadata {
    const struct sender_info *sender_info;
    uint32_t number;
    bool was_unexpected;
};

/* Kinds of long message, which differ in the quickest way to copy them. */
enum copy_class { FITS_CACHE, LONG_IN_SMALL_PAGES, LONG_IN_HUGE_PAGES, COPY_CLASSES };

/* Whose rails a peer uses; see p2p/peer/own_rails.h. */
enum peer_path { PATH_OWN, PATH_SHARED, PATH_LEAVING, PATH_READY };

struct weft_peer {
    /* Of a first peer, by VCI; else all NULL. Other VCIs read this, so what changes lies apart. */
    OWN_CACHE_LINES struct weft_peer **_Atomic others;
    struct weft_endpoint *rails[WEFT_RAIL_LIMIT]; /* all of one transport */
    int rail_count;
    int process;
    int error; /* once it has failed */
    uint8_t vci, path;
    uint16_t vci_in_kind; /* what its frames' kinds carry while it shares rails */
    struct messaging *messaging;

    /* Of ordered frames. */
    OWN_CACHE_LINES uint32_t next_sequence;
    uint32_t expected_sequence;
    /* Counts of the other frames, so that one in flight is not taken for a deadlock. */
    uint32_t unordered_sent, unordered_handled;

    struct message_metadata next_metadata; /* for the messages that come from it next */
    int64_t credit;                        /* eager bytes that we may still send */
    int64_t credit_to_return; /* eager bytes that we have consumed and not yet reported */
    int64_t credit_batch;     /* how much of that is worth a report */
    struct list backlog;      /* frames that found no room */
    struct list streams;      /* parts of long messages that are still to be moved */
    struct task send_task;    /* sends both; queued while either has something */
    int next_rail;            /* that the streams try next */
    struct autotuner single_copy[COPY_CLASSES]; /* single copy or frames, for its long messages */
    struct list out_of_order;    /* frames that overtook others, by rising sequence number */
    struct transfer *fragmented; /* the eager message whose fragments are arriving */
    /* The receive that its eager frame is being placed in. The frame counts as on its way. */
    struct request *placed_receive;
    struct pipeline *pipeline; /* see p2p/rendezvous/rdma_pipeline.h; may be NULL */
    struct list postponed;     /* unordered frames that wait for the global lock */
    struct task postponed_task;

    struct list shared_link;
    struct task leave_task;
    bool other_side_is_ready;
    int rkeys_in_use; /* that it has been given */
    int ipc_refusals; /* in a row; see p2p/device/protocol.h */
    int64_t ipc_paused_until;

    struct task failure_task; /* fails every operation that waits for the process */
    int loss_error;           /* for that task, from a transport */
    struct weft_peer *next_failed;
    struct credit_grant *credit_grant; /* NULL until it runs short; see p2p/matching/credit.h */

    /* Of a first peer in this job. */
    bool is_resolving; /* its address is on its way, and its one rail has no room */
    struct task resolve_task;
    void *address; /* for the rails of other VCIs */
    size_t address_size;
};

/* A process of another job. */
struct remote_process {
    struct weft_name name;
    struct secret secret; /* that the two jobs share */
    void *address;        /* NULL if the number is free */
    size_t address_size;
    struct weft_peer *retired; /* a closed connection's record, which a communicator may point to */
    bool disconnected;         /* no contact can be made with it */

    /* Failure handling reads these two; see dpm/connected.h. */
    int references;  /* such as those of communicators that have it as a member */
    bool finalizing; /* it sends no more messages */
};

extern struct process_table {
    struct remote_process *others; /* by process number, less the job's size */
    struct weft_peer **peers; /* the first ones, by process number; NULL before first contact */
    int count;
    /* While both are 0, receives skip the checks for failures. */
    _Atomic int failures;
    int remote_count;
    struct weft_peer *first_failed, *last_failed; /* in the order in which they failed */
} processes;

/* NULL for a process of this job. Valid until the next process_add. */
static inline struct remote_process *remote_process_of(int process)
{
    return process < this_job.size ? NULL : &processes.others[process - this_job.size];
}

/* NULL before first contact on that VCI, whose lock the caller holds. */
static ALWAYS_INLINE struct weft_peer *peer_find(unsigned vci, int process)
{
    assert(process >= 0 && process < processes.count && vci_is_held(vci));
    struct weft_peer *first = __atomic_load_n(&processes.peers[process], __ATOMIC_ACQUIRE);
    if (LIKELY(vci == 0) || UNLIKELY(!first))
        return first;
    return atomic_load_explicit(&first->others, memory_order_acquire)[vci];
}

/* Runs the body for a first peer, which may be NULL, and then for the process's others. */
#define FOR_EACH_PEER_OF(peer, first)                                                              \
    for (struct weft_peer * (peer) = (first); (peer); (peer) = peer_next((first), (peer)))

struct weft_peer *peer_next(const struct weft_peer *first, const struct weft_peer *previous);

COLD int peer_connect(unsigned vci, int process, struct weft_peer **peer);

/* Makes first contact if need be, which waits neither for the peer nor for the launcher. Frames
 * stay in the backlog while the peer is resolving. */
static ALWAYS_INLINE int peer_get_on(unsigned vci, int process, struct weft_peer **peer)
{
    *peer = peer_find(vci, process);
    return LIKELY(*peer) ? 0 : peer_connect(vci, process, peer);
}

/* The same for the first peer. The caller holds the main lock afterwards. */
static inline int peer_get(int process, struct weft_peer **peer)
{
    vci_upgrade();
    return peer_get_on(0, process, peer);
}

/* For blocking calls that need the answer of peer_shares_memory: as peer_get, and makes progress
 * until the peer has its rails or has failed. */
int peer_get_resolved(int process, struct weft_peer **peer);

/* The two steps of making contact. */
int peer_find_rails(struct weft_peer *peer, struct transport_set *set);
void peer_connect_rails(struct weft_peer *peer);

/* For where there is no call to fail, and the peer would wait for ever. */
struct weft_peer *peer_get_or_abort(int process);

/* Wakes the peer if it sleeps; call it after a store to shared memory that it may wait for. */
static inline void peer_wake(struct weft_peer *peer)
{
    peer->rails[0]->transport->wake(peer->rails[0]);
}

/* Whether `attach` and peer_wake work between this process and the peer. False while it is
 * resolving, which is over once a frame from it has arrived. */
static inline bool peer_shares_memory(const struct weft_peer *peer)
{
    return peer->rails[0]->transport->attach != NULL;
}

/* False while its frames go by tcp in place of a fabric, so that remote accesses would fail. */
static inline bool peer_has_rail_up(const struct weft_peer *peer)
{
    for (int rail = 0; rail < peer->rail_count; rail++)
        if (!(peer->rails[rail]->traits & WEFT_RAIL_DOWN))
            return true;
    return false;
}

struct weft_name process_name(int process);

/* The number of the process with this name, or -1. */
int process_find(const struct weft_name *name);

/* Makes a process of another job known, with the address that it published and the secret that it
 * shares with this one. If it is known already, only gives its number. */
int process_add(const struct weft_name *name, const void *address, size_t address_size,
                const struct secret *secret, int *process);

bool process_is_disconnected(int process);

/* Frees the number of a process of another job, to which nothing refers any more. */
void process_forget(int process);

/* `address` has room for PUBLISHED_ADDRESS_LIMIT bytes. Makes progress until it has come. */
int process_address(int process, uint8_t *address, size_t *size);
const struct secret *process_secret(int process);

/* For messages: "rank 3", or "rank 3 of job 1f2e". Valid until the next call. */
const char *process_label(int process);

/* Closes the rails of a peer that has failed. What takes their place never has room. */
void peer_disconnect(struct weft_peer *peer);

/* Fills in the host's upcalls that concern peers. */
int processes_start(struct weft_host *host);

/* Publishes this process's address, once the transports are open. */
int processes_publish(void);

void processes_stop(void);
