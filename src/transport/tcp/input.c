/* Reading frames. Copied frames are delivered from the link's buffer, and the data of a piece goes
 * straight to its place. */
#include "base/copy.h"
#include "transport/tcp/tcp.h"

#include <errno.h>
#include <stdlib.h>

enum {
    /* How far to read into what may turn out to be a piece, whose data must then be copied. */
    READ_AHEAD = 20 * KIB,
    READ_AHEAD_OF_PIECE = sizeof(struct tcp_prefix) + WEFT_HEADER_LIMIT,
};

static void finish_piece(struct tcp_link *link)
{
    struct tcp_input *in = &link->in;
    struct weft_peer *owner = link->peer->owner;
    if (!in->unplaced) {
        tcp.host->placed(owner, in->prefix.kind, in->header, in->prefix.size);
        return;
    }
    tcp.host->deliver(owner, in->prefix.kind, in->header, in->prefix.header_size, in->unplaced,
                      in->prefix.size);
    free(in->unplaced);
    in->unplaced = NULL;
}

static void note_filled(struct tcp_link *link, size_t size)
{
    struct iovec *missing = &link->in.missing;
    missing->iov_base = (char *)missing->iov_base + size;
    missing->iov_len -= size;
    if (missing->iov_len == 0)
        finish_piece(link);
}

/* `size` bytes of its data are here already. False if memory has run out. */
static bool begin_piece(struct tcp_link *link, const char *data, size_t size)
{
    struct tcp_input *in = &link->in;
    void *place = tcp.host->place(link->peer->owner, in->prefix.kind, in->header,
                                  in->prefix.header_size, in->prefix.size);
    if (!place)
        place = in->unplaced = malloc(MAX(in->prefix.size, 1));
    if (!place)
        return false;
    memcpy(place, data, size);
    in->missing = (struct iovec){place, in->prefix.size};
    note_filled(link, size);
    return true;
}

/* Handles the frames in the buffer and keeps the start of an incomplete one. Returns why the link
 * must end, or NULL. */
static const char *handle_frames(struct tcp_link *link)
{
    struct tcp_input *in = &link->in;
    const char *at = in->buffer, *end = in->buffer + in->size;
    while ((size_t)(end - at) >= sizeof in->prefix) {
        memcpy(&in->prefix, at, sizeof in->prefix);
        if (UNLIKELY(!tcp_prefix_is_valid(&in->prefix)))
            return "it carried a bad frame";
        size_t lead = tcp_lead_size(&in->prefix), left = (size_t)(end - at);
        if (left < lead + (in->prefix.type == TCP_PIECE ? 0 : in->prefix.size))
            break;
        copy_bytes(in->header, at + sizeof in->prefix, in->prefix.header_size);
        size_t size = MIN(in->prefix.size, left - lead);
        if (LIKELY(in->prefix.type == TCP_COPIED)) {
            tcp.host->deliver(link->peer->owner, in->prefix.kind, in->header,
                              in->prefix.header_size, at + lead, size);
        } else if (in->prefix.type == TCP_GOODBYE) {
            link->peer->leaving = true;
            return "goodbye";
        } else if (!begin_piece(link, at + lead, size)) {
            return "out of memory";
        }
        at += lead + size;
    }
    in->size = (size_t)(end - at);
    if (in->size > 0 && at != in->buffer)
        memmove(in->buffer, at, in->size);
    return NULL;
}

static ssize_t read_socket(struct tcp_link *link)
{
    struct tcp_input *in = &link->in;
    if (LIKELY(in->missing.iov_len == 0)) {
        size_t room = in->size == 0 ? READ_AHEAD : TCP_BUFFER_SIZE - in->size;
        return recv(link->watch.descriptor, in->buffer + in->size, room, 0);
    }
    struct iovec parts[] = {in->missing, {in->buffer, READ_AHEAD_OF_PIECE}};
    struct msghdr message = {.msg_iov = parts, .msg_iovlen = COUNT_OF(parts)};
    return recvmsg(link->watch.descriptor, &message, 0);
}

bool tcp_input_read(struct tcp_link *link)
{
    struct tcp_input *in = &link->in;
    ssize_t size = read_socket(link);
    if (size < 0 && LIKELY(errno == EAGAIN))
        return false;
    const char *ending;
    if (UNLIKELY(size <= 0)) {
        int error = size < 0 ? errno : link->out.error;
        ending = error ? strerror(error) : "closed by the other side";
    } else {
        size_t of_piece = MIN((size_t)size, in->missing.iov_len);
        if (of_piece > 0)
            note_filled(link, of_piece);
        in->size += (size_t)size - of_piece;
        ending = handle_frames(link);
    }
    if (UNLIKELY(ending != NULL))
        tcp_peer_lose_link(link, ending);
    return true;
}
