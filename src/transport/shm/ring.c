/* Writing and reading the single-writer rings. Neither side uses a fence or an atomic
 * read-modify-write while the other one is polling. */
#include "transport/shm/ring.h"

#include "base/copy.h"

#include <assert.h>
#include <sys/eventfd.h>
#include <unistd.h>

/* With more rings than this to poll, the idle ones are dropped from the control block's bitmap. */
enum { RINGS_WORTH_POLLING = 8 };

enum { PREFETCH_CELL_LIMIT = 64 };

/* After a longer incoming frame, the peer's polls take a prefetched cell back before it is
 * written. */
enum { PREFETCH_REPLY_LIMIT = 512 };

/* A sender with a full ring polls the count of consumed cells, which makes each store to it slow.
 */
enum { CELLS_PER_REPORT = 16 };

static char *fragment_data(struct shm_control_block *segment, struct shm_ring *ring,
                           const struct shm_layout *layout, uint32_t offset)
{
    return offset ? (char *)segment + offset : (char *)ring + spare_offset(layout);
}

void shm_wake(struct weft_endpoint *base)
{
    struct shm_endpoint *endpoint = (struct shm_endpoint *)base;
    struct shm_control_block *control = endpoint->control;
    if (UNLIKELY(!control))
        shm_listener_poll_if_signalled(shm_owner(endpoint));
    else if (UNLIKELY(atomic_load_explicit(&control->asleep, memory_order_relaxed)) &&
             atomic_exchange(&control->asleep, 0))
        eventfd_write(endpoint->doorbell, 1);
}

/* Makes sure that the peer will poll our ring. */
NOINLINE void shm_ring_notify(struct shm_endpoint *endpoint)
{
    if (LIKELY(endpoint->control) &&
        UNLIKELY(!(atomic_load_explicit(endpoint->busy_word, memory_order_relaxed) &
                   endpoint->busy_bit)))
        atomic_fetch_or(endpoint->busy_word, endpoint->busy_bit);
    shm_wake(&endpoint->base);
}

static void set_needs_space(struct shm_endpoint *endpoint, bool needs_space)
{
    if (endpoint->needs_space != needs_space)
        atomic_store_explicit(&endpoint->out->needs_space, needs_space, memory_order_relaxed);
    endpoint->needs_space = needs_space;
}

size_t shm_ring_first_bytes(void)
{
    return MIN(spare_offset(&shm.layout), (size_t)getpagesize());
}

/* Most pairs exchange few frames, so a ring starts with one page. The receiver polls the cell after
 * the last frame, so the rest is backed before that page's last cell is written. Says whether the
 * first page still has room. */
static COLD bool find_room_in_new_ring(struct shm_endpoint *endpoint)
{
    size_t backed = shm_ring_first_bytes(), rest = spare_offset(&shm.layout) - backed;
    uint64_t last_cell = (backed - sizeof(struct shm_ring)) / sizeof(struct shm_cell) - 1;
    if (rest > 0 && endpoint->produced < last_cell) {
        endpoint->room_until = last_cell;
        return true;
    }
    if (rest > 0 && !shm_segment_back(endpoint->ring_offset + backed, rest))
        shm_abort_job("grow a ring in shared memory");
    endpoint->ring_backed = true;
    return false;
}

static NOINLINE bool find_room(struct shm_endpoint *endpoint)
{
    if (!endpoint->hello_sent)
        return false;
    if (UNLIKELY(!endpoint->ring_backed) && find_room_in_new_ring(endpoint))
        return true;
    /* Acquire: the receiver has finished reading the cells that we are about to overwrite. */
    uint64_t consumed = atomic_load_explicit(&endpoint->out->consumed, memory_order_acquire);
    endpoint->room_until = consumed + (1u << shm.layout.cell_shift);
    set_needs_space(endpoint, endpoint->produced == endpoint->room_until);
    return !endpoint->needs_space;
}

/* NULL while the peer has cells to consume. */
static char *find_data_buffer(struct shm_endpoint *endpoint, size_t size)
{
    struct shm_instance *instance = shm_owner(endpoint);
    instance->staged_cell.place = shm_bounce_take(endpoint, size);
    if (instance->staged_cell.place) {
        instance->staged_cell.size = IN_BOUNCE_BUFFER;
        return shm_bounce_data(endpoint, instance->staged_cell.place);
    }
    const struct shm_fragment *fragment = shm_fragment_take(endpoint, size);
    if (!fragment)
        return NULL;
    instance->staged_cell.size = IN_FRAGMENT;
    instance->staged_cell.place = fragment->offset;
    return fragment_data(instance->control, endpoint->out, &shm.layout, fragment->offset);
}

