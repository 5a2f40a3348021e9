/* Frames, as datagrams on abstract Unix sockets. */
#include "test.h"

#include "check.h"
#include "offload.h"

#include <errno.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

enum { DATA_LIMIT = 64 * 1024, QUEUE_LIMIT = 4, INBOX_LIMIT = 64 };

static const struct weft_endpoint wild_limits = {.frame_limit = 1000,
                                                 .eager_limit = 3500,
                                                 .bulk_limit = 24000,
                                                 .remote_limit = 50000,
                                                 .remote_threshold = 9000};
static const struct weft_endpoint calm_limits = {.frame_limit = 16384,
                                                 .eager_limit = 16384,
                                                 .bulk_limit = DATA_LIMIT,
                                                 .remote_limit = 64 << 20,
                                                 .remote_threshold = 16384};

const struct weft_host *host;

static struct weft_instance the_instance;
static bool has_device, calm, refused;
static uint64_t own_random_state;
static int listener = -1;
static struct sockaddr_un own_address;
static socklen_t own_address_size;
static struct test_packet *reserved, *outbox;
static struct test_packet *inbox[INBOX_LIMIT];
static int inbox_count;

/* Any thread may call, and all draw from one sequence. */
static int64_t draw(int64_t limit)
{
    random_state = own_random_state;
    int64_t number = random_below(limit);
    own_random_state = random_state;
    return number;
}

bool fault(unsigned times)
{
    return !calm && draw(times) == 0;
}

enum weft_result refuse(void)
{
    refused = true;
    return WEFT_AGAIN;
}

void misuse(const char *what)
{
    CHECK_FAIL("the test transport was misused: %s", what);
}

void *host_view(const struct weft_buffer *buffer)
{
    if (buffer->memory == WEFT_HOST_MEMORY)
        return buffer->start;
    if (!has_device || buffer->memory != WEFT_CUDA_MEMORY || buffer->device != 1)
        misuse("a buffer is in memory that the endpoint does not take");
    return (void *)((uintptr_t)buffer->start - DEVICE_OFFSET);
}

static bool test_open(const struct weft_host *given, bool requested, char reason[WEFT_REASON_SIZE])
{
    host = given;
    snprintf(reason, WEFT_REASON_SIZE, "it is used only when it is named");
    return requested || *host->parameter("test_break");
}

static struct weft_instance *test_open_instance(const struct weft_instance *base,
                                                char reason[WEFT_REASON_SIZE])
{
    the_instance = *base;
    has_device = host->parameter_number("test_device");
    const char *mood = getenv("TEST_TRANSPORT");
    calm = mood && strcmp(mood, "calm") == 0;
    own_random_state = (test_seed() << 32) + host->name.rank + 1;
    if (!breaks_plan()) {
        snprintf(reason, WEFT_REASON_SIZE, "test_break says so");
        return NULL;
    }
    memory_open();

    /* Given no name, the kernel makes one up. */
    own_address.sun_family = AF_UNIX;
    own_address_size = sizeof own_address;
    listener = socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (listener >= 0 && !bind(listener, (struct sockaddr *)&own_address, sizeof(sa_family_t)) &&
        !getsockname(listener, (struct sockaddr *)&own_address, &own_address_size))
        return &the_instance;
    snprintf(reason, WEFT_REASON_SIZE, "no socket: %s", strerror(errno));
    return NULL;
}

static void test_close(void)
{
    if (listener >= 0)
        close(listener);
    listener = -1;
    memory_close();
}

static void test_list_nics(struct weft_instance *first, bool all, weft_nic_visitor *visit,
                           void *context)
{
    (void)first;
    visit(&(struct weft_nic){"test0", "pretended", "ffff:00:01.0", NULL, 0, 0}, context);
    if (all || !calm)
        visit(&(struct weft_nic){"test1", "pretended", calm ? NULL : "ffff:80:01.0",
                                 calm ? "the test is calm" : NULL, calm ? -1 : 1, 0},
              context);
}

static size_t test_address(struct weft_instance *instance, void *address, size_t room)
{
    (void)instance;
    if (own_address_size <= room)
        memcpy(address, &own_address, own_address_size);
    return own_address_size;
}

static struct test_link **links;
static size_t link_count;

static struct test_link *find_link(const struct weft_name *name, uint32_t rail)
{
    for (size_t i = 0; i < link_count; i++)
        if (!memcmp(&links[i]->name, name, sizeof *name) && links[i]->endpoint.rail == rail)
            return links[i];
    return NULL;
}

