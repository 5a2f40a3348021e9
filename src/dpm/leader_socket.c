#include "dpm/leader_socket.h"

#include <errno.h>
#include <sys/socket.h>

/* Raise the last digit whenever the messages between leaders change. */
#define PROTOCOL UINT64_C(0x7765667400000003)

static int count_transferred(ssize_t result, size_t *done)
{
    if (result > 0)
        *done += result;
    else if (result == 0)
        return fail(WEFT_ERR_PORT, "the other side hung up; see its messages for the cause");
    else if (errno != EAGAIN && errno != EINTR)
        return fail(WEFT_ERR_PORT, "the socket to the other side failed (%m); check that it is "
                                   "connected, and that the other side still runs");
    return 0;
}

/* Both directions go on at once, since the other leader sends before it reads, too. */
static int sendrecv(struct leader_channel *base, const void *out, size_t out_size, void *in,
                    size_t in_size)
{
    const struct leader_socket *channel = (struct leader_socket *)base;
    for (size_t sent = 0, received = 0;;) {
        if (sent < out_size)
            TRY(count_transferred(send(channel->descriptor, (const char *)out + sent,
                                       out_size - sent, MSG_DONTWAIT | MSG_NOSIGNAL),
                                  &sent));
        if (received < in_size)
            TRY(count_transferred(
                recv(channel->descriptor, (char *)in + received, in_size - received, MSG_DONTWAIT),
                &received));
        short wanted = (sent < out_size ? POLLOUT : 0) | (received < in_size ? POLLIN : 0);
        if (!wanted)
            return 0;
        if (!sockets_wait(&(struct pollfd){channel->descriptor, wanted, 0}, 1, channel->deadline))
            return fail(WEFT_ERR_PORT, "the other side fell silent; check that it still runs");
    }
}

struct leader_socket leader_socket_over(int descriptor, int64_t deadline)
{
    return (struct leader_socket){{.sendrecv = sendrecv, .check = PROTOCOL}, descriptor, deadline};
}
