/* Messages over a stream, without ever blocking.
 *
 * A link between agents is lasting: it keeps what it has sent until a heartbeat confirms that, and
 * so can go on over another stream with nothing lost or repeated. */
#pragma once

#include "bootstrap/launcher_protocol.h"
#include "launcher/common/loop.h"
#include "launcher/common/support.h"

enum { LINK_MESSAGE_LIMIT = 64 * MIB };

struct message {
    enum message_type type;
    int from, to;
    const char *body; /* not aligned; valid while the message is being handled */
    size_t size;
};

/* Copies a body of a fixed size. False if the message has another size. */
bool message_read(const struct message *message, void *body, size_t size);

struct link {
    /* False for a message that must not come this way, which closes the link. */
    bool (*received)(struct link *link, const struct message *message);
    /* The other end has gone, or has sent nonsense. The link is closed by now. */
    void (*lost)(struct link *link);
    /* Optional, in place of `lost`: the stream has ended, and the link waits for link_move. */
    void (*broke)(struct link *link);
    /* Optional: takes what precedes the first message out of `input`; true once it all has come. */
    bool (*greeted)(struct link *link);
    size_t message_limit;
    bool lasting;

    bool open, broken;
    struct event_watch reader, writer; /* the writer is unused if one descriptor serves both ways */
    struct buffer input, output;

    /* Of a lasting link. Positions count the bytes of its messages. */
    struct buffer unconfirmed; /* written, and ahead of `output` */
    uint64_t confirmed;        /* the position of its front */
    uint64_t received_size, told_size;
    uint64_t repeats; /* bytes to come that have been received before */
};

/* Takes over non-blocking descriptors, which may be the same. */
void link_open(struct link *link, int input, int output);
void link_close(struct link *link);

/* Does nothing if the link is closed. Never calls back. */
void link_send(struct link *link, const struct message *message);

/* Sends a heartbeat, or else some of what waits. The only call that another thread may make. */
void link_beat(struct link *link);

/* How many bytes wait to be written. */
size_t link_backlog(const struct link *link);

/* How far one end has come. */
struct link_position {
    uint64_t received, resends_from;
};

struct link_position link_position(const struct link *link);

/* Goes on over a socket, whose other end is at `other`. The end that moves first gives NULL. The
 * old descriptors become the caller's. False, with nothing done, if the position is impossible. */
bool link_move(struct link *link, int descriptor, const struct link_position *other);

/* Stops using the stream, as its end does if the link has `broke`. What is sent then waits. */
void link_break(struct link *link);

/* Handles all that has arrived by now. */
void link_drain(struct link *link);
