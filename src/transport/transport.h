/* The interface between Weft and a transport, installed as <weft/transport.h>.
 *
 * A transport moves frames between processes. It never sees an MPI request, and it may deliver
 * frames in any order: matching, ordering, backlog, credit and striping are Weft's. A frame is a
 * kind, a header and data, all opaque to the transport.
 *
 * A process opens one or more instances of a transport, so that its threads can communicate side
 * by side. An endpoint, a peer, a region and a key each belong to one instance, and stand for it
 * as an argument. Weft calls an instance with that instance's lock held, from any thread. Calls on
 * different instances run at the same time, and should write no common cache line. No call may
 * block.
 *
 * The transport makes an upcall on an instance only from within a call on that instance. It calls
 * `deliver`, `place`, `placed`, `peer_failed`, `rail_failed` and completions only from `poll`, and
 * these may call back any operation of any transport except `poll`, `arm`, `disarm` and
 * `disconnect`.
 *
 * Later versions only add members at the ends of the structures, and keep accepting this one. */
#ifndef WEFT_TRANSPORT_H
#define WEFT_TRANSPORT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    WEFT_TRANSPORT_VERSION = 2,
    WEFT_KIND_LIMIT = 4096,   /* a frame's kind is below it */
    WEFT_HEADER_LIMIT = 48,   /* bytes; a header is aligned to 8, and its size is a multiple of 4 */
    WEFT_RAIL_LIMIT = 8,      /* endpoints to one peer */
    WEFT_INSTANCE_LIMIT = 64, /* of one transport in one process */
    WEFT_REASON_SIZE = 256,   /* room for a sentence that explains a refusal */
    WEFT_PROOF_SIZE = 16,
};

enum weft_result {
    WEFT_DONE,
    WEFT_PENDING, /* accepted; finishes in a later poll */
    WEFT_AGAIN,   /* nothing happened; the armed descriptor tells when to try again */
    WEFT_FAILED,  /* nothing happened, and trying again will not help */
};

/* A process: its job's id and its rank there. */
struct weft_name {
    uint64_t job, rank;
};

/* One instance of a process, which may be this one. */
struct weft_remote {
    struct weft_name name;
    uint64_t instance; /* its number */
};

/* Weft's record of a remote instance, as one local instance sees it. */
struct weft_peer;

/* The transport owns it, usually as the first member of a larger record. */
struct weft_instance {
    const struct weft_transport *transport;
    void *owner; /* Weft's */
    uint32_t number;
};

struct weft_completion {
    void (*complete)(struct weft_completion *completion, bool succeeded);
};

enum weft_memory {
    WEFT_HOST_MEMORY,
    WEFT_CUDA_MEMORY,
    WEFT_CUDA_MANAGED_MEMORY,
    WEFT_ROCM_MEMORY,
};

/* Bytes of the program's. The CPU must not touch any but host memory. */
struct weft_buffer {
    void *start;
    size_t size;
    enum weft_memory memory;
    int device; /* its number in this process, unless it is host memory */
};

enum weft_trait {
    /* `atomic` waits for a poll of its target, so one message does more in the same time. */
    WEFT_SOFTWARE_ATOMICS = 1 << 9,
    /* With that: `get` and `put` need no such poll, move an aligned word of 8 bytes whole or not
     * at all, and a get sees the puts that have completed without `awaits_flush`. Weft then locks
     * windows by those two alone. */
    WEFT_NIC_ACCESSES = 1 << 10,
    /* `flush` shows only that the peer's NIC has the puts. They are in memory once a get has
     * completed that was started after them on that endpoint, so Weft adds one to each flush. */
    WEFT_LATE_PUTS = 1 << 11,
    WEFT_SAME_PROCESS = 1 << 0,       /* and the same instance */
    WEFT_NEEDS_REGISTRATION = 1 << 1, /* remote access works on registered memory only */
    WEFT_REGISTERS_FREELY =
        1 << 2,                 /* registering pins nothing, so long messages need no pipeline */
    WEFT_SECRET_KEYS = 1 << 3,  /* no key can be guessed, so open regions may be cached */
    WEFT_GET_OPENS = 1 << 4,    /* the NIC lets peers write to a region for WEFT_GET_INTO */
    WEFT_ALWAYS_OPENS = 1 << 5, /* peers can access every region, whatever its uses */
    /* Frames that it has accepted may get lost if it breaks. Weft then keeps a copy of each until
     * the peer confirms it, and does not use `send`. Needs `abandon`. */
    WEFT_MAY_LOSE_FRAMES = 1 << 6,
    /* `rail` and `remote_rail` are as in `list_nics`, so Weft puts the nearest NICs first. */
    WEFT_RAIL_IS_NIC = 1 << 7,
    /* Never a transport's. Weft's own layers see it on a rail whose frames go another way, and
     * whose remote accesses fail. */
    WEFT_RAIL_DOWN = 1 << 8,
    WEFT_OFFERS = 1 << 15, /* it has `offer`, and is the peer's only rail */
};

