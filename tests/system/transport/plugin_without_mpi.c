/* Usage: plugin_without_mpi PLUGIN [CASE...]
 *
 * Stands in for Weft, and has a plug-in talk to itself in ways that no MPI program can.
 * Without a case, the plug-in is not asked for by name, and the job has two hosts. */
#include "check.h"

#include <dlfcn.h>
#include <weft/transport.h>

enum { SIZE = 8192 };

static const struct weft_transport *transport;
static struct weft_endpoint *rails[WEFT_RAIL_LIMIT];
static struct weft_host host;
static uint8_t secret = 1, last_kind;
static int deliveries, outcome;
static bool watching;

static void deliver(struct weft_peer *peer, uint8_t kind, const void *header, size_t header_size,
                    const void *data, size_t size)
{
    CHECK(peer == (void *)&host && (uintptr_t)header % 8 == 0 && header_size == 4 && size == 5);
    CHECK(!memcmp(header, "head", 4) && !memcmp(data, "hello", 5));
    last_kind = kind;
    deliveries++;
}

static struct weft_peer *peer_named(const struct weft_name *name)
{
    CHECK_EQUAL(name->rank, 0);
    return (void *)&host;
}

static bool prove(const struct weft_name *other, const void *text, size_t size,
                  uint8_t proof[WEFT_PROOF_SIZE])
{
    random_state = secret;
    for (size_t i = 0; i < size; i++)
        random_state = random_next() + ((const uint8_t *)text)[i];
    for (int i = 0; i < WEFT_PROOF_SIZE; i++)
        proof[i] = (uint8_t)random_next();
    return other->job == host.name.job;
}

static const char *parameter(const char *name)
{
    const char *value = getenv(name);
    return value ? value : "";
}

static void warn(const char *format, ...)
{
    puts(format);
}

static void hold(bool held)
{
    static bool before;
    CHECK(held != before);
    before = held;
}

static struct weft_presence presence(struct weft_peer *peer, bool ask)
{
    (void)ask;
    CHECK(peer == (void *)&host);
    return (struct weft_presence){0};
}

static void keep_watch(void)
{
    watching = true;
}

static struct weft_endpoint *reach(uint64_t rank)
{
    char address[1024];
    size_t size = transport->address(address, sizeof address);
    struct weft_name name = {host.name.job, rank};
    CHECK(transport->reach((void *)&host, &name, address, size, rails) > 0);
    return rails[0];
}

static void send_frame(struct weft_endpoint *rail, uint8_t kind)
{
    struct weft_frame frame;
    while (transport->reserve(rail, 4, 5, &frame) != WEFT_DONE)
        transport->poll(true);
    memcpy(frame.header, "head", 4);
    memcpy(frame.data, "hello", 5);
    transport->commit(rail, kind, 0);
}

/* No forged frame is ever confirmed, so a true one follows, which arrives after it. */
static void drain(struct weft_endpoint *rail)
{
    int before = deliveries;
    send_frame(rail, 7);
    while (deliveries == before)
        transport->poll(true);
    CHECK(deliveries == before + 1 && last_kind == 7);
}

/* Frames made with another secret, in the name of a known process and of a new one. */
static void strangers_are_ignored(struct weft_endpoint *rail)
{
    secret = 2;
    struct weft_endpoint *forged = reach(9);
    for (int rank = 1; rank >= 0; rank--) {
        secret = 2;
        host.name.rank = rank;
        send_frame(forged, 66);
        host.name.rank = 0;
        secret = 1;
        drain(rail);
    }
    drain(rail);
    CHECK(deliveries == 3 && watching);
    transport->disconnect(forged);
}

static void note_outcome(struct weft_completion *completion, bool succeeded)
{
    CHECK(completion);
    outcome = succeeded;
}

static bool access_succeeds(struct weft_endpoint *rail, bool put, struct weft_access access)
{
    struct weft_completion completion = {note_outcome};
    enum weft_result result;
    outcome = -1;
    while ((result = (put ? transport->put : transport->get)(rail, &access, &completion)) ==
           WEFT_AGAIN)
        transport->poll(true);
    while (result == WEFT_PENDING && outcome < 0)
        transport->poll(true);
    return result == WEFT_DONE || outcome == 1;
}

static struct weft_region *register_memory(const struct weft_endpoint *rail, void *start,
                                           unsigned uses)
{
    return rail->traits & WEFT_LIMITS_ACCESS ? transport->reg_for(rail->rail, start, SIZE, uses)
                                             : transport->reg(rail->rail, start, SIZE, true);
}

static void access_memory(struct weft_endpoint *rail, const char *how)
{
    char *near = aligned_alloc(SIZE, SIZE), *far = aligned_alloc(SIZE, SIZE);
    CHECK(near && far);
    memset(near, 'n', SIZE);
    memset(far, 'f', SIZE);
    struct weft_region *near_region = register_memory(rail, near, WEFT_PUT_FROM | WEFT_GET_INTO);
    struct weft_region *far_region = register_memory(rail, far, WEFT_PEERS_READ | WEFT_PEERS_WRITE);
    CHECK(near_region && far_region);
    uint8_t key[WEFT_REMOTE_KEY_SIZE];
    memcpy(key, far_region->key, sizeof key);
    struct weft_access access = {near + 1, near_region, (uintptr_t)far + 5, key, 3};

    if (strcmp(how, "get_and_put") == 0) {
        CHECK(access_succeeds(rail, false, access) && !memcmp(near, "nfffn", 5));
        access.local = near;
        CHECK(access_succeeds(rail, true, access) && !memcmp(far + 4, "fnfff", 5));
    } else {
        if (strcmp(how, "wrong_key") == 0)
            key[0] ^= 0x40;
        else
            access.local_region = NULL;
        CHECK(!access_succeeds(rail, false, access) && !memcmp(near, "nnnnn", 5));
    }
    transport->dereg(near_region);
    transport->dereg(far_region);
    free(near);
    free(far);
}

int main(int argc, char **argv)
{
    void *library = dlopen(argv[1], RTLD_NOW);
    CHECK(library && (transport = dlsym(library, "weft_transport")));
    host = (struct weft_host){.name = {5, 0},
                              .job_size = 1,
                              .host_count = argc > 2 ? 1 : 2,
                              .local_size = 1,
                              .deliver = deliver,
                              .peer_named = peer_named,
                              .prove = prove,
                              .parameter = parameter,
                              .warn = warn,
                              .hold = hold,
                              .keep_watch = keep_watch,
                              .presence = presence};
    char reason[WEFT_REASON_SIZE];
    if (!transport->open(&host, argc > 2, reason) || !transport->init(reason))
        CHECK_FAIL("%s", reason);
    struct weft_endpoint *rail = reach(0);
    for (int i = 2; i < argc; i++) {
        if (strcmp(argv[i], "forged_frames") == 0)
            strangers_are_ignored(rail);
        else
            access_memory(rail, argv[i]);
    }
    transport->disconnect(rail);
    transport->close();
    return 0;
}
