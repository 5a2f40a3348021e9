/* What another job sends as it connects to this one. The first byte says whether the rest is a
 * client's handshake at a port, a leader's messages or an address list. A client never has the
 * port's secret, so it must not get in. Nothing may be left of the other job afterwards. */
#include "dpm/port.h"
#include "base/clock.h"
#include "base/handshake.h"
#include "base/parameter.h"
#include "comm/calls.h"
#include "dpm/address_list.h"
#include "dpm/disconnect_protocol.h"
#include "fuzz/support/fuzz.h"
#include "init/calls.h"
#include "p2p/peer/peer.h"
#include "progress/global_lock.h"

#include <sys/socket.h>
#include <unistd.h>

enum port_input { AS_CLIENT, AS_LEADER, AS_ADDRESS_LIST, INPUT_KINDS };

static char port[PORT_NAME_SIZE];
static struct comm *self;
static int client = -1;

/* Gives the port's next client. */
int accept4(int fd, __SOCKADDR_ARG addr, socklen_t *restrict addr_len, int flags)
{
    (void)fd, (void)addr, (void)addr_len, (void)flags;
    int taken = client;
    client = -1;
    return taken;
}

static bool connect_to_port(const uint8_t *bytes, size_t size)
{
    struct leader_socket channel;
    client = fuzz_socket(bytes, size);
    CHECK_EQUAL(error_class(port_accept(port, clock_now(), NULL, &channel)), WEFT_ERR_PORT);
    CHECK_EQUAL(client, -1);
    return size >= sizeof(struct handshake_message);
}

static bool lead(struct leader_channel *channel)
{
    struct comm *inter;
    return intercomm_setup(self, 0, channel, 0, &inter) == 0 && weft_comm_free(&inter) == 0;
}

static bool lead_over_socket(const uint8_t *bytes, size_t size)
{
    struct leader_socket channel = leader_socket_over(fuzz_socket(bytes, size), NO_DEADLINE);
    bool accepted = lead(&channel.base);
    close(channel.descriptor);
    return accepted;
}

static bool read_addresses(const uint8_t *bytes, size_t size)
{
    struct address_list addresses = {.bytes = (uint8_t *)fuzz_text(bytes, size), .size = size};
    bool accepted = address_list_read(&addresses) == 0;
    address_list_free(&addresses);
    return accepted;
}

bool fuzz_one(const uint8_t *bytes, size_t size)
{
    static bool (*const feed[INPUT_KINDS])(const uint8_t *, size_t) = {
        connect_to_port, lead_over_socket, read_addresses};
    bool accepted = size > 0 && feed[bytes[0] % INPUT_KINDS](bytes + 1, size - 1);
    disconnect_forget_unused();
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

static int echo(struct leader_channel *channel, const void *out, size_t out_size, void *in,
                size_t in_size)
{
    (void)channel;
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

    fuzz_seed((uint8_t[1 + sizeof(struct handshake_message)]){AS_CLIENT},
              1 + sizeof(struct handshake_message));

    struct leader_channel channel = leader_socket_over(-1, NO_DEADLINE).base;
    channel.sendrecv = echo;
    draft_add(&draft, &(uint8_t){AS_LEADER}, 1);
    CHECK(lead(&channel));
    draft_finish(&draft);

    struct address_list own;
    CHECK_EQUAL(address_list_write(self->group, &own), 0);
    draft_add(&draft, &(uint8_t){AS_ADDRESS_LIST}, 1);
    add_as_other_job(own.bytes, own.size);
    address_list_free(&own);
    draft_finish(&draft);
}
