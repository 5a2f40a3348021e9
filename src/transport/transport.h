/* The interface between Weft and a transport, installed as <weft/transport.h>.
 *
 * A transport moves frames between processes. It never sees an MPI request, and it may deliver
 * frames in any order: matching, ordering, backlog, credit and striping are Weft's. A frame is a
 * kind, a header and data, all opaque to the transport.
 *
 * Weft calls a transport with its global lock held, from any thread, and no call may block. The
 * transport makes upcalls only from within such a call. It calls `deliver`, `place`, `placed`,
 * `peer_failed` and completions only from `poll`, and these may call back any operation of any
 * transport except `poll`, `arm`, `disarm` and `disconnect`.
 *
 * Later versions only add members at the ends of the structures, and keep accepting this one. */
#ifndef WEFT_TRANSPORT_H
#define WEFT_TRANSPORT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/uio.h>

enum {
    WEFT_TRANSPORT_VERSION = 1,
    WEFT_HEADER_LIMIT = 48, /* bytes; a header is always aligned to 8 */
    WEFT_RAIL_LIMIT = 8,    /* endpoints to one peer */
    WEFT_REASON_SIZE = 256, /* room for a sentence that explains a refusal */
    WEFT_PROOF_SIZE = 16,
    WEFT_REMOTE_KEY_SIZE = 16,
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

/* Weft's record of a process. */
struct weft_peer;

struct weft_completion {
    void (*complete)(struct weft_completion *completion, bool succeeded);
};

enum weft_trait {
    WEFT_SAME_PROCESS = 1 << 0,
    WEFT_NEEDS_REGISTRATION = 1 << 1, /* get and put work on registered memory only */
    WEFT_REGISTERS_FREELY =
        1 << 2,                  /* registering pins nothing, so long messages need no pipeline */
    WEFT_LIMITS_ACCESS = 1 << 3, /* the transport has `reg_for`, which takes the place of `reg` */
    WEFT_SECRET_KEYS = 1 << 4,   /* no key can be guessed, so open regions may be cached */
    WEFT_GET_OPENS = 1 << 5,     /* the NIC lets peers write to a region for WEFT_GET_INTO */
    WEFT_BACKS_PARTS = 1 << 6,   /* the transport has `share_unbacked` and `back` */
};

/* What registered memory is for. */
enum weft_use {
    WEFT_PUT_FROM = 1 << 0, /* this process's own `put` */
    WEFT_GET_INTO = 1 << 1, /* this process's own `get` */
    WEFT_PEERS_READ = 1 << 2,
    WEFT_PEERS_WRITE = 1 << 3,
};

/* One rail to one peer. The transport owns it, usually as the first member of a larger record, and
 * may change `bulk_limit` and `remote_threshold` at any time. */
struct weft_endpoint {
    const struct weft_transport *transport;
    struct weft_peer *peer;
    const char *description; /* for people, such as "eth0 to 10.0.0.7"; may be NULL */
    uint32_t traits;         /* of enum weft_trait */
    uint32_t rail;           /* which of this process's rails */
    size_t frame_limit;      /* the most data in a reserved frame; at least 256 */
    size_t eager_limit;      /* longer messages wait for their receive */
    size_t bulk_limit;       /* the most data in one `send`; 0 if there is no `send` */
    size_t remote_limit;     /* the most data in one `get` or `put`; 0 if there are none */
    size_t remote_threshold; /* below this size, frames beat `get` and `put` */
};

/* Where a reserved frame is to be written. */
struct weft_frame {
    void *header, *data;
};

enum weft_commit_hint {
    WEFT_MORE = 1 << 0, /* more frames may follow at once, so this one may wait for the next poll */
    WEFT_EXPENDABLE = 1 << 1, /* the peer may have exited, and `flush` need not wait for it */
};

/* Registered memory, usually the first member of the transport's own record. */
struct weft_region {
    uint8_t key[WEFT_REMOTE_KEY_SIZE]; /* the rkey: what a peer needs besides an address */
};

/* One `get` or `put`. The key and the region are NULL where no registration is needed. */
struct weft_access {
    void *local;
    struct weft_region *local_region;
    uint64_t remote; /* a virtual address in the peer */
    const uint8_t *remote_key;
    size_t size;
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

