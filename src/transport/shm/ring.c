/* Writing and reading the single-writer rings. Neither side uses a fence or an atomic
 * read-modify-write while the other one is polling. */
#include "transport/shm/ring.h"

#include "base/copy.h"

#include <sys/eventfd.h>

/* With more rings than this to poll, the idle ones are dropped from the mailbox's bitmap. */
enum { RINGS_WORTH_POLLING = 8 };

enum { MOST_CELLS_PREPARED = 64 };

/* After a longer question, the peer's polls take a prepared cell back before it is written. */
enum { LONGEST_QUICK_QUESTION = 512 };

/* A sender with a full ring polls the count of consumed cells, which makes each store to it slow.
 */
enum { CELLS_PER_REPORT = 16 };

/* The cell of a reserved frame whose data is outside it. Its size is 0 at other times. */
static _Alignas(CACHE_LINE) struct cell draft;

static char *fragment_data(struct mailbox *segment, struct ring *ring, const struct layout *layout,
                           uint32_t offset)
{
    return offset ? (char *)segment + offset : (char *)ring + spare_offset(layout);
}

void shm_wake(struct weft_endpoint *base)
{
    struct shm_endpoint *endpoint = (struct shm_endpoint *)base;
    struct mailbox *mailbox = endpoint->mailbox;
    if (UNLIKELY(!mailbox))
        contact_listen_if_greeted();
    else if (UNLIKELY(atomic_load_explicit(&mailbox->asleep, memory_order_relaxed)) &&
             atomic_exchange(&mailbox->asleep, 0))
        eventfd_write(endpoint->doorbell, 1);
}

/* Sees to it that the peer will look at our ring. */
NOINLINE void ring_notify(struct shm_endpoint *endpoint)
{
    if (LIKELY(endpoint->mailbox) &&
        UNLIKELY(!(atomic_load_explicit(endpoint->busy_word, memory_order_relaxed) &
                   endpoint->busy_bit)))
        atomic_fetch_or(endpoint->busy_word, endpoint->busy_bit);
    shm_wake(&endpoint->base);
}

static void set_starved(struct shm_endpoint *endpoint, bool starved)
{
    if (endpoint->starved != starved)
        atomic_store_explicit(&endpoint->out->starved, starved, memory_order_relaxed);
    endpoint->starved = starved;
}

static NOINLINE bool find_room(struct shm_endpoint *endpoint)
{
    if (!endpoint->greeted)
        return false;
    /* Acquire: the receiver has finished reading the cells that we are about to overwrite. */
    uint64_t consumed = atomic_load_explicit(&endpoint->out->consumed, memory_order_acquire);
    endpoint->room_until = consumed + (1u << shm.layout.cell_shift);
    set_starved(endpoint, endpoint->produced == endpoint->room_until);
    return !endpoint->starved;
}

/* NULL while the peer has cells to consume. */
static char *find_place(struct shm_endpoint *endpoint, size_t size)
{
    draft.place = shuttle_take(endpoint, size);
    if (draft.place) {
        draft.size = IN_SHUTTLE;
        return shuttle_data(endpoint, draft.place);
    }
    const struct fragment *fragment = fragment_take(endpoint, size);
    if (!fragment)
        return NULL;
    draft.size = IN_FRAGMENT;
    draft.place = fragment->offset;
    return fragment_data(shm.mailbox, endpoint->out, &shm.layout, fragment->offset);
}

/* The receiver is polling the real cell, so a store to it now would hold up those of the data.
 * Its line is only asked for, and comes while they are made. */
static NOINLINE enum weft_result reserve_outside(struct shm_endpoint *endpoint, size_t header_size,
                                                 size_t size, struct weft_frame *frame)
{
    *frame = (struct weft_frame){draft.header, find_place(endpoint, size)};
    set_starved(endpoint, !frame->data);
    prefetch_to_write(cell_at(endpoint->out, &shm.layout, endpoint->produced));
    draft.header_size = (uint8_t)header_size;
    draft.data_size = (uint32_t)size;
    return frame->data ? WEFT_DONE : WEFT_AGAIN;
}

enum weft_result shm_reserve(struct weft_endpoint *base, size_t header_size, size_t size,
                             struct weft_frame *frame)
{
    struct shm_endpoint *endpoint = (struct shm_endpoint *)base;
    if (UNLIKELY(endpoint->produced == endpoint->room_until) && !find_room(endpoint))
        return WEFT_AGAIN;
    struct cell *cell = ring_reserve_cell(base, header_size, size);
    if (!cell)
        return reserve_outside(endpoint, header_size, size, frame);
    *frame = (struct weft_frame){cell->header, cell->bytes + header_size};
    return WEFT_DONE;
}

