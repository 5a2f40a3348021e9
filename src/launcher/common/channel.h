/* A channel carries launcher messages over a stream, without ever blocking.
 *
 * A channel between agents is resumable: it keeps what it has sent until a heartbeat acknowledges
 * that, and so can go on over another stream with nothing lost or repeated. */
#pragma once

#include "bootstrap/launcher_protocol.h"
#include "launcher/common/byte_queue.h"
#include "launcher/common/fatal.h"
#include "launcher/common/main_loop.h"

enum { CHANNEL_MESSAGE_LIMIT = 64 * MIB };

/* About where a list that grows with the job is cut into messages. */
enum { CHANNEL_PIECE_SIZE = MIB };

struct launcher_message {
    enum launcher_message_type type;
    int from, to;
    const char *body; /* not aligned; valid while the message is being handled */
    size_t size;
};

/* Copies a body of a fixed size. False if the message has another size. */
bool launcher_message_read(const struct launcher_message *message, void *body, size_t size);

struct launcher_channel {
    /* False for a message that must not come this way, which closes the channel. */
    bool (*received)(struct launcher_channel *channel, const struct launcher_message *message);
    /* The other end has gone, or has sent nonsense. The channel is closed by now. */
    void (*lost)(struct launcher_channel *channel);
    /* Optional, in place of `lost`: the stream has ended, and the channel waits for
     * channel_move. */
    void (*broke)(struct launcher_channel *channel);
    /* Optional: takes what precedes the first message out of `input`; true once it all has come. */
    bool (*read_banner)(struct launcher_channel *channel);
    size_t message_limit;
    bool resumable;

    bool open, broken;
    struct event_watch reader, writer; /* the writer is unused if one descriptor serves both ways */
    struct byte_queue input, output;

    /* Of a resumable channel. Positions count the bytes of its messages. */
    struct byte_queue unacked; /* written, and ahead of `output` */
    uint64_t acked;            /* the position of its front */
    uint64_t received_size, last_ack_sent;
    uint64_t repeats; /* bytes to come that have been received before */
};

/* Takes over non-blocking descriptors, which may be the same. */
void channel_open(struct launcher_channel *channel, int input, int output);
void channel_close(struct launcher_channel *channel);

/* Does nothing if the channel is closed. Never calls back. */
void channel_send(struct launcher_channel *channel, const struct launcher_message *message);

/* Sends a heartbeat, or else some of what waits. The only call that another thread may make. */
void channel_send_heartbeat(struct launcher_channel *channel);

/* How many bytes wait to be written. */
size_t channel_backlog(const struct launcher_channel *channel);

/* How far one end has come. */
struct channel_position {
    uint64_t received, resends_from;
};

struct channel_position channel_position(const struct launcher_channel *channel);

/* Goes on over a socket, whose other end is at `other`. The end that moves first gives NULL. The
 * old descriptors become the caller's. False, with nothing done, if the position is impossible. */
bool channel_move(struct launcher_channel *channel, int descriptor,
                  const struct channel_position *other);

/* Stops using the stream, as its end does if the channel has `broke`. What is sent then waits. */
void channel_break(struct launcher_channel *channel);

/* Handles all that has arrived by now. */
void channel_drain(struct launcher_channel *channel);
