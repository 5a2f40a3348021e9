/* The shared-memory transport.
 *
 * Each process has one segment, a memfd. It starts with the mailbox, shuttles and fragments, and
 * has one ring for each peer that the process has met. A sender writes in its own ring, so
 * sending needs nothing from the receiver, not even the first time. Two processes meet by handing
 * each other their segment over a Unix socket (contact.h). */
#pragma once

#include "base/autotuner.h"
#include "transport/shm/contact.h"
#include "transport/shm/overlap.h"
#include "transport/shm/shuttle.h"
#include "transport/transport.h"

#include <stdatomic.h>
#include <sys/types.h>

enum {
    SHM_PEER_LIMIT = 8192,
    CELL_BYTES = 60,
    IN_SHUTTLE = 0xfe,
    IN_FRAGMENT = 0xff,
    SEPARATE = 2 * CACHE_LINE, /* CPUs fetch lines in pairs */
};

/* One frame. Its data follows the header if it fits, and is in a fragment or a shuttle if
 * not. */
struct cell {
    union {
        char bytes[CELL_BYTES];
        struct {
            char header[WEFT_HEADER_LIMIT];
            uint32_t place; /* a fragment's offset, 0 for the ring's spare, or a shuttle's name */
            uint32_t data_size;
            _Atomic uint32_t unwritten; /* bytes at the end of that data; see overlap.h */
        };
    };
    uint8_t kind, header_size;
    uint8_t size;          /* or IN_SHUTTLE or IN_FRAGMENT */
    _Atomic uint8_t stamp; /* the lap's number; written last */
};

/* Followed by a spare fragment, so that a peer can be served however the pools are held. */
struct ring {
    _Alignas(SEPARATE) _Atomic uint64_t consumed; /* cells; written by the receiver */
    _Atomic bool starved;                         /* the sender wants a wake-up when that rises */
    _Atomic bool opened;                          /* the receiver has read the greeting */
    _Alignas(SEPARATE) struct cell cells[];
};

/* What peers write in a process's segment. */
struct mailbox {
    _Atomic uint32_t asleep;
    _Atomic uint32_t greetings; /* sent to this process by peers that had its segment */
    /* The rings to poll, by endpoint number. Senders set bits; the owner clears idle ones. */
    _Atomic uint64_t busy[SHM_PEER_LIMIT / 64];
};

struct fragment {
    struct fragment *next;
    struct fragment_pool *pool; /* NULL for a ring's spare */
    uint64_t position;          /* of the cell that refers to it */
    uint32_t offset;
};

struct shm_endpoint {
    struct weft_endpoint base;

    /* Sending, in our segment. */
    struct ring *out;
    uint64_t produced, room_until;
    uint64_t produced_at_drain;       /* when frames last came from the peer */
    struct fragment *oldest, *newest; /* in flight */
    uint32_t fragments_held;
    bool starved;

    /* Receiving, and the rest of the peer's segment. All NULL until its greeting is here. */
    struct ring *in;
    uint64_t consumed, consumed_at_sweep;
    struct mailbox *mailbox;
    _Atomic uint64_t *busy_word;
    uint64_t busy_bit;
    struct layout layout;
    int segment, doorbell;
    pid_t pid; /* 0 if it is not visible from here */

    struct shuttles shuttles;
    struct overlap overlap;
    struct autotuner filling;
    struct fragment spare;
    bool spare_in_flight, spare_backed;
    bool greeted;      /* our greeting has left */
    bool just_dropped; /* from the bitmap, by the latest sweep */
    uint32_t number;
    uint64_t ring_offset, socket_id;
    struct weft_name name;
    const char *trouble; /* to report from the next poll */
    struct shm_contact contact;
};

extern const struct weft_transport shm_transport;

extern struct shm_state {
    const struct weft_host *host;
    struct mailbox *mailbox; /* at the start of our segment */
    struct layout layout;    /* without a ring_offset */
    struct shm_endpoint **endpoints;
    uint32_t endpoint_count; /* one past the highest number in use */
    int segment, doorbell;
    int pipe_doorbell[2]; /* for bare greetings, since /proc cannot open an eventfd; or -1 */
    bool needs_care;      /* some endpoint has trouble to report or a greeting to send */
} shm;

static inline size_t spare_offset(const struct layout *layout)
{
    return sizeof(struct ring) + (sizeof(struct cell) << layout->cell_shift);
}

static inline bool is_of_another_job(const struct weft_name *name)
{
    return name->job != shm.host->name.job;
}

/* shm.c */
void endpoint_fail(struct shm_endpoint *endpoint, const char *reason);
/* Lets others have the ring and the shuttles, which the peer must have stopped using. */
void endpoint_release_memory(struct shm_endpoint *endpoint);
void endpoint_free(struct shm_endpoint *endpoint);
/* For a shortage of our own, of which the peer cannot be told: it would wait for ever. */
COLD _Noreturn void shm_give_up(const char *task);

/* segment.c. Failures leave errno. */
bool segment_create(void);
void segment_destroy(void);
bool segment_back_in(int segment, uint64_t offset, size_t size);
bool segment_back(uint64_t offset, size_t size);
void segment_clear(uint64_t offset, size_t size);
void *segment_allocate(size_t size, size_t backed, uint64_t *offset);
void segment_release(uint64_t offset, size_t size);
void *segment_map(int segment, uint64_t offset, size_t size);
void *shm_share(size_t size, uint64_t *token);
void shm_unshare(void *memory, size_t size, uint64_t token);
enum weft_result shm_attach(struct weft_endpoint *base, uint64_t token, size_t size, void **memory);

/* fragment.c */
size_t fragments_lay_out(size_t offset);
void fragments_stop(void);
struct fragment *fragment_take(struct shm_endpoint *endpoint, size_t size);
void fragment_prepare_next(size_t size);
void fragments_reclaim(struct shm_endpoint *endpoint, uint64_t consumed);

/* ring.c */
enum weft_result shm_reserve(struct weft_endpoint *base, size_t header_size, size_t size,
                             struct weft_frame *frame);
void shm_fill(struct weft_endpoint *base, void *to, const void *from, size_t size);
enum weft_result shm_commit(struct weft_endpoint *base, uint8_t kind, unsigned hints);
void shm_wake(struct weft_endpoint *base);
void ring_notify(struct shm_endpoint *endpoint);
void ring_watch(const struct shm_endpoint *endpoint);
bool rings_poll(void);
bool rings_sweep(bool all);

/* single_copy.c */
enum weft_result shm_get(struct weft_endpoint *base, const struct weft_access *access,
                         struct weft_completion *completion);
enum weft_result shm_put(struct weft_endpoint *base, const struct weft_access *access,
                         struct weft_completion *completion);
