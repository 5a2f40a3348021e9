/* Remote memory. Data goes from pinned pages to pinned pages by way of the initiator's staging
 * file, and never through a virtual address. */
#include "check.h"
#include "offload.h"
#include "pins.h"
#include "test.h"

#include <sched.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { ACCESS_SLOTS = 6, KEY_PADDING_LIMIT = 200 };

struct test_rkey {
    uint64_t slot, serial;
};

/* Where an offloaded access finds the region's record. */
struct test_owner {
    uint64_t process, record;
};

struct test_key {
    struct weft_key base;
    struct test_rkey rkey;
    struct test_owner owner;
    const struct weft_endpoint *endpoint;
};

struct test_pinned_region {
    struct weft_region region;
    struct test_rkey rkey;
    struct test_owner owner;
    char padding[KEY_PADDING_LIMIT]; /* so that packed keys have all sizes */
    uint64_t start, size;
    uint64_t serial; /* 0 while the slot is free */
    uint32_t rail;
    unsigned uses;
};

/* The header of a get or a put, and of its answer. */
struct test_rdma_request {
    struct test_rkey key;
    uint64_t address, size, stage_offset;
    uint32_t access_slot, succeeded;
};

struct test_rdma_operation {
    struct test_link *link;             /* NULL while the slot is free */
    struct weft_completion *completion; /* NULL for a put that has completed already */
    enum test_packet_type type;
    bool is_late; /* a put that waits in the target's NIC, where no flush sees it */
    struct test_rkey local_key;
    uint64_t local;
    uint64_t *previous;
    const struct weft_key *key;
    struct test_rdma_request request;
};

struct test_flush {
    struct test_link *link; /* NULL while the slot is free */
    struct weft_completion *completion;
    unsigned awaited; /* a bit for each access slot */
    bool has_failed;
};

static struct test_pinned_region regions[PIN_SLOTS];
static struct test_rdma_operation accesses[ACCESS_SLOTS];
static struct test_flush flushes[ACCESS_SLOTS];
static uint64_t last_serial;
static int stage = -1;
static bool is_offloaded, loses_atomics;

/* For tests: the bytes of the puts and gets that were started on each rail. */
__attribute__((visibility("default"))) uint64_t test_transport_rdma_bytes[WEFT_RAIL_LIMIT];

void memory_open(void)
{
    is_offloaded = offload_start();
    loses_atomics = getenv("TEST_LOSE_ATOMICS");
    if (pins_open())
        stage = memfd_create("weft-test-stage", MFD_CLOEXEC);
}

void memory_close(void)
{
    pins_close();
    if (stage >= 0)
        close(stage);
    stage = -1;
}

static size_t packed_size(struct test_rkey key)
{
    return sizeof key + sizeof(struct test_owner) + key.serial * 37 % KEY_PADDING_LIMIT;
}

struct weft_region *memory_register(struct weft_instance *instance, uint32_t rail,
                                    const struct weft_buffer *buffer, unsigned uses)
{
    (void)instance;
    unsigned slot = 0;
    while (slot < PIN_SLOTS && regions[slot].serial)
        slot++;
    if (stage < 0 || slot == PIN_SLOTS || fault(4) || !pin(slot, host_view(buffer), buffer->size))
        return NULL;
    struct test_rkey key = {slot, ++last_serial};
    regions[slot] =
        (struct test_pinned_region){.region = {&regions[slot].rkey, packed_size(key)},
                                    .rkey = key,
                                    .owner = {(uint64_t)getpid(), (uintptr_t)&regions[slot]},
                                    .start = (uintptr_t)buffer->start,
                                    .size = buffer->size,
                                    .serial = key.serial,
                                    .rail = rail,
                                    .uses = uses};
    return &regions[slot].region;
}

