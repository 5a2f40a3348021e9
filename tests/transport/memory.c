/* Remote memory. Data goes from pinned pages to pinned pages by way of the initiator's staging
 * file, and never through a virtual address. */
#include "pins.h"
#include "test.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { ACCESS_SLOTS = 6 };

struct test_rkey {
    uint64_t slot, serial;
};

struct test_pinned_region {
    struct weft_region region;
    uint64_t start, size;
    uint64_t serial; /* 0 while the slot is free */
    uint32_t rail;
    bool writable;
};

/* The header of a get or a put, and of its answer. */
struct test_rdma_request {
    struct test_rkey key;
    uint64_t address, size, stage_offset;
    uint32_t access_slot, succeeded;
};

struct test_rdma_operation {
    struct weft_completion *completion; /* NULL while the slot is free */
    const struct test_link *link;
    enum test_packet_type type;
    struct test_rkey local_key;
    uint64_t local;
};

static struct test_pinned_region regions[PIN_SLOTS];
static struct test_rdma_operation accesses[ACCESS_SLOTS];
static uint64_t last_serial;
static int stage = -1;

void memory_open(void)
{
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

struct weft_region *memory_register(uint32_t rail, void *start, size_t size, bool writable)
{
    unsigned slot = 0;
    while (slot < PIN_SLOTS && regions[slot].serial)
        slot++;
    if (stage < 0 || slot == PIN_SLOTS || fault(4) || !pin(slot, start, size))
        return NULL;
    struct test_rkey key = {slot, ++last_serial};
    regions[slot] = (struct test_pinned_region){.start = (uintptr_t)start,
                                                .size = size,
                                                .serial = key.serial,
                                                .rail = rail,
                                                .writable = writable};
    memcpy(regions[slot].region.key, &key, sizeof key);
    return &regions[slot].region;
}

void memory_deregister(struct weft_region *region)
{
    unsigned slot = (unsigned)((struct test_pinned_region *)region - regions);
    if (!regions[slot].serial)
        misuse("a region was deregistered twice");
    for (int i = 0; i < ACCESS_SLOTS; i++)
        if (accesses[i].completion && accesses[i].local_key.serial == regions[slot].serial)
            misuse("a region was deregistered under a pending access");
    regions[slot].serial = 0;
    unpin(slot);
}

static bool allows(struct test_rkey key, uint32_t rail, uint64_t address, uint64_t size,
                   bool writing)
{
    if (key.slot >= PIN_SLOTS)
        return false;
    const struct test_pinned_region *region = &regions[key.slot];
    return region->serial && region->serial == key.serial && region->rail == rail &&
           address >= region->start && address + size <= region->start + region->size &&
           (region->writable || !writing);
}

static enum weft_result start_access(struct test_link *link, enum test_packet_type type,
                                     const struct weft_access *wanted,
                                     struct weft_completion *completion)
{
    if (!wanted->local_region || !wanted->remote_key)
        misuse("an access lacks its region or its key");
    struct test_rdma_operation access = {completion, link, type, {0, 0}, (uintptr_t)wanted->local};
    memcpy(&access.local_key, wanted->local_region->key, sizeof access.local_key);
    if (!allows(access.local_key, link->endpoint.rail, access.local, wanted->size,
                type == PACKET_GET))
        misuse("an access is not covered by its region");
    if (wanted->size > link->endpoint.remote_limit)
        misuse("an access is over the limit");

    uint32_t slot = 0;
    while (slot < ACCESS_SLOTS && accesses[slot].completion)
        slot++;
    if (slot == ACCESS_SLOTS)
        return WEFT_AGAIN;
    if (fault(8))
        return refuse();
    struct test_rdma_request request = {.address = wanted->remote,
                                        .size = wanted->size,
                                        .stage_offset = slot * link->endpoint.remote_limit,
                                        .access_slot = slot};
    memcpy(&request.key, wanted->remote_key, sizeof request.key);
    if (fault(24) ||
        (type == PACKET_PUT && !pin_to_file(access.local_key.slot, access.local, request.size,
                                            stage, request.stage_offset)))
        return WEFT_FAILED;

    accesses[slot] = access;
    struct test_packet *packet = packet_create(link, type, sizeof request, 0);
    memcpy(packet->wire->header, &request, sizeof request);
    packet->file = stage;
    packet_send(packet);
    return WEFT_PENDING;
}

enum weft_result memory_get(struct weft_endpoint *endpoint, const struct weft_access *access,
                            struct weft_completion *completion)
{
    return start_access((struct test_link *)endpoint, PACKET_GET, access, completion);
}

enum weft_result memory_put(struct weft_endpoint *endpoint, const struct weft_access *access,
                            struct weft_completion *completion)
{
    return start_access((struct test_link *)endpoint, PACKET_PUT, access, completion);
}

static void serve(const struct test_packet *packet, struct test_rdma_request request)
{
    bool writing = packet->wire->type == PACKET_PUT;
    if (!allows(request.key, packet->wire->rail, request.address, request.size, writing))
        host->warn("the test transport refused an access with a wrong key");
    else if (!fault(24))
        request.succeeded = (writing ? pin_from_file : pin_to_file)(
            request.key.slot, request.address, request.size, packet->file, request.stage_offset);
    struct test_packet *answer = packet_create(packet->link, PACKET_ANSWER, sizeof request, 0);
    memcpy(answer->wire->header, &request, sizeof request);
    packet_send(answer);
}

static void finish(const struct test_link *link, struct test_rdma_request request)
{
    struct test_rdma_operation access = accesses[request.access_slot];
    if (!access.completion || access.link != link)
        return;
    accesses[request.access_slot].completion = NULL;
    if (request.succeeded && access.type == PACKET_GET)
        request.succeeded = pin_from_file(access.local_key.slot, access.local, request.size, stage,
                                          request.stage_offset);
    access.completion->complete(access.completion, request.succeeded);
}

void memory_handle(const struct test_packet *packet)
{
    struct test_rdma_request request;
    memcpy(&request, packet->wire->header, sizeof request);
    if (packet->wire->type == PACKET_ANSWER)
        finish(packet->link, request);
    else
        serve(packet, request);
}

void memory_forget(const struct test_link *link)
{
    for (int i = 0; i < ACCESS_SLOTS; i++)
        if (accesses[i].link == link)
            accesses[i].completion = NULL;
}