static int test_reach(struct weft_instance *instance, struct weft_peer *peer,
                      const struct weft_remote *remote, const void *address, size_t size,
                      struct weft_endpoint *endpoints[WEFT_RAIL_LIMIT])
{
    int rail_count = calm ? 1 : 2;
    links = reallocarray(links, link_count + rail_count, sizeof *links);
    CHECK(links);
    for (int rail = 0; rail < rail_count; rail++) {
        struct test_link *link = links[link_count++] = check_allocate(sizeof *link);
        link->endpoint = calm ? calm_limits : wild_limits;
        link->endpoint.transport = instance->transport;
        link->endpoint.instance = instance;
        link->endpoint.device_memories = has_device ? 1 << WEFT_CUDA_MEMORY : 0;
        link->endpoint.atomics_32 = link->endpoint.atomics_64 = (2 << WEFT_ATOMIC_COMPARE_SWAP) - 1;
        link->endpoint.peer = peer;
        /* Only this job can reach its memory, whatever the key. */
        link->endpoint.traits = WEFT_NEEDS_REGISTRATION | WEFT_SECRET_KEYS | WEFT_RAIL_IS_NIC |
                                (breaks_may_lose_frames() ? WEFT_MAY_LOSE_FRAMES : 0);
        link->endpoint.description = rail ? "test1" : "test0";
        link->endpoint.rail = link->endpoint.remote_rail = rail;
        link->name = remote->name;
        link->socket = socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
        CHECK(link->socket >= 0);
        CHECK(connect(link->socket, address, size) == 0 || errno == ECONNREFUSED);
        link->endpoint.traits |= offload_traits();
        endpoints[rail] = &link->endpoint;
    }
    return rail_count;
}

struct test_packet *packet_create(struct test_link *link, enum test_packet_type type,
                                  size_t header_size, size_t size)
{
    if (header_size > WEFT_HEADER_LIMIT)
        misuse("a header is over the limit");
    struct test_packet *packet = check_allocate(sizeof *packet);
    *packet = (struct test_packet){.link = link, .file = -1};
    packet->wire = check_allocate(sizeof *packet->wire + size);
    *packet->wire = (struct test_wire_packet){.sender = host->name,
                                              .type = type,
                                              .header_size = header_size,
                                              .rail = link->endpoint.rail,
                                              .size = size};
    CHECK(host->prove(&link->name, &host->name, sizeof host->name, packet->wire->proof));
    return packet;
}

static void packet_destroy(struct test_packet *packet)
{
    free(packet->wire);
    free(packet);
}

static void discard_arrival(struct test_packet *packet)
{
    if (packet->file >= 0)
        close(packet->file);
    packet_destroy(packet);
}

static void test_close_instance(struct weft_instance *instance)
{
    (void)instance;
    while (inbox_count > 0)
        discard_arrival(inbox[--inbox_count]);
}

static void test_disconnect(struct weft_endpoint *endpoint)
{
    struct test_link *link = (struct test_link *)endpoint;
    for (struct test_packet **place = &outbox; *place;) {
        struct test_packet *packet = *place;
        if (packet->link == link) {
            *place = packet->next;
            packet_destroy(packet);
        } else {
            place = &packet->next;
        }
    }
    for (int i = inbox_count - 1; i >= 0; i--) {
        if (inbox[i]->link == link) {
            discard_arrival(inbox[i]);
            inbox[i] = inbox[--inbox_count];
        }
    }
    for (size_t i = 0; i < link_count; i++)
        if (links[i] == link)
            links[i] = links[--link_count];
    memory_forget(link);
    close(link->socket);
    free(link);
}

union file_message {
    struct cmsghdr header;
    char room[CMSG_SPACE(sizeof(int))];
};

/* False if the packet has to wait, as a frame does on a broken rail until that is abandoned. One
 * for a process that has ended is dropped. */
static bool transmit(const struct test_packet *packet)
{
    struct test_wire_packet *wire = packet->wire;
    bool is_frame = wire->type == PACKET_FRAME || wire->type == PACKET_BULK;
    enum test_fate fate = breaks_fate(wire->rail, is_frame);
    packet->link->has_lost_packet |= fate == FATE_FAILED;
    if (is_frame && (fate != FATE_SENT || packet->link->is_abandoned))
        return fate == FATE_LOST || packet->link->is_abandoned;
    wire->is_doomed = fate != FATE_SENT;
    struct iovec parts[] = {{wire, sizeof *wire},
                            {packet->bulk ? (void *)packet->bulk : wire->data, wire->size}};
    struct msghdr message = {.msg_iov = parts, .msg_iovlen = 2};
    union file_message control = {.room = {0}};
    if (packet->file >= 0) {
        control.header = (struct cmsghdr){CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS};
        memcpy(CMSG_DATA(&control.header), &packet->file, sizeof(int));
        message.msg_control = &control;
        message.msg_controllen = sizeof control;
    }
    if (sendmsg(packet->link->socket, &message, MSG_NOSIGNAL) >= 0)
        return true;
    /* All of a user's processes, also those of other tests, share a limit on files in flight. */
    if (errno == EAGAIN || errno == ETOOMANYREFS)
        return false;
    if (errno != ECONNREFUSED && errno != ENOTCONN && errno != ECONNRESET)
        CHECK_FAIL("cannot send a packet: %s", strerror(errno));
    return true;
}

