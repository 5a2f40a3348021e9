/* The transport from a process to itself. Sends and receives recognise its endpoint and copy from
 * type to type (p2p/rendezvous/self.c); only other frames pass through the queue here. */
#include "base/list.h"
#include "base/parameter.h"
#include "transport/transport.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

struct self_frame {
    struct list link;
    uint8_t kind;
    size_t header_size, size;
    char header[WEFT_HEADER_LIMIT];
    char data[];
};

extern const struct weft_transport self_transport;

static const struct weft_host *host;
static struct weft_endpoint self_endpoint;
static struct list queue = LIST_EMPTY(queue);
static struct self_frame *reserved;

static bool self_open(const struct weft_host *given, bool requested, char reason[WEFT_REASON_SIZE])
{
    (void)requested, (void)reason;
    host = given;
    return true;
}

static bool self_init(char reason[WEFT_REASON_SIZE])
{
    (void)reason;
    return true;
}

static struct self_frame *take_first(void)
{
    return CONTAINER_OF(list_pop(&queue), struct self_frame, link);
}

static void self_close(void)
{
    while (!list_is_empty(&queue))
        free(take_first());
}

static size_t self_address(void *address, size_t room)
{
    (void)address, (void)room;
    return 0;
}

static int self_reach(struct weft_peer *peer, const struct weft_name *name, const void *address,
                      size_t size, struct weft_endpoint *endpoints[WEFT_RAIL_LIMIT])
{
    (void)address, (void)size;
    if (memcmp(name, &host->name, sizeof *name) != 0)
        return 0;
    self_endpoint = (struct weft_endpoint){
        .transport = &self_transport,
        .peer = peer,
        .traits = WEFT_SAME_PROCESS,
        .frame_limit = (size_t)parameters.self_segment_size,
        .eager_limit = MIB,
    };
    endpoints[0] = &self_endpoint;
    return 1;
}

static void self_disconnect(struct weft_endpoint *endpoint)
{
    (void)endpoint;
    self_close();
}

static enum weft_result self_reserve(struct weft_endpoint *endpoint, size_t header_size,
                                     size_t size, struct weft_frame *frame)
{
    (void)endpoint;
    assert(header_size <= WEFT_HEADER_LIMIT);
    reserved = malloc(sizeof *reserved + size);
    if (!reserved)
        return WEFT_AGAIN;
    reserved->header_size = header_size;
    reserved->size = size;
    *frame = (struct weft_frame){reserved->header, reserved->data};
    return WEFT_DONE;
}

static enum weft_result self_commit(struct weft_endpoint *endpoint, uint8_t kind, unsigned hints)
{
    (void)endpoint, (void)hints;
    reserved->kind = kind;
    list_append(&queue, &reserved->link);
    return WEFT_PENDING;
}

static NOINLINE void deliver_queue(void)
{
    while (!list_is_empty(&queue)) {
        struct self_frame *frame = take_first();
        host->deliver(self_endpoint.peer, frame->kind, frame->header, frame->header_size,
                      frame->data, frame->size);
        free(frame);
    }
}

static bool self_poll(bool slow_path)
{
    (void)slow_path;
    if (list_is_empty(&queue))
        return false;
    deliver_queue();
    return true;
}

static enum weft_result self_arm(int *descriptor)
{
    *descriptor = -1;
    return list_is_empty(&queue) ? WEFT_DONE : WEFT_AGAIN;
}

const struct weft_transport self_transport = {
    .version = WEFT_TRANSPORT_VERSION,
    .name = "self",
    .priority = 100,
    .open = self_open,
    .init = self_init,
    .close = self_close,
    .address = self_address,
    .reach = self_reach,
    .disconnect = self_disconnect,
    .reserve = self_reserve,
    .commit = self_commit,
    .poll = self_poll,
    .arm = self_arm,
};
