/* Writing frames. A link's unwritten bytes are either held for the next poll or blocked by a full
 * socket. A blocked link is written only from a poll, since that may complete its piece. */
#include "base/copy.h"
#include "base/counter.h"
#include "transport/tcp/tcp.h"

#include <errno.h>

enum {
    BURST_GAP = 20 * MICROSECOND, /* frames that are closer than this count as a burst */
    HELD_LIMIT = 16 * KIB,        /* beyond which waiting for more saves little */
    PARTS_PER_WRITE = 16,
};

static void set_blocked(struct tcp_link *link, bool blocked)
{
    if (blocked == link->out.blocked)
        return;
    link->out.blocked = blocked;
    tcp_hold(blocked);
    if (blocked)
        event_watch_set(&tcp.loop, &link->watch, EPOLLIN | EPOLLOUT);
}

static void hold_back(struct tcp_output *out)
{
    if (!out->held_link.next)
        list_append(&tcp.held, &out->held_link);
}

static void unhold(struct tcp_output *out)
{
    if (out->held_link.next)
        list_remove(&out->held_link);
    out->held_link.next = NULL;
}

static struct tcp_chunk *last_chunk(const struct tcp_output *out)
{
    return tcp_chunk_at(out->chunks.previous);
}

static size_t unwritten(const struct tcp_output *out)
{
    return out->queued - out->written;
}

/* Lists the first of the unwritten bytes, and returns how many parts that took. */
static size_t gather(const struct tcp_output *out, struct iovec parts[PARTS_PER_WRITE])
{
    const struct list *item = &out->chunks;
    size_t length = 0, count = 0;
    while (length < unwritten(out)) {
        item = item->previous;
        length += tcp_chunk_length(tcp_chunk_at(item));
    }
    size_t skipped = length - unwritten(out);
    for (; item != &out->chunks && count + 2 <= PARTS_PER_WRITE; item = item->next, skipped = 0) {
        struct tcp_chunk *chunk = tcp_chunk_at(item);
        size_t of_bytes = MIN(skipped, chunk->size), of_piece = skipped - of_bytes;
        if (of_bytes < chunk->size)
            parts[count++] = (struct iovec){chunk->bytes + of_bytes, chunk->size - of_bytes};
        if (of_piece < chunk->piece.iov_len)
            parts[count++] = (struct iovec){(char *)chunk->piece.iov_base + of_piece,
                                            chunk->piece.iov_len - of_piece};
    }
    return count;
}

static ssize_t write_socket(struct tcp_link *link)
{
    const struct tcp_chunk *last = last_chunk(&link->out);
    size_t size = unwritten(&link->out);
    counters.tcp_writes++;
    if (LIKELY(!last->has_piece && size <= last->size))
        return send(link->watch.descriptor, last->bytes + last->size - size, size, MSG_NOSIGNAL);
    struct iovec parts[PARTS_PER_WRITE];
    struct msghdr message = {.msg_iov = parts, .msg_iovlen = gather(&link->out, parts)};
    return sendmsg(link->watch.descriptor, &message, MSG_NOSIGNAL);
}

/* From now on the kernel answers new data with a reset, and so acknowledges no more than can still
 * be read. */
void tcp_output_break(struct tcp_link *link, int error)
{
    link->out.error = error;
    shutdown(link->watch.descriptor, SHUT_RDWR);
    unhold(&link->out);
    set_blocked(link, true);
}

/* The first that is not written in full. */
static struct iovec first_piece(const struct tcp_output *out)
{
    uint64_t end = out->released;
    LIST_FOR_EACH (item, &out->chunks) {
        const struct tcp_chunk *chunk = tcp_chunk_at(item);
        end += tcp_chunk_length(chunk);
        if (chunk->has_piece && end > out->written)
            return chunk->piece;
    }
    return (struct iovec){NULL, 0};
}

static COLD void note_write_error(struct tcp_link *link, int error)
{
    if (error == EFAULT)
        tcp_peer_blame_buffer(link->peer, first_piece(&link->out), true);
    /* A fault of our own would recur on any link. */
    if (error != EPIPE && !tcp_socket_has_ended(link->watch.descriptor))
        tcp_peer_give_up(link->peer, strerror(error));
    tcp_output_break(link, error);
}

/* Says whether any byte left. There must be some to write. */
static bool write_out(struct tcp_link *link)
{
    struct tcp_output *out = &link->out;
    ssize_t size = write_socket(link);
    if (UNLIKELY(size < 0 && errno != EAGAIN)) {
        note_write_error(link, errno);
        return false;
    }
    size = MAX(size, 0);
    link->meter.written += (size_t)size;
    out->written += (size_t)size;
    unhold(out);
    set_blocked(link, unwritten(out) > 0);
    return size > 0;
}