struct weft_key *memory_unpack_key(struct weft_endpoint *endpoint, const void *key, size_t size)
{
    struct test_key unpacked = {.base = {endpoint->transport}, .endpoint = endpoint};
    if (size < sizeof unpacked.rkey)
        return NULL;
    memcpy(&unpacked.rkey, key, sizeof unpacked.rkey);
    if (size != packed_size(unpacked.rkey) || fault(24))
        return NULL;
    memcpy(&unpacked.owner, (const char *)key + sizeof unpacked.rkey, sizeof unpacked.owner);
    return memcpy(check_allocate(sizeof unpacked), &unpacked, sizeof unpacked);
}

void memory_release_key(struct weft_key *key)
{
    for (int i = 0; i < ACCESS_SLOTS; i++)
        if (accesses[i].link && accesses[i].key == key)
            misuse("a key was released under a pending access");
    free(key);
}

void memory_deregister(struct weft_instance *instance, struct weft_region *region)
{
    (void)instance;
    unsigned slot = (unsigned)((struct test_pinned_region *)region - regions);
    if (!regions[slot].serial)
        misuse("a region was deregistered twice");
    for (int i = 0; i < ACCESS_SLOTS; i++)
        if (accesses[i].link && accesses[i].completion &&
            accesses[i].local_key.serial == regions[slot].serial)
            misuse("a region was deregistered under a pending access");
    regions[slot].serial = 0;
    unpin(slot);
}

static bool region_allows(const struct test_pinned_region *region, struct test_rkey key,
                          uint32_t rail, uint64_t address, uint64_t size, unsigned use)
{
    return region->serial && region->serial == key.serial && region->rail == rail &&
           address >= region->start && address + size <= region->start + region->size &&
           region->uses & use;
}

static bool allows(struct test_rkey key, uint32_t rail, uint64_t address, uint64_t size,
                   unsigned use)
{
    return key.slot < PIN_SLOTS && region_allows(&regions[key.slot], key, rail, address, size, use);
}

/* An atomic that fails under way ends the job, so that happens only on demand. */
static bool access_fails(enum test_packet_type type)
{
    return type == PACKET_ATOMIC ? loses_atomics : fault(24);
}

/* TEST_REFUSE_ATOMICS=N refuses one in about N, as a rail does that has gone down. */
static bool refuses_atomic(void)
{
    static uint64_t count;
    const char *period = getenv("TEST_REFUSE_ATOMICS");
    return period && ++count % (strtoull(period, NULL, 10) + host->name.rank) == 0;
}

/* Pins know memory by the address that the CPU uses. */
static uint64_t pinned_address(uint64_t address)
{
    return address % DEVICE_OFFSET;
}

/* Of one link, or with NULL of all. */
static void release_late_puts(const struct test_link *link)
{
    for (int i = 0; i < ACCESS_SLOTS; i++)
        accesses[i].is_late &= link && accesses[i].link != link;
}

/* Finds the operation a slot, and a place in the staging file. */
static enum weft_result prepare(const struct test_rdma_operation *operation, uint64_t remote,
                                size_t size, struct test_rdma_request *request)
{
    const struct test_key *key = (const struct test_key *)operation->key;
    if (!key || key->endpoint != &operation->link->endpoint)
        misuse("an access lacks a key for its endpoint");
    uint32_t slot = 0;
    while (slot < ACCESS_SLOTS && accesses[slot].link)
        slot++;
    if (slot == ACCESS_SLOTS) {
        release_late_puts(NULL);
        return WEFT_AGAIN;
    }
    if (fault(8))
        return refuse();
    *request =
        (struct test_rdma_request){.key = key->rkey,
                                   .address = remote,
                                   .size = size,
                                   .stage_offset = slot * operation->link->endpoint.remote_limit,
                                   .access_slot = slot};
    bool is_refused = operation->type == PACKET_ATOMIC ? refuses_atomic() : fault(24);
    return is_refused ? WEFT_FAILED : WEFT_DONE;
}