    /* A frame has arrived. It needs to stay valid only during the call. */
    void (*deliver)(struct weft_peer *peer, uint8_t kind, const void *header, size_t header_size,
                    const void *data, size_t size);
    /* Optional for a frame that came by `send`: asks where its data belongs. Given an address, the
     * transport writes the data there and calls `placed` and not `deliver`. Given NULL, it delivers
     * the frame. It writes no more after `peer_failed` or `disconnect`. */
    void *(*place)(struct weft_peer *peer, uint8_t kind, const void *header, size_t header_size,
                   size_t size);
    void (*placed)(struct weft_peer *peer, uint8_t kind, const void *header, size_t size);
    /* No rail to the peer is left. Fail the pending completions first. */
    void (*peer_failed)(struct weft_peer *peer, const char *reason);

    /* The peer with this name, or NULL if there is none. For a first frame from a process that
     * has been authenticated: Weft fetches its address and calls `reach` before this returns. */
    struct weft_peer *(*peer_named)(const struct weft_name *name);
    /* A MAC of `text` that only this process and the named one can compute. False if the two
     * share no secret. */
    bool (*prove)(const struct weft_name *other, const void *text, size_t size,
                  uint8_t proof[WEFT_PROOF_SIZE]);
    /* A parameter's value as text, or NULL if there is no such parameter. */
    const char *(*parameter)(const char *name);
    /* A line for the user on standard error. */
    void (*warn)(const char *format, ...) __attribute__((format(printf, 1, 2)));
    /* Call with true when accepted frames begin to wait for the network, and with false when none
     * is left. Meanwhile Weft polls even if the program computes. */
    void (*hold)(bool held);
    /* From now on Weft polls about twice a second even if the program computes and nothing is held,
     * so that the transport can notice a dead rail or confirm what arrives. Needs the progress
     * thread. */
    void (*keep_watch)(void);
    /* For a peer that is silent: says what is known. With `ask`, it also sends a liveness query,
     * which a stopped peer does not answer. Ask seldom, as the query goes through the launcher. */
    struct weft_presence (*presence)(struct weft_peer *peer, bool ask);
};

/* A plug-in is a library libweft_NAME.so that exports one of these as `weft_transport`. */
struct weft_transport {
    uint32_t version; /* WEFT_TRANSPORT_VERSION */
    const char *name;
    int priority; /* of the transports that reach a peer, the highest is used */

    /* Says whether the transport should be used in this job, and if not, why. `requested` means
     * that the user named it. Must be cheap, and holds on to nothing when it says no. */
    bool (*open)(const struct weft_host *host, bool requested, char reason[WEFT_REASON_SIZE]);
    /* Acquires what is needed to be reached. */
    bool (*init)(char reason[WEFT_REASON_SIZE]);
    /* Follows every successful `open`, whatever became of `init`. */
    void (*close)(void);

    /* Writes what peers need to reach this process, and returns its size. A size above `room` means
     * that nothing was written. */
    size_t (*address)(void *address, size_t room);
    /* Pairs local rails with the peer's address, makes an endpoint for each pair, best first, and
     * returns how many: 0 if the peer is out of reach, -1 if memory ran out. Sends nothing. */
    int (*reach)(struct weft_peer *peer, const struct weft_name *name, const void *address,
                 size_t size, struct weft_endpoint *endpoints[WEFT_RAIL_LIMIT]);
    /* Begins to connect, before the endpoint's first frame. Optional. */
    void (*connect)(struct weft_endpoint *endpoint);
    /* Frees the endpoint. Pending completions are dropped. */
    void (*disconnect)(struct weft_endpoint *endpoint);