bool tcp_output_resume(struct tcp_link *link)
{
    struct tcp_output *out = &link->out;
    if (out->error || !write_out(link))
        return false;
    if (out->piece && out->written >= out->piece_end) {
        struct tcp_chunk *chunk = out->piece;
        struct weft_completion *completion = chunk->completion;
        out->piece = NULL;
        tcp_meter_stop(link);
        if (!link->guarded) {
            chunk->completion = NULL;
            completion->complete(completion, true);
        }
    }
    return true;
}

void tcp_output_release_held(void)
{
    while (!list_is_empty(&tcp.held))
        write_out(CONTAINER_OF(tcp.held.next, struct tcp_link, out.held_link));
}

/* How far in the link's stream the peer has confirmed. Asks it, if that is not all. */
static COLD uint64_t confirmed_by_receipts(struct tcp_link *link)
{
    struct tcp_peer *peer = link->peer;
    uint64_t end = link->out.released;
    LIST_FOR_EACH (item, &link->out.chunks) {
        if (tcp_chunk_at(item)->end_number > peer->taken)
            break;
        end += tcp_chunk_length(tcp_chunk_at(item));
    }
    if (end < link->out.queued && !peer->queried && !peer->lost) {
        peer->queried = true;
        tcp_output_signal(link, TCP_QUERY);
    }
    return MIN(end, link->out.written);
}

static uint64_t acknowledged_end(struct tcp_link *link)
{
    if (UNLIKELY(!tcp_kernel_tells_acknowledgements))
        return confirmed_by_receipts(link);
    /* The end of the handshake may be among the unacknowledged bytes. */
    size_t unacknowledged = tcp_socket_unacknowledged(link->watch.descriptor);
    return link->out.written - MIN(unacknowledged, link->out.written);
}

void tcp_output_trim(struct tcp_link *link, bool in_poll)
{
    struct tcp_output *out = &link->out;
    if (list_is_empty(&out->chunks))
        return;
    uint64_t acknowledged = acknowledged_end(link);
    while (!list_is_empty(&out->chunks)) {
        struct tcp_chunk *chunk = tcp_chunk_at(out->chunks.next);
        uint64_t end = out->released + tcp_chunk_length(chunk);
        if (end > acknowledged || (chunk->completion && !in_poll))
            break;
        out->released = end;
        list_remove(&chunk->link);
        tcp_chunk_finish(chunk, true);
    }
}

void tcp_output_surrender(struct tcp_link *link, struct list *chunks)
{
    tcp_chunks_move(chunks, &link->out.chunks);
    unhold(&link->out);
    set_blocked(link, false);
}

void tcp_output_adopt(struct tcp_link *link, struct list *chunks)
{
    size_t length = tcp_chunks_move(&link->out.chunks, chunks);
    if (length == 0)
        return;
    counters.tcp_resent_bytes += length;
    link->out.queued += length;
    unhold(&link->out);
    set_blocked(link, true);
    tcp_health_watch();
}

static bool fits(const struct tcp_output *out, size_t size)
{
    return !list_is_empty(&out->chunks) && !last_chunk(out)->has_piece &&
           last_chunk(out)->size + size <= TCP_CHUNK_SIZE;
}

static NOINLINE bool add_chunk(struct tcp_link *link)
{
    tcp_output_trim(link, false);
    struct tcp_chunk *chunk = tcp_chunk_create();
    if (!chunk) {
        tcp_peer_give_up(link->peer, "out of memory");
        tcp_peer_want(link->peer);
        return false;
    }
    list_append(&link->out.chunks, &chunk->link);
    tcp_health_watch();
    return true;
}

/* The rail's link, if `size` more bytes fit in its last chunk. Two chunks may wait to be written.
 */
static struct tcp_link *find_room(struct weft_endpoint *endpoint, size_t size)
{
    struct tcp_link *link = tcp_rail_of(endpoint)->link;
    if (UNLIKELY(!link)) {
        tcp_peer_want(tcp_rail_of(endpoint)->peer);
        return NULL;
    }
    struct tcp_output *out = &link->out;
    if (UNLIKELY(out->error))
        return NULL;
    if (LIKELY(fits(out, size)))
        return link;
    bool backed_up = out->blocked && unwritten(out) > tcp_chunk_length(last_chunk(out));
    return !backed_up && add_chunk(link) ? link : NULL;
}