static void update_hold(void)
{
    static bool held;
    if (held != (outbox != NULL)) {
        held = !held;
        host->hold(&the_instance, held);
    }
}

enum weft_result packet_send(struct test_packet *packet)
{
    if (!fault(4) && transmit(packet)) {
        packet_destroy(packet);
        return WEFT_DONE;
    }
    struct test_packet **end = &outbox;
    while (*end)
        end = &(*end)->next;
    *end = packet;
    packet->link->queued++;
    update_hold();
    return WEFT_PENDING;
}

static enum weft_result ask_for_room(const struct test_link *link)
{
    if (reserved)
        misuse("a reserved frame was not committed");
    if (link->is_abandoned)
        misuse("a frame is sent on an abandoned rail");
    if (link->queued >= (breaks_may_lose_frames() ? 10 : 1) * QUEUE_LIMIT)
        return WEFT_AGAIN;
    return fault(8) ? refuse() : WEFT_DONE;
}

static enum weft_result test_reserve(struct weft_endpoint *endpoint, size_t header_size,
                                     size_t size, struct weft_frame *frame)
{
    struct test_link *link = (struct test_link *)endpoint;
    if (size > endpoint->frame_limit)
        misuse("a frame is over the limit");
    if (ask_for_room(link) != WEFT_DONE)
        return WEFT_AGAIN;
    reserved = packet_create(link, PACKET_FRAME, header_size, size);
    *frame = (struct weft_frame){reserved->wire->header, reserved->wire->data};
    return WEFT_DONE;
}

static enum weft_result test_commit(struct weft_endpoint *endpoint, uint16_t kind, unsigned hints)
{
    if (!reserved || &reserved->link->endpoint != endpoint ||
        (hints & ~(WEFT_MORE | WEFT_EXPENDABLE | WEFT_NOT_URGENT | WEFT_MAY_AWAIT_REPLY)))
        misuse("a commit does not fit its reservation");
    struct test_packet *packet = reserved;
    reserved = NULL;
    packet->wire->kind = kind;
    breaks_count_frame(endpoint->rail);
    return packet_send(packet);
}

static enum weft_result test_send(struct weft_endpoint *endpoint, uint16_t kind, const void *header,
                                  size_t header_size, const struct weft_buffer *data,
                                  struct weft_completion *completion)
{
    struct test_link *link = (struct test_link *)endpoint;
    if (data->size > endpoint->bulk_limit)
        misuse("bulk data is over the limit");
    if (ask_for_room(link) != WEFT_DONE)
        return WEFT_AGAIN;
    struct test_packet *packet = packet_create(link, PACKET_BULK, header_size, 0);
    memcpy(packet->wire->header, header, header_size);
    packet->wire->kind = kind;
    packet->wire->size = data->size;
    packet->bulk = host_view(data);
    packet->completion = completion;
    return packet_send(packet);
}

static bool test_drain(struct weft_instance *instance)
{
    (void)instance;
    return !outbox;
}

static bool empty_outbox(void)
{
    bool sent = false;
    for (struct test_packet **place = &outbox; *place;) {
        struct test_packet *packet = *place;
        if (!transmit(packet)) {
            place = &packet->next;
            continue;
        }
        *place = packet->next;
        packet->link->queued--;
        if (packet->completion)
            packet->completion->complete(packet->completion, true);
        packet_destroy(packet);
        sent = true;
    }
    return sent;
}

static bool receive(void)
{
    static _Alignas(
        struct test_wire_packet) char buffer[sizeof(struct test_wire_packet) + DATA_LIMIT];
    union file_message control;
    struct msghdr message = {.msg_iov = &(struct iovec){buffer, sizeof buffer},
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof control};
    ssize_t size = recvmsg(listener, &message, MSG_CMSG_CLOEXEC);
    if (size < (ssize_t)sizeof(struct test_wire_packet))
        return false;
    struct test_packet *packet = check_allocate(sizeof *packet);
    struct test_wire_packet *wire = memcpy(check_allocate(size), buffer, size);
    *packet = (struct test_packet){.wire = wire, .file = -1};
    if (message.msg_controllen)
        memcpy(&packet->file, CMSG_DATA(&control.header), sizeof(int));

    uint8_t proof[WEFT_PROOF_SIZE];
    if (host->prove(&wire->sender, &wire->sender, sizeof wire->sender, proof) &&
        !memcmp(proof, wire->proof, sizeof proof))
        inbox[inbox_count++] = packet;
    else
        discard_arrival(packet);
    return true;
}

