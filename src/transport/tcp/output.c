/* Writing frames. A link's unwritten bytes are either held for the next poll or blocked by a full
 * socket. A blocked link is written only from a poll, since that may complete its piece. */
#include "base/copy.h"
#include "base/counter.h"
#include "transport/tcp/tcp.h"

#include <errno.h>

enum {
    BURST_GAP = 20 * MICROSECOND, /* frames that are closer than this count as a burst */
    HELD_LIMIT = 16 * KIB,        /* beyond which waiting for more saves little */
};

static void set_blocked(struct tcp_link *link, bool blocked)
{
    if (blocked == link->out.blocked)
        return;
    link->out.blocked = blocked;
    tcp.blocked_count += blocked ? 1 : -1;
    if (tcp.blocked_count == (blocked ? 1 : 0))
        tcp.host->hold(blocked);
    if (blocked)
        tcp_watch_for(&link->watch, EPOLLIN | EPOLLOUT);
}

static void unhold(struct tcp_output *out)
{
    if (out->held_link.next)
        list_remove(&out->held_link);
    out->held_link.next = NULL;
}

void tcp_output_drop(struct tcp_link *link)
{
    link->out.start = link->out.end = link->out.piece_at = link->out.piece.iov_len = 0;
    unhold(&link->out);
    set_blocked(link, false);
}

static ssize_t write_socket(struct tcp_link *link)
{
    struct tcp_output *out = &link->out;
    int descriptor = link->watch.descriptor;
    counters.tcp_writes++;
    if (LIKELY(out->piece.iov_len == 0))
        return send(descriptor, out->buffer + out->start, out->end - out->start, MSG_NOSIGNAL);
    struct iovec parts[] = {{out->buffer + out->start, out->piece_at - out->start},
                            out->piece,
                            {out->buffer + out->piece_at, out->end - out->piece_at}};
    struct msghdr message = {.msg_iov = parts, .msg_iovlen = COUNT_OF(parts)};
    return sendmsg(descriptor, &message, MSG_NOSIGNAL);
}

static void consume(struct tcp_output *out, size_t size)
{
    if (out->piece.iov_len > 0 && size > out->piece_at - out->start) {
        size_t of_piece = MIN(size - (out->piece_at - out->start), out->piece.iov_len);
        out->piece.iov_base = (char *)out->piece.iov_base + of_piece;
        out->piece.iov_len -= of_piece;
        size -= of_piece;
    }
    out->start += size;
}

/* What the peer sent before it broke can still be read, so the link ends when its input does. */
static COLD void note_write_error(struct tcp_link *link)
{
    link->out.error = errno;
    shutdown(link->watch.descriptor, SHUT_RDWR);
    tcp_output_drop(link);
}

/* Says whether any byte left. */
static bool write_out(struct tcp_link *link)
{
    struct tcp_output *out = &link->out;
    ssize_t size = write_socket(link);
    if (UNLIKELY(size < 0 && errno != EAGAIN)) {
        note_write_error(link);
        return false;
    }
    size = MAX(size, 0);
    link->meter.written += (size_t)size;
    consume(out, (size_t)size);
    if (LIKELY(out->start == out->end && out->piece.iov_len == 0)) {
        tcp_output_drop(link);
    } else {
        unhold(out);
        set_blocked(link, true);
    }
    return size > 0;
}

bool tcp_output_resume(struct tcp_link *link)
{
    struct weft_completion *completion = link->out.completion;
    bool wrote = write_out(link);
    if (wrote && completion && link->out.piece.iov_len == 0) {
        link->out.completion = NULL;
        tcp_meter_stop(link);
        completion->complete(completion, true);
    }
    return wrote;
}

void tcp_output_release_held(void)
{
    while (!list_is_empty(&tcp.held))
        write_out(CONTAINER_OF(tcp.held.next, struct tcp_link, out.held_link));
}

/* The rail's link, if `size` more bytes fit in its buffer. */
static struct tcp_link *find_room(struct weft_endpoint *endpoint, size_t size)
{
    struct tcp_link *link = tcp_rail_of(endpoint)->link;
    if (UNLIKELY(!link)) {
        tcp_peer_want(tcp_rail_of(endpoint)->peer);
        return NULL;
    }
    if (UNLIKELY(link->out.end + size > TCP_BUFFER_SIZE) && !link->out.blocked)
        write_out(link);
    return LIKELY(link->out.end + size <= TCP_BUFFER_SIZE && !link->out.error) ? link : NULL;
}

static void append_lead(struct tcp_output *out, struct tcp_prefix prefix, const void *header)
{
    memcpy(out->buffer + out->end, &prefix, sizeof prefix);
    copy_bytes(out->buffer + out->end + sizeof prefix, header, prefix.header_size);
    out->end += tcp_lead_size(&prefix);
}

enum weft_result tcp_reserve(struct weft_endpoint *endpoint, size_t header_size, size_t size,
                             struct weft_frame *frame)
{
    struct tcp_prefix prefix = {TCP_COPIED, 0, (uint16_t)header_size, (uint32_t)size};
    struct tcp_link *link = find_room(endpoint, tcp_lead_size(&prefix) + size);
    if (UNLIKELY(!link))
        return WEFT_AGAIN;
    link->out.reserved = prefix;
    frame->header = link->out.header;
    frame->data = link->out.buffer + link->out.end + tcp_lead_size(&prefix);
    return WEFT_DONE;
}

/* The first frame of a burst leaves at once, since it may be alone. */
static bool continues_burst(const struct tcp_output *out)
{
    return out->end < HELD_LIMIT && tcp.host->progress_thread &&
           (out->held_link.next ||
            (out->written_in_poll == tcp.polls && clock_now() - out->written_at < BURST_GAP));
}

enum weft_result tcp_commit(struct weft_endpoint *endpoint, uint8_t kind, unsigned hints)
{
    struct tcp_link *link = tcp_rail_of(endpoint)->link;
    struct tcp_output *out = &link->out;
    out->reserved.kind = kind;
    append_lead(out, out->reserved, out->header);
    out->end += out->reserved.size;
    if (UNLIKELY(out->blocked))
        return WEFT_PENDING;
    if ((hints & WEFT_MORE) && continues_burst(out)) {
        if (!out->held_link.next)
            list_append(&tcp.held, &out->held_link);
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
    struct tcp_prefix prefix = {TCP_PIECE, kind, (uint16_t)header_size, (uint32_t)data->iov_len};
    struct tcp_link *link = find_room(endpoint, tcp_lead_size(&prefix));
    if (!link || link->out.blocked)
        return WEFT_AGAIN;
    struct tcp_output *out = &link->out;
    append_lead(out, prefix, header);
    out->piece = *data;
    out->piece_at = out->end;
    write_out(link);
    if (out->piece.iov_len == 0 && !out->error)
        return WEFT_DONE;
    out->completion = completion;
    tcp_meter_start(link);
    return WEFT_PENDING;
}

void tcp_output_say_goodbye(struct tcp_link *link)
{
    struct tcp_prefix goodbye = {.type = TCP_GOODBYE};
    if (link->out.blocked || link->out.end + sizeof goodbye > TCP_BUFFER_SIZE)
        return;
    append_lead(&link->out, goodbye, NULL);
    write_out(link);
}