static void submit(const struct test_rdma_operation *operation,
                   const struct test_rdma_request *request)
{
    accesses[request->access_slot] = *operation;
    accesses[request->access_slot].request = *request;
    if (operation->type != PACKET_ATOMIC)
        test_transport_rdma_bytes[operation->link->endpoint.rail] += request->size;
    if (is_offloaded) {
        refuse(); /* so that it polls */
        return;
    }
    struct test_packet *packet =
        packet_create(operation->link, operation->type, sizeof *request, 0);
    memcpy(packet->wire->header, request, sizeof *request);
    packet->file = stage;
    packet_send(packet);
}

static enum weft_result start_access(struct test_link *link, enum test_packet_type type,
                                     const struct weft_access *wanted,
                                     struct weft_completion *completion)
{
    if (!wanted->local_region)
        misuse("an access lacks its region");
    bool ends_early = type == PACKET_PUT && wanted->awaits_flush;
    struct test_rdma_operation access = {
        .link = link,
        .completion = ends_early ? NULL : completion,
        .type = type,
        .is_late = ends_early && link->endpoint.traits & WEFT_LATE_PUTS,
        .local_key = ((struct test_pinned_region *)wanted->local_region)->rkey,
        .local = (uintptr_t)host_view(&wanted->local),
        .key = wanted->key};
    if (!allows(access.local_key, link->endpoint.rail, (uintptr_t)wanted->local.start,
                wanted->local.size, type == PACKET_GET ? WEFT_GET_INTO : WEFT_PUT_FROM))
        misuse("an access is not covered by its region");
    if (wanted->local.size > link->endpoint.remote_limit)
        misuse("an access is over the limit");
    struct test_rdma_request request = {.size = 0};
    enum weft_result result = prepare(&access, wanted->remote, wanted->local.size, &request);
    if (result != WEFT_DONE)
        return result;
    if (type == PACKET_PUT && !pin_to_file(access.local_key.slot, access.local, request.size, stage,
                                           request.stage_offset))
        return WEFT_FAILED;
    submit(&access, &request);
    return ends_early ? WEFT_DONE : WEFT_PENDING;
}

/* The operands go to the target in the staging file, and the old value comes back there. */
enum weft_result memory_atomic(struct weft_endpoint *endpoint, const struct weft_atomic *atomic,
                               struct weft_completion *completion)
{
    if ((atomic->size != 4 && atomic->size != 8) || atomic->remote % atomic->size != 0)
        misuse("an atomic is not on an aligned integer");
    if (endpoint->traits & WEFT_NIC_ACCESSES)
        misuse("an atomic would need its target's CPU");
    struct test_rdma_operation operation = {.link = (struct test_link *)endpoint,
                                            .completion = completion,
                                            .type = PACKET_ATOMIC,
                                            .previous = atomic->previous,
                                            .key = atomic->key};
    struct test_rdma_request request = {.size = 0};
    enum weft_result result = prepare(&operation, atomic->remote, atomic->size, &request);
    if (result != WEFT_DONE)
        return result;
    CHECK_EQUAL(pwrite(stage, atomic, sizeof *atomic, request.stage_offset), sizeof *atomic);
    submit(&operation, &request);
    return WEFT_PENDING;
}

enum weft_result memory_flush(struct weft_endpoint *endpoint, struct weft_completion *completion)
{
    struct test_link *link = (struct test_link *)endpoint;
    struct test_flush flush = {link, completion, 0, link->lost_put};
    for (int i = 0; i < ACCESS_SLOTS; i++)
        if (accesses[i].link == flush.link && accesses[i].type != PACKET_GET &&
            !accesses[i].is_late)
            flush.awaited |= 1u << i;
    if (!flush.awaited) {
        link->lost_put = false;
        return flush.has_failed ? WEFT_FAILED : WEFT_DONE;
    }
    for (int i = 0; i < ACCESS_SLOTS; i++) {
        if (!flushes[i].link) {
            flushes[i] = flush;
            link->lost_put = false;
            return WEFT_PENDING;
        }
    }
    return WEFT_AGAIN;
}

enum weft_result memory_get(struct weft_endpoint *endpoint, const struct weft_access *access,
                            struct weft_completion *completion)
{
    release_late_puts((struct test_link *)endpoint);
    return start_access((struct test_link *)endpoint, PACKET_GET, access, completion);
}