/* What registered memory is for. */
enum weft_use {
    WEFT_PUT_FROM = 1 << 0, /* this process's own `put` */
    WEFT_GET_INTO = 1 << 1, /* this process's own `get` */
    WEFT_PEERS_READ = 1 << 2,
    WEFT_PEERS_WRITE = 1 << 3,
    WEFT_PEERS_UPDATE = 1 << 4, /* by `atomic` */
};

enum weft_atomic_op {
    WEFT_ATOMIC_ADD,
    WEFT_ATOMIC_AND,
    WEFT_ATOMIC_OR,
    WEFT_ATOMIC_XOR,
    WEFT_ATOMIC_SWAP,
    WEFT_ATOMIC_COMPARE_SWAP,
};

/* One rail to one peer. The transport owns it, usually as the first member of a larger record, and
 * may change `bulk_limit` and `remote_threshold` at any time. */
struct weft_endpoint {
    const struct weft_transport *transport;
    struct weft_instance *instance;
    struct weft_peer *peer;
    const char *description; /* for people, such as "eth0 to 10.0.0.7"; may be NULL */
    uint32_t traits;         /* of enum weft_trait */
    uint32_t rail;           /* which of this process's rails */
    size_t frame_limit;      /* the most data in a reserved frame; at least 256 */
    size_t eager_limit;      /* longer messages wait for their receive */
    size_t bulk_limit;       /* the most data in one `send`; 0 if there is no `send` */
    size_t remote_limit;     /* the most data in one `get` or `put`; 0 if there are none */
    size_t remote_threshold; /* below this size, frames beat `get` and `put` */
    /* A bit for each enum weft_memory that a buffer may be in, besides host memory. */
    uint32_t device_memories;
    uint16_t atomics_32, atomics_64; /* a bit for each enum weft_atomic_op that `atomic` takes */
    uint32_t remote_rail;            /* which of the peer's rails; only with WEFT_RAIL_IS_NIC */
};

/* Where a reserved frame is to be written. */
struct weft_frame {
    void *header, *data;
};

enum weft_commit_hint {
    WEFT_MORE = 1 << 0, /* more frames may follow at once, so this one may wait for the next poll */
    WEFT_EXPENDABLE = 1 << 1, /* the peer may have exited, and `drain` need not wait for it */
    WEFT_NOT_URGENT = 1 << 2, /* with WEFT_MORE: even the first frame of a burst had better wait */
    /* With WEFT_MORE, for an acknowledgement: it may wait while the program is outside Weft, if the
     * transport has set a hold. Any other frame that waits makes `commit` answer pending. */
    WEFT_MAY_AWAIT_REPLY = 1 << 3,
};

/* Registered memory, usually the first member of the transport's own record. */
struct weft_region {
    const void *key; /* the packed rkey: what a peer needs besides an address */
    size_t key_size; /* one frame must hold it */
};

/* A peer's rkey, unpacked for one endpoint. Usually the first member of a larger record. */
struct weft_key {
    const struct weft_transport *transport;
};

/* The transport's record of data that a peer has offered. */
struct weft_offer;

/* One `get` or `put`. The key and the region are NULL where no registration is needed. */
struct weft_access {
    struct weft_buffer local;
    struct weft_region *local_region;
    uint64_t remote; /* a virtual address in the peer */
    const struct weft_key *key;
    bool awaits_flush; /* a put may complete as soon as `local` is free, since `flush` follows */
};

/* An update of one aligned, unsigned integer. It is atomic with regard to the others that come
 * through the same rail of the target's instance, and not to the target's CPU. */
struct weft_atomic {
    enum weft_atomic_op op;
    uint32_t size; /* 4 or 8 */
    uint64_t operand;
    uint64_t expected; /* for WEFT_ATOMIC_COMPARE_SWAP */
    uint64_t remote;
    const struct weft_key *key;
    uint64_t *previous; /* gets the old value by the completion; needs no region, and may be NULL */
};