void shm_fill(struct weft_endpoint *base, void *to, const void *from, size_t size)
{
    if (draft.size != IN_SHUTTLE)
        copy_adaptively(&((struct shm_endpoint *)base)->filling, STAGING_PERCENT, to, from, size);
    else if (size > LONGEST_PLAIN_FRAME)
        overlap_write_head(&draft, to, from, size);
    else
        copy_piece(to, from, size);
}

enum weft_result shm_commit(struct weft_endpoint *base, uint8_t kind, unsigned hints)
{
    (void)hints;
    struct shm_endpoint *endpoint = (struct shm_endpoint *)base;
    struct cell *cell = cell_at(endpoint->out, &shm.layout, endpoint->produced);
    if (draft.size == 0) {
        ring_publish(base, cell, kind);
        return WEFT_DONE;
    }
    memcpy(cell, &draft, offsetof(struct cell, stamp));
    ring_publish(base, cell, kind);
    uint32_t unwritten = atomic_load_explicit(&draft.unwritten, memory_order_relaxed);
    if (unwritten > 0) {
        overlap_write_rest(cell, unwritten);
        atomic_store_explicit(&draft.unwritten, 0, memory_order_relaxed);
        atomic_signal_fence(memory_order_seq_cst); /* as in ring_publish */
        ring_notify(endpoint);
    } else if (draft.size == IN_FRAGMENT) {
        fragment_prepare_next(draft.data_size);
    }
    draft.size = 0;
    return WEFT_DONE;
}

static ALWAYS_INLINE const struct cell *frame_at(struct ring *ring, const struct layout *layout,
                                                 uint64_t position)
{
    struct cell *cell = cell_at(ring, layout, position);
    uint8_t stamp = atomic_load_explicit(&cell->stamp, memory_order_acquire);
    return stamp == stamp_at(layout, position) ? cell : NULL;
}

static ALWAYS_INLINE const struct cell *next_frame(const struct shm_endpoint *endpoint)
{
    return frame_at(endpoint->in, &endpoint->layout, endpoint->consumed);
}

static ALWAYS_INLINE void hand_up(const struct shm_endpoint *endpoint, const struct cell *cell,
                                  const char *data, size_t size)
{
    shm.host->deliver(endpoint->base.peer, cell->kind, cell->header, cell->header_size, data, size);
}

static void fetch_start(const char *data, size_t size)
{
    for (size_t at = 0; at < MIN(size, KIB); at += CACHE_LINE)
        __builtin_prefetch(data + at);
}

/* A plain read may leave the sender a copy of each line, which our answer would have to take. */
static void take_over_start(const char *data, size_t size)
{
    for (size_t at = 0; at < MIN(size, KIB); at += CACHE_LINE)
        prefetch_to_write(data + at);
}

static bool is_being_written(const struct cell *cell)
{
    return cell->size == IN_SHUTTLE && atomic_load_explicit(&cell->unwritten, memory_order_acquire);
}

static NOINLINE enum delivery deliver_shuttle(struct shm_endpoint *endpoint,
                                              const struct cell *cell)
{
    uint32_t name = cell->place ^ FOREIGN_SHUTTLE, size = cell->data_size;
    if (size > SHUTTLE_SIZE || !shuttle_is_sound(endpoint, name))
        return UNSOUND;
    const char *data = shuttle_data(endpoint, name);
    enum delivery delivery = DELIVERED;
    take_over_start(data, size);
    if (endpoint->overlap.destination || is_being_written(cell))
        delivery = overlap_follow(endpoint, cell, data, size);
    else
        hand_up(endpoint, cell, data, size);
    if (delivery == DELIVERED)
        shuttle_keep(&endpoint->shuttles, name);
    return delivery;
}

static NOINLINE enum delivery deliver_fragment(const struct shm_endpoint *endpoint,
                                               const struct cell *cell)
{
    const struct layout *layout = &endpoint->layout;
    uint32_t offset = cell->place;
    size_t size = cell->data_size;
    if (offset + size > (offset ? layout->base_size : layout->spare_size))
        return UNSOUND;
    const char *data = fragment_data(endpoint->mailbox, endpoint->in, layout, offset);
    fetch_start(data, size);
    hand_up(endpoint, cell, data, size);
    return DELIVERED;
}

static ALWAYS_INLINE enum delivery deliver(struct shm_endpoint *endpoint, const struct cell *cell)
{
    size_t size = cell->size;
    if (UNLIKELY(cell->header_size + size > CELL_BYTES))
        return size == IN_SHUTTLE ? deliver_shuttle(endpoint, cell)
                                  : deliver_fragment(endpoint, cell);
    hand_up(endpoint, cell, cell->bytes + cell->header_size, size);
    return DELIVERED;
}