enum weft_result memory_put(struct weft_endpoint *endpoint, const struct weft_access *access,
                            struct weft_completion *completion)
{
    return start_access((struct test_link *)endpoint, PACKET_PUT, access, completion);
}

static uint64_t updated(uint64_t value, const struct weft_atomic *atomic)
{
    uint64_t operand = atomic->operand,
             expected = atomic->size == 4 ? (uint32_t)atomic->expected : atomic->expected;
    const uint64_t outcomes[] = {[WEFT_ATOMIC_ADD] = value + operand,
                                 [WEFT_ATOMIC_AND] = value & operand,
                                 [WEFT_ATOMIC_OR] = value | operand,
                                 [WEFT_ATOMIC_XOR] = value ^ operand,
                                 [WEFT_ATOMIC_SWAP] = operand,
                                 [WEFT_ATOMIC_COMPARE_SWAP] = value == expected ? operand : value};
    return outcomes[atomic->op];
}

static bool update(int file, const struct test_rdma_request *request)
{
    struct weft_atomic atomic;
    uint64_t values[2] = {0}; /* the old and the new */
    uint64_t at = request->stage_offset, address = pinned_address(request->address);
    CHECK_EQUAL(pread(file, &atomic, sizeof atomic, at), sizeof atomic);
    if (!pin_to_file(request->key.slot, address, atomic.size, file, at))
        return false;
    CHECK_EQUAL(pread(file, values, atomic.size, at), atomic.size);
    values[1] = updated(values[0], &atomic);
    CHECK_EQUAL(pwrite(file, values, sizeof values, at), sizeof values);
    return pin_from_file(request->key.slot, address, atomic.size, file, at + sizeof *values);
}

static bool perform(const struct test_packet *packet, const struct test_rdma_request *request)
{
    if (packet->wire->type == PACKET_ATOMIC)
        return update(packet->file, request);
    return (packet->wire->type == PACKET_PUT ? pin_from_file : pin_to_file)(
        request->key.slot, pinned_address(request->address), request->size, packet->file,
        request->stage_offset);
}

static void serve(const struct test_packet *packet, struct test_rdma_request request)
{
    static const unsigned uses[] = {[PACKET_GET] = WEFT_PEERS_READ,
                                    [PACKET_PUT] = WEFT_PEERS_WRITE,
                                    [PACKET_ATOMIC] = WEFT_PEERS_UPDATE};
    if (packet->wire->is_doomed)
        request.succeeded = false;
    else if (!allows(request.key, packet->wire->rail, request.address, request.size,
                     uses[packet->wire->type]))
        host->warn("the test transport refused an access with a wrong key");
    else if (!access_fails(packet->wire->type))
        request.succeeded = perform(packet, &request);
    struct test_packet *answer = packet_create(packet->link, PACKET_ANSWER, sizeof request, 0);
    memcpy(answer->wire->header, &request, sizeof request);
    packet_send(answer);
}

static void complete_flushes(bool failed)
{
    for (int i = 0; i < ACCESS_SLOTS; i++) {
        struct test_flush flush = flushes[i];
        if (flush.link && !flush.awaited && flush.has_failed == failed) {
            flushes[i].link = NULL;
            flush.completion->complete(flush.completion, !flush.has_failed);
        }
    }
}

/* A lost put fails the flushes that came after it, and not one that was pending already. */
static void note_end(struct test_link *link, uint32_t slot, bool is_lost_put)
{
    bool is_awaited = false;
    for (struct test_flush *flush = flushes; flush < flushes + ACCESS_SLOTS; flush++) {
        if (!flush->link || !(flush->awaited & 1u << slot))
            continue;
        flush->awaited &= ~(1u << slot);
        flush->has_failed |= is_lost_put;
        is_awaited = true;
    }
    link->lost_put |= is_lost_put && !is_awaited;
}