/* A NIC that a transport has considered. The texts last only during the call. */
struct weft_nic {
    const char *name;        /* as the system has it, such as "mlx5_0" or "eth0" */
    const char *description; /* for people */
    const char *pci_address; /* such as "0000:3b:00.0", which tells what is near it; or NULL */
    const char *refusal;     /* why it is not used, or NULL */
    int rail;                /* of the endpoints that use it; -1 if none or any may */
    uint64_t speed;          /* in bits a second; 0 if it is not known */
};

typedef void weft_nic_visitor(const struct weft_nic *nic, void *context);

enum weft_parameter_type {
    WEFT_FLAG_PARAMETER,
    WEFT_NUMBER_PARAMETER,
    WEFT_SIZE_PARAMETER,
    WEFT_TEXT_PARAMETER,
};

/* A plug-in's own parameter, which users set like any of Weft's. */
struct weft_parameter {
    const char *name; /* begins with the transport's name and "_" */
    enum weft_parameter_type type;
    const char *default_text;
    int64_t lowest, highest; /* of a number or a size */
    const char *meaning;
};

/* What the launcher knows of a peer, out of band. All zero where it cannot be asked. */
struct weft_presence {
    uint32_t answers; /* to liveness queries so far; the peer answers as it polls */
    bool has_exited;
    bool job_has_failed; /* it is of another job, of which some rank here has lost a process */
};

/* What Weft tells a transport and does for it. Lives until `close`. */
struct weft_host {
    struct weft_name name;
    int job_size, host_count, local_size;
    int thread_level; /* 0 to 3: single, funneled, serialized, multiple; a session may raise it */
    bool progress_thread; /* a thread of Weft's polls while the program computes */

    /* Upcalls on an instance. */

    /* A frame has arrived. It needs to stay valid only during the call. */
    void (*deliver)(struct weft_peer *peer, uint16_t kind, const void *header, size_t header_size,
                    const void *data, size_t size);
    /* Optional for a frame whose data is on its way: asks where its `data->size` bytes belong, and
     * has the rest of `data` filled in. On true, the transport writes them there and calls `placed`
     * and not `deliver`. On false, it delivers the frame from host memory. It writes no more after
     * `peer_failed` or `disconnect`. After true, it asks again only for a frame that came by
     * `send`. */
    bool (*place)(struct weft_peer *peer, uint16_t kind, const void *header, size_t header_size,
                  struct weft_buffer *data);
    void (*placed)(struct weft_peer *peer, uint16_t kind, const void *header, size_t size);
    /* No rail to the peer is left. Fail the pending completions first. */
    void (*peer_failed)(struct weft_peer *peer, const char *reason);
    /* For a first frame or connection from a process that has been authenticated. Answers done,
     * with the peer, once Weft has called `reach`; failed if there is no such peer; and again while
     * Weft looks up the process's address. Then keep what has come, and ask in later polls. */
    enum weft_result (*find_peer)(struct weft_instance *instance, const struct weft_remote *remote,
                                  struct weft_peer **peer);
    /* Call with true when accepted frames begin to wait for the network, and with false when none
     * is left. Meanwhile Weft polls the instance even if the program computes. */
    void (*hold)(struct weft_instance *instance, bool held);
    /* From now on Weft polls all instances about twice a second even if the program computes and
     * nothing is held, so that the transport can notice a dead rail or confirm what arrives. Needs
     * the progress thread. */
    void (*keep_watch)(struct weft_instance *instance);
    /* For a peer that is silent: says what is known. With `ask`, it also sends a liveness query,
     * which a stopped peer does not answer. Ask seldom, as the query goes through the launcher. */
    struct weft_presence (*presence)(struct weft_peer *peer, bool ask);

    /* Upcalls from within any call. */

    /* A MAC of `text` that only this process and the named one can compute. False if the two
     * share no secret. */
    bool (*prove)(const struct weft_name *other, const void *text, size_t size,
                  uint8_t proof[WEFT_PROOF_SIZE]);
    /* A parameter's value as text, or NULL if there is no such parameter. */
    const char *(*parameter)(const char *name);
    /* The value of a parameter that is a flag, a number or a size. */
    int64_t (*parameter_number)(const char *name);
    /* A line for the user on standard error. */
    void (*warn)(const char *format, ...) __attribute__((format(printf, 1, 2)));

    bool fault_tolerant; /* the job goes on when one of its processes dies */
    /* From `open_instance`: the transport has started a thread that lasts as long as it does, and
     * never calls MPI. A deadlock can then still be certain. */
    void (*note_thread)(void);