    /* Room for a frame, which Weft fills and commits before it calls the transport again. Answers
     * done or again; a peer that is lost is reported from `poll`. */
    enum weft_result (*reserve)(struct weft_endpoint *endpoint, size_t header_size, size_t size,
                                struct weft_frame *frame);
    /* Copies kilobytes into a reserved frame, if the transport can beat memcpy there. The source
     * stays as it is until `commit` returns, so that may finish the copy. Optional. */
    void (*fill)(struct weft_endpoint *endpoint, void *to, const void *from, size_t size);
    /* Sends the reserved frame. Answers done, or pending if it will not leave without a poll. */
    enum weft_result (*commit)(struct weft_endpoint *endpoint, uint8_t kind, unsigned hints);
    /* Sends a frame whose data is not copied, and stays untouched until the completion. Answers
     * done (no completion follows), pending or again. Say again while the rail has enough to do:
     * that is how long messages spread over rails by their real speed. Optional. */
    enum weft_result (*send)(struct weft_endpoint *endpoint, uint8_t kind, const void *header,
                             size_t header_size, const struct iovec *data,
                             struct weft_completion *completion);
    /* Whether every frame so far will arrive even if this process exits now. Optional. */
    bool (*flush)(void);

    /* Delivers what has arrived, and says whether anything happened. A slow-path poll is
     * `thorough`. Most polls are not, and may skip rare events that cost a system call to
     * notice, such as new connections. */
    bool (*poll)(bool thorough);
    /* Gives a descriptor (or -1) that becomes readable when a poll is needed, and answers done; or
     * answers again if one is needed now; or pending if one is needed every millisecond as well.
     * Other calls, `arm` among them, may come while the transport is armed. A slow-path poll
     * follows `disarm`. */
    enum weft_result (*arm)(int *descriptor);
    void (*disarm)(void); /* optional */

    /* Remote memory, optional. `reg` answers NULL if it cannot, and only a `writable` region may be
     * written to. A key is good on one rail, so two processes must get the same pairs of rails, in
     * the same order, from `reach`. A completion follows a pending `get` once the data is here, and
     * a pending `put` once the peer can see it. After a failure, Weft sends the data in frames. */
    struct weft_region *(*reg)(uint32_t rail, void *start, size_t size, bool writable);
    void (*dereg)(struct weft_region *region);
    enum weft_result (*get)(struct weft_endpoint *endpoint, const struct weft_access *access,
                            struct weft_completion *completion);
    enum weft_result (*put)(struct weft_endpoint *endpoint, const struct weft_access *access,
                            struct weft_completion *completion);

    /* Shared memory, optional. `share` gives zeroed pages and a token (NULL if it cannot); a peer
     * that is told the token maps them with `attach`, which answers done, again or failed, and
     * unmaps them with munmap. Unshared pages read as zeros. `wake` wakes the peer if it is armed:
     * call it after a store that the peer may be waiting for. */
    void *(*share)(size_t size, uint64_t *token);
    void (*unshare)(void *memory, size_t size, uint64_t token);
    enum weft_result (*attach)(struct weft_endpoint *endpoint, uint64_t token, size_t size,
                               void **memory);
    void (*wake)(struct weft_endpoint *endpoint);

    /* Like `reg`, but grants only the `uses` (of enum weft_use), and only of these bytes, which
     * need not be whole pages. Weft looks at it only for endpoints with WEFT_LIMITS_ACCESS. */
    struct weft_region *(*reg_for)(uint32_t rail, void *start, size_t size, unsigned uses);

    /* Like `share`, but no page may be touched until some process has called `back` for it, which
     * allocates it on that process's NUMA node. `owner` is NULL in the process that made the token.
     * Weft looks at these only for endpoints with WEFT_BACKS_PARTS. */
    void *(*share_unbacked)(size_t size, uint64_t *token);
    bool (*back)(struct weft_endpoint *owner, uint64_t token, size_t offset, size_t size);
};

#endif