static void finish(const struct test_link *link, struct test_rdma_request request)
{
    struct test_rdma_operation access = accesses[request.access_slot];
    if (access.link != link)
        return;
    accesses[request.access_slot].link = NULL;
    note_end(access.link, request.access_slot, !access.completion && !request.succeeded);
    if (request.succeeded && access.type == PACKET_GET)
        request.succeeded = pin_from_file(access.local_key.slot, access.local, request.size, stage,
                                          request.stage_offset);
    if (request.succeeded && access.previous)
        CHECK_EQUAL(pread(stage, access.previous, sizeof *access.previous, request.stage_offset),
                    sizeof *access.previous);
    complete_flushes(true); /* a loss is told before any later flush can succeed */
    complete_flushes(false);
    if (access.completion)
        access.completion->complete(access.completion, request.succeeded);
}

void memory_handle(const struct test_packet *packet)
{
    struct test_rdma_request request;
    memcpy(&request, packet->wire->header, sizeof request);
    request.succeeded &= !packet->wire->is_doomed;
    if (packet->wire->type == PACKET_ANSWER)
        finish(packet->link, request);
    else
        serve(packet, request);
}

static bool update_remotely(pid_t process, uint32_t rail, const struct weft_atomic *atomic,
                            uint64_t *previous)
{
    int lock = offload_lock_rail(process, rail);
    *previous = 0;
    bool succeeded = offload_read(process, atomic->remote, previous, atomic->size);
    uint64_t value = updated(*previous, atomic);
    if (fault(4))
        sched_yield(); /* which lets a CPU's update in between */
    succeeded = succeeded && offload_write(process, atomic->remote, &value, atomic->size);
    close(lock);
    return succeeded;
}

static bool serve_from_here(const struct test_rdma_operation *access)
{
    const struct test_rdma_request *request = &access->request;
    struct test_owner owner = ((const struct test_key *)access->key)->owner;
    pid_t process = (pid_t)owner.process;
    uint32_t rail = access->link->endpoint.rail;
    unsigned use = access->type == PACKET_GET   ? WEFT_PEERS_READ
                   : access->type == PACKET_PUT ? WEFT_PEERS_WRITE
                                                : WEFT_PEERS_UPDATE;
    struct test_pinned_region region;
    if (!offload_read(process, owner.record, &region, sizeof region) ||
        !region_allows(&region, request->key, rail, request->address, request->size, use))
        misuse("an access has a wrong key, or has outlived its region");
    if (access_fails(access->type))
        return false;
    size_t size = access->type == PACKET_ATOMIC ? sizeof(struct weft_atomic) : request->size;
    void *data = check_allocate(size);
    if (access->type != PACKET_GET)
        CHECK_EQUAL(pread(stage, data, size, request->stage_offset), size);
    struct weft_atomic atomic;
    if (access->type == PACKET_ATOMIC)
        CHECK(update_remotely(process, rail, memcpy(&atomic, data, sizeof atomic), data));
    else if (access->type == PACKET_PUT)
        CHECK(offload_write(process, pinned_address(request->address), data, size));
    else
        CHECK(offload_read(process, pinned_address(request->address), data, size));
    CHECK_EQUAL(pwrite(stage, data, size, request->stage_offset), size);
    free(data);
    return true;
}

/* The newest slots go first, so that accesses overtake each other even when calm. */
bool memory_poll(void)
{
    bool any = false;
    for (int slot = ACCESS_SLOTS - 1; is_offloaded && slot >= 0; slot--) {
        if (!accesses[slot].link || accesses[slot].is_late)
            continue;
        any = true;
        if (fault(2)) {
            refuse();
            continue;
        }
        struct test_rdma_request request = accesses[slot].request;
        request.succeeded = serve_from_here(&accesses[slot]);
        finish(accesses[slot].link, request);
    }
    return any;
}

void memory_forget(const struct test_link *link)
{
    for (int i = 0; i < ACCESS_SLOTS; i++) {
        if (accesses[i].link == link)
            accesses[i].link = NULL;
        if (flushes[i].link == link)
            flushes[i].link = NULL;
    }
}