/* Adds a frame to the last chunk, in which `data_size` bytes of its data are in place already. */
static void append(struct tcp_output *out, const struct tcp_prefix *prefix, const void *header,
                   size_t data_size)
{
    struct tcp_chunk *chunk = last_chunk(out);
    memcpy(chunk->bytes + chunk->size, prefix, sizeof *prefix);
    copy_bytes(chunk->bytes + chunk->size + sizeof *prefix, header, prefix->header_size);
    chunk->size += tcp_lead_size(prefix) + data_size;
    out->queued += tcp_lead_size(prefix) + data_size;
}

enum weft_result tcp_reserve(struct weft_endpoint *endpoint, size_t header_size, size_t size,
                             struct weft_frame *frame)
{
    struct tcp_prefix prefix = {TCP_COPIED, 0, (uint16_t)header_size, (uint32_t)size, 0};
    struct tcp_link *link = find_room(endpoint, tcp_lead_size(&prefix) + size);
    if (UNLIKELY(!link))
        return WEFT_AGAIN;
    struct tcp_chunk *chunk = last_chunk(&link->out);
    link->out.reserved = prefix;
    frame->header = link->out.header;
    frame->data = chunk->bytes + chunk->size + tcp_lead_size(&prefix);
    return WEFT_DONE;
}

/* The first frame of a burst leaves at once, since it may be alone. */
static bool continues_burst(const struct tcp_output *out)
{
    return unwritten(out) < HELD_LIMIT && tcp.host->progress_thread &&
           (out->held_link.next ||
            (out->written_in_poll == tcp.polls && clock_now() - out->written_at < BURST_GAP));
}

enum weft_result tcp_commit(struct weft_endpoint *endpoint, uint8_t kind, unsigned hints)
{
    struct tcp_link *link = tcp_rail_of(endpoint)->link;
    struct tcp_output *out = &link->out;
    struct tcp_prefix prefix = out->reserved;
    prefix.kind = kind;
    prefix.number = link->peer->next_number++;
    append(out, &prefix, out->header, prefix.size);
    last_chunk(out)->end_number = prefix.number + 1;
    if (UNLIKELY(out->blocked))
        return WEFT_PENDING;
    if ((hints & WEFT_MORE) && continues_burst(out)) {
        hold_back(out);
        return WEFT_PENDING;
    }
    write_out(link);
    if (hints & WEFT_MORE) {
        out->written_in_poll = tcp.polls;
        out->written_at = clock_now();
    }
    return out->blocked ? WEFT_PENDING : WEFT_DONE;
}

enum weft_result tcp_send(struct weft_endpoint *endpoint, uint8_t kind, const void *header,
                          size_t header_size, const struct iovec *data,
                          struct weft_completion *completion)
{
    struct tcp_prefix prefix = {TCP_PIECE, kind, (uint16_t)header_size, (uint32_t)data->iov_len, 0};
    struct tcp_link *link = tcp_rail_of(endpoint)->link;
    if ((link && link->out.blocked) || !(link = find_room(endpoint, tcp_lead_size(&prefix))))
        return WEFT_AGAIN;
    struct tcp_output *out = &link->out;
    struct tcp_chunk *chunk = last_chunk(out);
    chunk->piece_number = prefix.number = link->peer->next_number++;
    append(out, &prefix, header, 0);
    chunk->end_number = prefix.number + 1;
    chunk->has_piece = true;
    chunk->piece = *data;
    out->queued += data->iov_len;
    write_out(link);
    if (!out->blocked && !link->guarded)
        return WEFT_DONE;
    chunk->completion = completion;
    if (out->blocked) {
        out->piece = chunk;
        out->piece_end = out->queued;
        tcp_meter_start(link);
    }
    return WEFT_PENDING;
}

static bool append_empty(struct tcp_link *link, enum tcp_frame_type type)
{
    const struct tcp_peer *peer = link->peer;
    struct tcp_prefix prefix = {
        .type = type, .number = type == TCP_TALLY ? peer->next_number : peer->arrivals.next};
    if (link->out.error || !(fits(&link->out, sizeof prefix) || add_chunk(link)))
        return false;
    append(&link->out, &prefix, NULL, 0);
    return true;
}

void tcp_output_signal(struct tcp_link *link, enum tcp_frame_type type)
{
    if (append_empty(link, type) && !link->out.blocked)
        hold_back(&link->out);
}

void tcp_output_say_goodbye(struct tcp_link *link)
{
    if (!link->out.blocked && append_empty(link, TCP_GOODBYE))
        write_out(link);
}