/* The receiver is polling the real cell, so a store to it now would delay the stores of the
 * data. Its line is only prefetched, and arrives while the data is written. */
static NOINLINE enum weft_result reserve_outside(struct shm_endpoint *endpoint, size_t header_size,
                                                 size_t size, struct weft_frame *frame)
{
    struct shm_instance *instance = shm_owner(endpoint);
    *frame = (struct weft_frame){instance->staged_cell.header, find_data_buffer(endpoint, size)};
    set_needs_space(endpoint, !frame->data);
    prefetch_to_write(cell_at(endpoint->out, &shm.layout, endpoint->produced));
    instance->staged_cell.label = (uint16_t)(header_size / 4);
    instance->staged_cell.data_size = (uint32_t)size;
    return frame->data ? WEFT_DONE : WEFT_AGAIN;
}

enum weft_result shm_reserve(struct weft_endpoint *base, size_t header_size, size_t size,
                             struct weft_frame *frame)
{
    struct shm_endpoint *endpoint = (struct shm_endpoint *)base;
    assert(shm_owner(endpoint)->staged_cell.size == 0 && size <= base->frame_limit);
    assert(header_size <= WEFT_HEADER_LIMIT && header_size % 4 == 0);
    if (UNLIKELY(endpoint->produced == endpoint->room_until) && !find_room(endpoint))
        return WEFT_AGAIN;
    struct shm_cell *cell = shm_ring_reserve_cell(base, header_size, size);
    if (!cell)
        return reserve_outside(endpoint, header_size, size, frame);
    *frame = (struct weft_frame){cell->header, cell->bytes + header_size};
    return WEFT_DONE;
}

/* If so, the peer has that frame to copy meanwhile, and a pipelined copy would only cost. */
static bool follows_long_frame(const struct shm_endpoint *endpoint)
{
    return endpoint->produced_with_long > endpoint->produced_at_drain;
}

void shm_fill(struct weft_endpoint *base, void *to, const void *from, size_t size)
{
    struct shm_endpoint *endpoint = (struct shm_endpoint *)base;
    if (shm_owner(endpoint)->staged_cell.size != IN_BOUNCE_BUFFER)
        copy_adaptively(&endpoint->fill_tuner, STAGING_BUFFER, to, from, size);
    else if (size > SHM_PIPELINE_THRESHOLD && !follows_long_frame(endpoint))
        shm_pipeline_write_head(shm_owner(endpoint), to, NULL, from, size);
    else
        copy_piece(to, from, size);
    if (size > SHM_PIPELINE_THRESHOLD)
        endpoint->produced_with_long = endpoint->produced + 1;
}

void shm_fill_by_packing(struct weft_endpoint *base, void *to, shm_packer *pack, const void *source,
                         size_t size)
{
    struct shm_instance *instance = shm_owner((struct shm_endpoint *)base);
    if (instance->staged_cell.size == IN_BOUNCE_BUFFER)
        shm_pipeline_write_head(instance, to, pack, source, size);
    else
        pack(source, 0, to, size);
}

enum weft_result shm_commit(struct weft_endpoint *base, uint16_t kind, unsigned hints)
{
    (void)hints;
    struct shm_endpoint *endpoint = (struct shm_endpoint *)base;
    struct shm_instance *instance = shm_owner(endpoint);
    struct shm_cell *cell = cell_at(endpoint->out, &shm.layout, endpoint->produced);
    assert(endpoint->produced < endpoint->room_until);
    if (instance->staged_cell.size == 0) {
        shm_ring_publish(base, cell, kind);
        return WEFT_DONE;
    }
    memcpy(cell, &instance->staged_cell, offsetof(struct shm_cell, lap));
    shm_ring_publish(base, cell, kind);
    uint32_t unwritten =
        atomic_load_explicit(&instance->staged_cell.unwritten, memory_order_relaxed);
    if (unwritten > 0) {
        shm_pipeline_write_rest(instance, cell, unwritten);
        atomic_store_explicit(&instance->staged_cell.unwritten, 0, memory_order_relaxed);
        atomic_signal_fence(memory_order_seq_cst); /* as in shm_ring_publish */
        shm_ring_notify(endpoint);
    } else if (instance->staged_cell.size == IN_FRAGMENT) {
        shm_fragment_prefetch_next(instance, instance->staged_cell.data_size);
    }
    instance->staged_cell.size = 0;
    return WEFT_DONE;
}