/* False while Weft looks up the sender. The packet has no link if there is no such peer. */
static bool find_sender(struct test_packet *packet)
{
    struct weft_peer *peer;
    const struct test_wire_packet *wire = packet->wire;
    enum weft_result found =
        host->find_peer(&the_instance, &(struct weft_remote){wire->sender, 0}, &peer);
    packet->link = found == WEFT_DONE ? find_link(&wire->sender, wire->rail) : NULL;
    return found != WEFT_AGAIN;
}

static void hand_over(const struct test_packet *packet)
{
    const struct test_wire_packet *wire = packet->wire;
    struct weft_peer *peer = packet->link->endpoint.peer;
    struct weft_buffer place = {.size = wire->size};
    if (wire->type == PACKET_BULK && !fault(4) &&
        host->place(peer, wire->kind, wire->header, wire->header_size, &place)) {
        memcpy(host_view(&place), wire->data, wire->size);
        host->placed(peer, wire->kind, wire->header, wire->size);
    } else if (wire->type == PACKET_FRAME || wire->type == PACKET_BULK) {
        host->deliver(peer, wire->kind, wire->header, wire->header_size, wire->data, wire->size);
    } else {
        memory_handle(packet);
    }
}

static void test_abandon(struct weft_endpoint *endpoint)
{
    ((struct test_link *)endpoint)->is_abandoned = true;
}

/* A NIC tells of a failure some time after it. */
static void report_failures(void)
{
    for (size_t i = 0; i < link_count; i++) {
        struct test_link *link = links[i];
        if (!link->has_lost_packet || link->is_abandoned || draw(16) != 0)
            continue;
        if (!host->rail_failed(&link->endpoint, "it is broken"))
            host->peer_failed(link->endpoint.peer, "its last rail is broken");
        else if (!link->is_abandoned)
            misuse("a failed rail was not abandoned");
        link->has_lost_packet = false;
    }
}

static bool test_poll(struct weft_instance *instance, bool thorough)
{
    (void)instance;
    bool happened = refused;
    refused = false;
    happened |= empty_outbox();
    report_failures();
    update_hold();
    while (inbox_count < INBOX_LIMIT && (thorough || !fault(8)) && receive())
        continue;
    happened |= inbox_count > 0;
    happened |= memory_poll();
    while (inbox_count > 0 && !fault(4)) {
        int chosen = calm ? 0 : (int)draw(inbox_count);
        struct test_packet *packet = inbox[chosen];
        if (!find_sender(packet))
            break;
        memmove(&inbox[chosen], &inbox[chosen + 1], (--inbox_count - chosen) * sizeof *inbox);
        if (packet->link)
            hand_over(packet);
        discard_arrival(packet);
    }
    return happened;
}

static enum weft_result test_arm(struct weft_instance *instance, int *descriptor)
{
    (void)instance;
    *descriptor = listener;
    if (refused || inbox_count > 0)
        return WEFT_AGAIN;
    return outbox ? WEFT_PENDING : WEFT_DONE;
}

static const struct weft_parameter parameters[] = {
    {"test_device", WEFT_FLAG_PARAMETER, "off", 0, 1, "Take buffers on a pretended GPU"},
    {"test_break", WEFT_TEXT_PARAMETER, "", 0, 0, "Which rails break, and how"},
    {0}};

__attribute__((visibility("default"))) const struct weft_transport weft_transport = {
    .version = WEFT_TRANSPORT_VERSION,
    .name = "test",
    .priority = 35,
    .instance_limit = 1,
    .parameters = parameters,
    .open = test_open,
    .close = test_close,
    .open_instance = test_open_instance,
    .close_instance = test_close_instance,
    .list_nics = test_list_nics,
    .address = test_address,
    .reach = test_reach,
    .disconnect = test_disconnect,
    .reserve = test_reserve,
    .commit = test_commit,
    .send = test_send,
    .drain = test_drain,
    .poll = test_poll,
    .arm = test_arm,
    .reg = memory_register,
    .dereg = memory_deregister,
    .unpack_key = memory_unpack_key,
    .release_key = memory_release_key,
    .get = memory_get,
    .put = memory_put,
    .atomic = memory_atomic,
    .flush = memory_flush,
    .abandon = test_abandon,
};
