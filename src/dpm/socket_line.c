#include "dpm/socket_line.h"

#include <errno.h>
#include <sys/socket.h>

/* Raise the last digit when leaders begin to say anything else. */
#define PROTOCOL UINT64_C(0x7765667400000003)

static int account_for(ssize_t result, size_t *done)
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
static int swap(struct leader_line *base, const void *out, size_t out_size, void *in,
                size_t in_size)
{
    const struct socket_line *line = (struct socket_line *)base;
    for (size_t sent = 0, received = 0;;) {
        if (sent < out_size)
            TRY(account_for(send(line->descriptor, (const char *)out + sent, out_size - sent,
                                 MSG_DONTWAIT | MSG_NOSIGNAL),
                            &sent));
        if (received < in_size)
            TRY(account_for(
                recv(line->descriptor, (char *)in + received, in_size - received, MSG_DONTWAIT),
                &received));
        short wanted = (sent < out_size ? POLLOUT : 0) | (received < in_size ? POLLIN : 0);
        if (!wanted)
            return 0;
        if (!sockets_wait(&(struct pollfd){line->descriptor, wanted, 0}, 1, line->deadline))
            return fail(WEFT_ERR_PORT, "the other side fell silent; check that it still runs");
    }
}

struct socket_line socket_line_over(int descriptor, int64_t deadline)
{
    return (struct socket_line){{.swap = swap, .check = PROTOCOL}, descriptor, deadline};
}