static ALWAYS_INLINE const struct shm_cell *
frame_at(struct shm_ring *ring, const struct shm_layout *layout, uint64_t position)
{
    struct shm_cell *cell = cell_at(ring, layout, position);
    uint8_t lap = atomic_load_explicit(&cell->lap, memory_order_acquire);
    return lap == lap_at(layout, position) ? cell : NULL;
}

static ALWAYS_INLINE const struct shm_cell *next_frame(const struct shm_endpoint *endpoint)
{
    return frame_at(endpoint->in, &endpoint->layout, endpoint->consumed);
}

static ALWAYS_INLINE void deliver_to_host(const struct shm_endpoint *endpoint,
                                          const struct shm_cell *cell, const char *data,
                                          size_t size)
{
    shm.host->deliver(endpoint->base.peer, cell_kind(cell), cell->header, cell_header_size(cell),
                      data, size);
}

static void prefetch_for_reading(const char *data, size_t size)
{
    for (size_t at = 0; at < MIN(size, KIB); at += CACHE_LINE)
        __builtin_prefetch(data + at);
}

/* A plain read may leave the sender a copy of each line, which our reply would have to
 * invalidate. */
static void prefetch_for_ownership(const char *data, size_t size)
{
    for (size_t at = 0; at < MIN(size, KIB); at += CACHE_LINE)
        prefetch_to_write(data + at);
}

static bool is_being_written(const struct shm_cell *cell)
{
    return cell->size == IN_BOUNCE_BUFFER &&
           atomic_load_explicit(&cell->unwritten, memory_order_acquire);
}

static NOINLINE enum shm_delivery deliver_bounce_buffer(struct shm_endpoint *endpoint,
                                                        const struct shm_cell *cell)
{
    uint32_t id = cell->place ^ BOUNCE_IN_PEER, size = cell->data_size;
    if (size > BOUNCE_SIZE || !shm_bounce_is_valid(endpoint, id))
        return SHM_CORRUPT;
    const char *data = shm_bounce_data(endpoint, id);
    enum shm_delivery delivery = SHM_DELIVERED;
    prefetch_for_ownership(data, size);
    struct shm_bounce_buffers *buffers = &endpoint->bounce_buffers;
    buffers->being_read = id;
    if (endpoint->pipeline.is_begun || is_being_written(cell))
        delivery = shm_pipeline_read(endpoint, cell, data, size);
    else
        deliver_to_host(endpoint, cell, data, size);
    if (delivery == SHM_DELIVERED && buffers->being_read) /* else it has been lent */
        shm_bounce_keep(buffers, id);
    buffers->being_read = 0;
    return delivery;
}

static NOINLINE enum shm_delivery deliver_fragment(const struct shm_endpoint *endpoint,
                                                   const struct shm_cell *cell)
{
    const struct shm_layout *layout = &endpoint->layout;
    uint32_t offset = cell->place;
    size_t size = cell->data_size;
    if (offset + size > (offset ? layout->base_size : layout->spare_size))
        return SHM_CORRUPT;
    const char *data = fragment_data(endpoint->control, endpoint->in, layout, offset);
    prefetch_for_reading(data, size);
    deliver_to_host(endpoint, cell, data, size);
    return SHM_DELIVERED;
}

static ALWAYS_INLINE enum shm_delivery deliver(struct shm_endpoint *endpoint,
                                               const struct shm_cell *cell)
{
    size_t size = cell->size;
    if (UNLIKELY(cell_header_size(cell) + size > CELL_BYTES))
        return size == IN_BOUNCE_BUFFER ? deliver_bounce_buffer(endpoint, cell)
                                        : deliver_fragment(endpoint, cell);
    deliver_to_host(endpoint, cell, cell->bytes + cell_header_size(cell), size);
    return SHM_DELIVERED;
}

/* A peer that got a reply last time is likely to get one again, of as many frames. So prefetch
 * their cells for writing. */
static ALWAYS_INLINE void prefetch_reply_cells(struct shm_endpoint *endpoint,
                                               const struct shm_cell *incoming)
{
    uint64_t frames = endpoint->produced - endpoint->produced_at_drain;
    endpoint->produced_at_drain = endpoint->produced;
    if (incoming->size > CELL_BYTES && incoming->data_size > PREFETCH_REPLY_LIMIT)
        return;
    uint64_t half_of_ring = 1u << (shm.layout.cell_shift - 1);
    for (uint64_t i = 0; i < MIN(MIN(frames, half_of_ring), PREFETCH_CELL_LIMIT); i++)
        prefetch_to_write(cell_at(endpoint->out, &shm.layout, endpoint->produced + i));
}