/* A peer that was answered last time will be again, and with as many frames: win their cells' lines
 * in the meantime. */
static ALWAYS_INLINE void prepare_answer(struct shm_endpoint *endpoint, const struct cell *question)
{
    uint64_t frames = endpoint->produced - endpoint->produced_at_drain;
    endpoint->produced_at_drain = endpoint->produced;
    if (question->size > CELL_BYTES && question->data_size > LONGEST_QUICK_QUESTION)
        return;
    uint64_t half_of_ring = 1u << (shm.layout.cell_shift - 1);
    for (uint64_t i = 0; i < MIN(MIN(frames, half_of_ring), MOST_CELLS_PREPARED); i++)
        prefetch_to_write(cell_at(endpoint->out, &shm.layout, endpoint->produced + i));
}

/* Takes at most one lap, so that one busy peer cannot keep us from the others. Says whether
 * anything happened. */
static NOINLINE bool drain(struct shm_endpoint *endpoint, const struct cell *cell)
{
    prepare_answer(endpoint, cell);
    const struct layout layout = endpoint->layout;
    struct ring *ring = endpoint->in;
    uint64_t first = endpoint->consumed, position = first, end = first + (1u << layout.cell_shift);
    enum delivery delivery;
    while (LIKELY((delivery = deliver(endpoint, cell)) == DELIVERED)) {
        endpoint->consumed = ++position;
        if (position % CELLS_PER_REPORT == 0 || cell->size == IN_FRAGMENT)
            atomic_store_explicit(&ring->consumed, position, memory_order_release);
        if (position == end || !(cell = frame_at(ring, &layout, position)))
            break;
    }
    atomic_store_explicit(&ring->consumed, position, memory_order_release);
    if (UNLIKELY(delivery == UNSOUND))
        endpoint_fail(endpoint, "its shared memory has been overwritten");
    else if (UNLIKELY(atomic_load_explicit(&ring->starved, memory_order_relaxed)))
        shm_wake(&endpoint->base);
    return delivery != STUCK || position != first;
}

bool rings_poll(void)
{
    bool happened = false;
    for (uint32_t first = 0; first < shm.endpoint_count; first += 64) {
        /* Acquire: a bit is set after the frame that it stands for. */
        uint64_t bits = atomic_load_explicit(&shm.mailbox->busy[first / 64], memory_order_acquire);
        for (; bits; bits &= bits - 1) {
            struct shm_endpoint *endpoint = shm.endpoints[first + (uint32_t)__builtin_ctzll(bits)];
            const struct cell *cell =
                LIKELY(endpoint && endpoint->in) ? next_frame(endpoint) : NULL;
            if (cell)
                happened |= drain(endpoint, cell);
        }
    }
    return happened;
}

void ring_watch(const struct shm_endpoint *endpoint)
{
    atomic_fetch_or(&shm.mailbox->busy[endpoint->number / 64], 1ull << endpoint->number % 64);
}

/* A sender may see its bit just before it is cleared, while its frame is not yet visible here. So a
 * dropped ring is looked at once more in the next sweep. As the frame may be later still, every
 * ring is looked at now and then, and before a sleep. */
static bool sweep(struct shm_endpoint *endpoint, bool all, int *watched)
{
    _Atomic uint64_t *word = &shm.mailbox->busy[endpoint->number / 64];
    uint64_t bit = 1ull << endpoint->number % 64;
    bool busy = atomic_load_explicit(word, memory_order_relaxed) & bit;
    if (!busy && !endpoint->just_dropped && !all)
        return false;
    endpoint->just_dropped = false;
    const struct cell *cell = next_frame(endpoint);
    if (cell) {
        if (!busy)
            ring_watch(endpoint);
        return !is_being_written(cell); /* if it is, its sender will wake us */
    }
    if (busy && ++*watched > RINGS_WORTH_POLLING &&
        endpoint->consumed == endpoint->consumed_at_sweep) {
        atomic_fetch_and(word, ~bit);
        endpoint->just_dropped = true;
    }
    endpoint->consumed_at_sweep = endpoint->consumed;
    return false;
}

/* Drops idle rings from the bitmap, and says whether any ring has a whole frame. */
bool rings_sweep(bool all)
{
    bool waiting = false;
    int watched = 0;
    for (uint32_t i = 0; i < shm.endpoint_count; i++)
        if (shm.endpoints[i] && shm.endpoints[i]->in)
            waiting |= sweep(shm.endpoints[i], all, &watched);
    return waiting;
}