    /* An upcall on an instance, for a rail that cannot be used any more. True if Weft goes on
     * without it, and has called `abandon`. On false, call `peer_failed`. A NULL reason says that
     * the peer has closed its rails on purpose, and then the answer means nothing. */
    bool (*rail_failed)(struct weft_endpoint *endpoint, const char *reason);
};

/* A plug-in is a library libweft_NAME.so that exports one of these as `weft_transport`. */
struct weft_transport {
    uint32_t version; /* WEFT_TRANSPORT_VERSION */
    const char *name;
    int priority;            /* of the transports that reach a peer, the highest is used */
    uint32_t instance_limit; /* from 1 to WEFT_INSTANCE_LIMIT */
    const struct weft_parameter *parameters; /* ends with a NULL name; optional */

    /* Says whether the transport should be used in this job, and if not, why. `requested` means
     * that the user named it. Must be cheap, and holds on to nothing when it says no. */
    bool (*open)(const struct weft_host *host, bool requested, char reason[WEFT_REASON_SIZE]);
    /* Follows every successful `open`, once no instance is left. Optional. */
    void (*close)(void);
    /* Acquires what an instance needs, and begins its record with a copy of `base`; or gives NULL.
     * Instance 0 is opened first and closed last. The others come at any time and in any order,
     * one at a time, while those that are open are in use. */
    struct weft_instance *(*open_instance)(const struct weft_instance *base,
                                           char reason[WEFT_REASON_SIZE]);
    /* After its endpoints, regions and keys are gone. No number is opened again. */
    void (*close_instance)(struct weft_instance *instance);
    /* Tells of each NIC in use, which must be cheap, and with `all` of the others too. Optional. */
    void (*list_nics)(struct weft_instance *first, bool all, weft_nic_visitor *visit,
                      void *context);

    /* Writes what peers need to reach this process, and returns its size. A size above `room` means
     * that nothing was written. It is published once, and must lead to every later instance too.
     * Instance 0 may introduce the others, as Weft keeps polling it. */
    size_t (*address)(struct weft_instance *first, void *address, size_t room);
    /* Pairs local rails with the address of the remote's process, makes an endpoint for each pair,
     * best first, and returns how many: 0 if the peer is out of reach, -1 if memory ran out. Sends
     * nothing. The remote instance may not be open yet, and frames then wait until it is. */
    int (*reach)(struct weft_instance *instance, struct weft_peer *peer,
                 const struct weft_remote *remote, const void *address, size_t size,
                 struct weft_endpoint *endpoints[WEFT_RAIL_LIMIT]);
    /* Begins to connect, before the endpoint's first frame, and does not wait for the peer. Until
     * the connection stands, the operations below may answer again. Optional. */
    void (*connect)(struct weft_endpoint *endpoint);
    /* Frees the endpoint. Pending completions are dropped. */
    void (*disconnect)(struct weft_endpoint *endpoint);

    /* Room for a frame, which Weft fills and commits before it calls the instance again. Answers
     * done or again; a peer that is lost is reported from `poll`. */
    enum weft_result (*reserve)(struct weft_endpoint *endpoint, size_t header_size, size_t size,
                                struct weft_frame *frame);
    /* Copies kilobytes into a reserved frame, if the transport can beat memcpy there. The source
     * stays as it is until `commit` returns, so that may finish the copy. Optional. */
    void (*fill)(struct weft_endpoint *endpoint, void *to, const void *from, size_t size);
    /* Sends the reserved frame. Answers done, or pending if it will not leave without a poll. */
    enum weft_result (*commit)(struct weft_endpoint *endpoint, uint16_t kind, unsigned hints);
    /* Sends a frame whose data is not copied, and stays untouched until the completion. Answers
     * done (no completion follows), pending or again. Say again while the rail has enough to do:
     * that is how long messages spread over rails by their real speed. Optional. */
    enum weft_result (*send)(struct weft_endpoint *endpoint, uint16_t kind, const void *header,
                             size_t header_size, const struct weft_buffer *data,
                             struct weft_completion *completion);
    /* Whether every frame so far will arrive even if this process exits now. Optional. */
    bool (*drain)(struct weft_instance *instance);

    /* Delivers what has arrived, and says whether anything happened. A slow-path poll is
     * `thorough`. Most polls are not, and may skip rare events that cost a system call to
     * notice, such as new connections. */
    bool (*poll)(struct weft_instance *instance, bool thorough);
    /* Gives a descriptor (or -1) that becomes readable when a poll is needed, and answers done; or
     * answers again if one is needed now; or pending if one is needed every millisecond as well.
     * Other calls, `arm` among them, may come while the instance is armed. A slow-path poll
     * follows `disarm`. */
    enum weft_result (*arm)(struct weft_instance *instance, int *descriptor);
    void (*disarm)(struct weft_instance *instance); /* optional */