static bool is_long(const struct shm_cell *cell)
{
    return cell->size > CELL_BYTES && cell->data_size > SHM_PIPELINE_THRESHOLD;
}

/* Takes at most one lap, so that one busy peer cannot keep us from the others. Says whether
 * anything happened. */
static NOINLINE bool drain(struct shm_endpoint *endpoint, const struct shm_cell *cell)
{
    prefetch_reply_cells(endpoint, cell);
    shm_partnership_note_frame(&shm_owner(endpoint)->partnership, endpoint->number);
    const struct shm_layout layout = endpoint->layout;
    struct shm_ring *ring = endpoint->in;
    uint64_t first = endpoint->consumed, position = first, end = first + (1u << layout.cell_shift);
    enum shm_delivery delivery;
    while (LIKELY((delivery = deliver(endpoint, cell)) == SHM_DELIVERED)) {
        endpoint->consumed = ++position;
        if (position % CELLS_PER_REPORT == 0 || cell->size == IN_FRAGMENT)
            atomic_store_explicit(&ring->consumed, position, memory_order_release);
        if (position == end || !(cell = frame_at(ring, &layout, position)))
            break;
        /* For a peer that has failed, this may be the last poll. */
        if (UNLIKELY(is_long(cell)) && shm_owner(endpoint)->has_data_to_send && !endpoint->failure)
            break;
    }
    atomic_store_explicit(&ring->consumed, position, memory_order_release);
    if (UNLIKELY(delivery == SHM_CORRUPT))
        shm_endpoint_fail(endpoint, "its shared memory has been overwritten");
    else if (UNLIKELY(atomic_load_explicit(&ring->needs_space, memory_order_relaxed)))
        shm_wake(&endpoint->base);
    return delivery != SHM_NOT_READY || position != first;
}

bool shm_rings_poll(struct shm_instance *instance)
{
    bool happened = false;
    for (uint32_t first = 0; first < instance->endpoint_count; first += 64) {
        /* Acquire: a bit is set after the frame that it stands for. */
        uint64_t bits =
            atomic_load_explicit(&instance->control->busy[first / 64], memory_order_acquire);
        for (; bits; bits &= bits - 1) {
            struct shm_endpoint *endpoint =
                instance->endpoints[first + (uint32_t)__builtin_ctzll(bits)];
            const struct shm_cell *cell =
                LIKELY(endpoint && endpoint->in) ? next_frame(endpoint) : NULL;
            if (cell)
                happened |= drain(endpoint, cell);
        }
    }
    instance->has_data_to_send = false;
    return happened;
}

void shm_ring_mark_busy(const struct shm_endpoint *endpoint)
{
    atomic_fetch_or(&shm_owner(endpoint)->control->busy[endpoint->number / 64],
                    1ull << endpoint->number % 64);
}

/* A sender may see its bit just before it is cleared, while its frame is not yet visible here. So a
 * dropped ring is looked at once more in the next scan. As the frame may be later still, every
 * ring is looked at now and then, and before a sleep. */
static bool scan_ring(struct shm_endpoint *endpoint, bool all, int *polled)
{
    _Atomic uint64_t *word = &shm_owner(endpoint)->control->busy[endpoint->number / 64];
    uint64_t bit = 1ull << endpoint->number % 64;
    bool busy = atomic_load_explicit(word, memory_order_relaxed) & bit;
    if (!busy && !endpoint->just_dropped && !all)
        return false;
    endpoint->just_dropped = false;
    const struct shm_cell *cell = next_frame(endpoint);
    if (cell) {
        if (!busy)
            shm_ring_mark_busy(endpoint);
        return !is_being_written(cell); /* if it is, its sender will wake us */
    }
    if (busy && ++*polled > RINGS_WORTH_POLLING &&
        endpoint->consumed == endpoint->consumed_at_scan) {
        atomic_fetch_and(word, ~bit);
        endpoint->just_dropped = true;
    }
    endpoint->consumed_at_scan = endpoint->consumed;
    return false;
}

/* Drops idle rings from the bitmap, and says whether any ring has a whole frame. */
bool shm_rings_scan(struct shm_instance *instance, bool all)
{
    bool waiting = false;
    int polled = 0;
    for (uint32_t i = 0; i < instance->endpoint_count; i++)
        if (instance->endpoints[i] && instance->endpoints[i]->in)
            waiting |= scan_ring(instance->endpoints[i], all, &polled);
    return waiting;
}
