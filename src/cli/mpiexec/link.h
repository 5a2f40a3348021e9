/* Messages over a stream, without ever blocking. */
#pragma once

#include "boot/protocol.h"
#include "cli/mpiexec/loop.h"
#include "cli/mpiexec/support.h"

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
    /* Optional: takes what precedes the first message out of `input`; true once it all has come. */
    bool (*greeted)(struct link *link);
    size_t message_limit;

    bool open;
    struct watch reader, writer; /* the writer is unused if one descriptor serves both ways */
    struct buffer input, output;
};

/* Takes over non-blocking descriptors, which may be the same. */
void link_open(struct link *link, int input, int output);
void link_close(struct link *link);

/* Does nothing if the link is closed. Never calls back. */
void link_send(struct link *link, const struct message *message);

/* Handles all that has arrived by now. */
void link_drain(struct link *link);
