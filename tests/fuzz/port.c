/* What another job says as it meets this one. The first byte says whether the rest is a caller's
 * words at a port, what a leader says over the bridge, or an introduction. A caller never has the
 * port's secret, so it must not get in. Nothing may be left of the other job afterwards. */
#include "dpm/port.h"
#include "base/clock.h"
#include "base/handshake.h"
#include "base/parameter.h"
#include "comm/calls.h"
#include "dpm/introduction.h"
#include "dpm/parting.h"
#include "fuzz/support/fuzz.h"
#include "init/calls.h"
#include "p2p/peer.h"
#include "progress/global_lock.h"

#include <sys/socket.h>
#include <unistd.h>

enum speech { AS_CALLER, AS_LEADER, AS_INTRODUCTION, SPEECHES };

static char port[PORT_NAME_SIZE];
static struct comm *self;
static int caller = -1;

/* The port's next caller. */
int accept4(int fd, __SOCKADDR_ARG addr, socklen_t *restrict addr_len, int flags)
{
    (void)fd, (void)addr, (void)addr_len, (void)flags;
    int taken = caller;
    caller = -1;
    return taken;
}

static bool call(const uint8_t *bytes, size_t size)
{
    struct socket_line line;
    caller = fuzz_socket(bytes, size);
    CHECK_EQUAL(error_class(port_accept(port, clock_now(), NULL, &line)), WEFT_ERR_PORT);
    CHECK_EQUAL(caller, -1);
    return size >= sizeof(struct handshake_message);
}

static bool lead(struct leader_line *line)
{
    struct comm *inter;
    return comm_bridge(self, 0, line, 0, &inter) == 0 && weft_comm_free(&inter) == 0;
}

static bool lead_over_socket(const uint8_t *bytes, size_t size)
{
    struct socket_line line = socket_line_over(fuzz_socket(bytes, size), NO_DEADLINE);
    bool accepted = lead(&line.base);
    close(line.descriptor);
    return accepted;
}

static bool introduce(const uint8_t *bytes, size_t size)
{
    struct introduction introduction = {.bytes = (uint8_t *)fuzz_text(bytes, size), .size = size};
    bool accepted = introduction_read(&introduction) == 0;
    introduction_free(&introduction);
    return accepted;
}

bool fuzz_one(const uint8_t *bytes, size_t size)
{
    static bool (*const speak[SPEECHES])(const uint8_t *, size_t) = {call, lead_over_socket,
                                                                     introduce};
    bool accepted = size > 0 && speak[bytes[0] % SPEECHES](bytes + 1, size - 1);
    parting_forget_unused();
    CHECK_EQUAL(processes.count, 1);
    return accepted;
}

static struct draft draft;

/* Gives the bytes as another job would have sent them. */
static void add_as_other_job(const void *bytes, size_t size)
{
    uint8_t *added = draft.bytes + draft.size;
    draft_add(&draft, bytes, size);
    for (uint8_t *id; (id = memmem(added, size, &this_job.id, sizeof this_job.id));)
        *id ^= 1;
}

static int echo(struct leader_line *line, const void *out, size_t out_size, void *in,
                size_t in_size)
{
    (void)line;
    CHECK_EQUAL(in_size, out_size);
    add_as_other_job(out, out_size);
    memcpy(in, draft.bytes + draft.size - in_size, in_size);
    return 0;
}

void fuzz_start(void)
{
    CHECK_EQUAL(parameter_set("transports", "self", "test"), 0);
    CHECK_EQUAL(parameter_set("progress_thread", "off", "test"), 0);
    global_lock();
    CHECK_EQUAL(weft_init(), 0);
    self = object_find(OBJECT_COMM, WEFT_COMM_SELF);
    CHECK_EQUAL(port_open(port), 0);

    fuzz_seed((uint8_t[1 + sizeof(struct handshake_message)]){AS_CALLER},
              1 + sizeof(struct handshake_message));

    struct leader_line line = socket_line_over(-1, NO_DEADLINE).base;
    line.swap = echo;
    draft_add(&draft, &(uint8_t){AS_LEADER}, 1);
    CHECK(lead(&line));
    draft_finish(&draft);

    struct introduction own;
    CHECK_EQUAL(introduction_write(self->group, &own), 0);
    draft_add(&draft, &(uint8_t){AS_INTRODUCTION}, 1);
    add_as_other_job(own.bytes, own.size);
    introduction_free(&own);
    draft_finish(&draft);
}