    /* Registration, for endpoints with WEFT_NEEDS_REGISTRATION. `reg` grants the `uses` (of enum
     * weft_use) of these bytes, which need not be whole pages, or answers NULL. A key is good on
     * one rail of one instance, so two processes must get the same pairs of rails, in the same
     * order, from `reach`. `unpack_key` answers NULL for a bad key or for lack of memory. A key is
     * released after its operations have completed, or after its endpoint is disconnected. */
    struct weft_region *(*reg)(struct weft_instance *instance, uint32_t rail,
                               const struct weft_buffer *buffer, unsigned uses);
    void (*dereg)(struct weft_instance *instance, struct weft_region *region);
    struct weft_key *(*unpack_key)(struct weft_endpoint *endpoint, const void *key, size_t size);
    void (*release_key)(struct weft_key *key);

    /* Remote memory, optional. A completion follows each answer of pending: for `get` once the data
     * is here, and for `put` once a later frame on this rail would find it in place. After a
     * failure, Weft sends the data in frames. An `atomic` that completes with a failure may have
     * been applied. Operations that are pending together take effect in any order. */
    enum weft_result (*get)(struct weft_endpoint *endpoint, const struct weft_access *access,
                            struct weft_completion *completion);
    enum weft_result (*put)(struct weft_endpoint *endpoint, const struct weft_access *access,
                            struct weft_completion *completion);
    enum weft_result (*atomic)(struct weft_endpoint *endpoint, const struct weft_atomic *atomic,
                               struct weft_completion *completion);
    /* Completes once all earlier puts and atomics of the endpoint have taken effect at the peer,
     * and fails if one that had completed was lost. Optional, but Weft uses neither `atomic` nor
     * `awaits_flush` without it. */
    enum weft_result (*flush)(struct weft_endpoint *endpoint, struct weft_completion *completion);

    /* Shared memory, optional. `share` gives zeroed pages and a token (NULL if it cannot); a peer
     * that is told the token maps them with `attach`, through any endpoint to this process, which
     * answers done, again or failed; it unmaps them with munmap. Some process calls `back` for a
     * page before it is touched, which allocates it on that process's NUMA node, or says that there
     * is no memory. `owner` is NULL in the process that made the token. Unshared pages read as
     * zeros. `share`, `unshare` and that `back` belong to no instance, and come from any thread.
     * `wake` wakes the peer if it is armed: call it after a store that it may be waiting for. */
    void *(*share)(size_t size, uint64_t *token);
    void (*unshare)(void *memory, size_t size, uint64_t token);
    enum weft_result (*attach)(struct weft_endpoint *endpoint, uint64_t token, size_t size,
                               void **memory);
    bool (*back)(struct weft_endpoint *owner, uint64_t token, size_t offset, size_t size);
    void (*wake)(struct weft_endpoint *endpoint);

    /* A rendezvous of the transport's own, for endpoints with WEFT_OFFERS. `offer` sends a frame
     * and keeps its data here; it answers pending or again. The peer's `deliver` gets, as the
     * frame's data, a pointer to a struct weft_offer. At any time until `peer_failed` or
     * `disconnect`, it then calls either `accept`, with room for exactly that data, or `decline`.
     * `accept` answers done, pending, or failed if the peer is lost. The sender's completion
     * succeeds only once the data has been accepted and read. After a `decline` it fails, and the
     * data is not touched. */
    enum weft_result (*offer)(struct weft_endpoint *endpoint, uint16_t kind, const void *header,
                              size_t header_size, const struct weft_buffer *data,
                              struct weft_completion *completion);
    enum weft_result (*accept)(struct weft_offer *offer, const struct weft_buffer *data,
                               struct weft_completion *completion);
    void (*decline)(struct weft_offer *offer);

    /* Failover, optional. With it, Weft probes the rails, and moves the frames of one that does not
     * connect or (with WEFT_MAY_LOSE_FRAMES) breaks to another rail, or to tcp. This call says that
     * Weft has given the rail up: drop its frames, and let `drain` not wait for them. Fail each of
     * its pending accesses in a poll, once that can touch no memory here or at the peer. The
     * endpoint stays until `disconnect`, and may still deliver frames. */
    void (*abandon)(struct weft_endpoint *endpoint);
};

#endif
