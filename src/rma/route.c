#include "rma/route.h"

#include "accelerator/address.h"
#include "base/parameter.h"
#include "p2p/peer/own_rails.h"
#include "rma/allocate.h"
#include "rma/protocol.h"
#include "rma/wait_reasons.h"

#include <stdlib.h>
#include <sys/mman.h>

bool rma_rail_can_offload(const struct weft_endpoint *rail)
{
    unsigned needed = 1 << WEFT_ATOMIC_ADD | 1 << WEFT_ATOMIC_COMPARE_SWAP;
    return rail->traits & WEFT_NEEDS_REGISTRATION && rail->transport->atomic &&
           rail->transport->flush && (rail->atomics_64 & needed) == needed &&
           rail->remote_limit >= sizeof(struct rma_lock_block) && rma_rail_is_up(rail);
}

struct registration *rma_registration_on(struct rma_registrations *made,
                                         const struct weft_endpoint *rail, void *start, size_t size,
                                         enum rdma_purpose purpose)
{
    for (size_t i = 0; i < COUNT_OF(made->by_nic); i++) {
        if (!made->by_nic[i])
            return made->by_nic[i] = rdma_register(rail, start, size, purpose);
        if (rdma_is_registered_on(made->by_nic[i], rail))
            return made->by_nic[i];
    }
    return NULL;
}

void rma_registrations_release(struct rma_registrations *made)
{
    for (size_t i = 0; i < COUNT_OF(made->by_nic) && made->by_nic[i]; i++)
        registration_release(made->by_nic[i]);
}

static int send_item(struct window *window, struct rma_peer *origin, struct weft_peer *peer,
                     struct rma_route_header header, const struct registration *registration)
{
    struct am_payload key = registration ? rdma_rkey(registration) : (struct am_payload){0};
    header.window = rma_header_for(window, origin);
    if (registration && peer->path == PATH_SHARED && !origin->in.rkey_holder) {
        origin->in.rkey_holder = peer;
        peer->rkeys_in_use++;
    }
    return am_send(peer, rma_kinds.route, &header, registration ? &key : NULL,
                   header.item == ROUTE_END ? 0 : WEFT_MORE);
}

static int send_data_key(struct window *window, struct rma_peer *origin, struct weft_peer *peer,
                         uint16_t rail)
{
    const struct rma_peer *self = &window->self;
    struct rma_route_header header = {
        .item = ROUTE_DATA_KEY, .rail = rail, .value = (uintptr_t)self->base};
    if (self->size == 0 || is_on_device(self->base))
        return 0;
    struct registration *registration = rma_registration_on(
        &window->registrations, peer->rails[rail], self->base, (size_t)self->size, RDMA_AS_WINDOW);
    return registration ? send_item(window, origin, peer, header, registration) : 0;
}

static int send_lock_slot(struct window *window, struct rma_peer *origin, struct weft_peer *peer)
{
    uint64_t slot = atomic_fetch_add((_Atomic uint64_t *)&window->self.lock_block->slots_used, 1);
    struct rma_route_header header = {.item = ROUTE_LOCK_SLOT, .value = PART_FIRST_SLOT + slot};
    return send_item(window, origin, peer, header, NULL);
}

/* Atomics exclude each other only within one NIC, so the first origin's choice holds for all. */
static int send_lock_key(struct window *window, struct rma_peer *origin, struct weft_peer *peer,
                         uint16_t rail)
{
    struct rma_lock_block *block = window->self.lock_block;
    struct rma_route_header header = {
        .item = ROUTE_LOCK_KEY, .rail = rail, .value = (uintptr_t)block};
    bool needs_slot = peer->rails[rail]->traits & WEFT_SOFTWARE_ATOMICS;
    if (!window->is_offloaded || !rma_rail_can_offload(peer->rails[rail]))
        return 0;
    if (needs_slot && (!(peer->rails[rail]->traits & WEFT_NIC_ACCESSES) ||
                       block->slots_used == rma_lock_slot_limit(window)))
        return 0;
    if (!window->lock_registration)
        window->lock_registration =
            rdma_register(peer->rails[rail], block, sizeof *block, RDMA_AS_WINDOW);
    if (!window->lock_registration ||
        !rdma_is_registered_on(window->lock_registration, peer->rails[rail]))
        return 0;
    if (needs_slot)
        TRY(send_lock_slot(window, origin, peer));
    return send_item(window, origin, peer, header, window->lock_registration);
}

static int send_keys(struct window *window, struct rma_peer *origin, struct weft_peer *peer)
{
    /* Without `flush`, only a frame on the same rail shows that a put has arrived. */
    int rail_count = peer->rails[0]->transport->flush ? peer->rail_count : 1;
    for (int rail = 0; rail < rail_count; rail++) {
        if (!(peer->rails[rail]->traits & WEFT_NEEDS_REGISTRATION))
            continue;
        TRY(send_data_key(window, origin, peer, (uint16_t)rail));
        TRY(send_lock_key(window, origin, peer, (uint16_t)rail));
    }
    return 0;
}

int rma_route_handle_request(struct window *window, struct rma_peer *origin, struct weft_peer *peer)
{
    struct rma_route_header segment = {.item = ROUTE_SEGMENT, .value = window->own_segment.token};
    if (window->own_segment.start && peer_shares_memory(peer))
        TRY(send_item(window, origin, peer, segment, NULL));
    else if (peer_may_use_rkeys(peer))
        TRY(send_keys(window, origin, peer));
    return send_item(window, origin, peer, (struct rma_route_header){.item = ROUTE_END}, NULL);
}

static void map_segment(struct rma_route *route, struct weft_endpoint *rail, uint64_t token)
{
    struct rma_peer *target = route->target;
    route->segment_size = rma_own_segment_size(route->window, target->size);
    if (rail->transport->attach(rail, token, route->segment_size, &route->segment) != WEFT_DONE)
        return;
    target->lock_block = route->segment;
    if (route->window->flavor == WEFT_WIN_FLAVOR_ALLOCATE)
        target->base = rma_own_segment_data(route->segment);
}

/* The target's NIC may have atomics that ours lacks. Its CPU would then do ours, and the two kinds
 * do not exclude each other. */
static bool can_lock_on(const struct rma_route *route, const struct weft_endpoint *rail)
{
    return rma_rail_can_offload(rail) &&
           (route->lock_slot || !(rail->traits & WEFT_SOFTWARE_ATOMICS));
}

int rma_route_handle_item(struct rma_peer *target, struct weft_peer *peer,
                          const struct rma_route_header *header, const void *data, size_t size)
{
    struct rma_route *route = target->route;
    if (!route || route->is_answered || header->rail >= peer->rail_count)
        return am_malformed(peer, "a window's rkey out of turn");
    struct rma_route_rail *rail = &route->rails[header->rail];
    rail->endpoint = peer->rails[header->rail];
    if (header->item == ROUTE_DATA_KEY && !rail->key) {
        rail->key = rdma_key_unpack(rail->endpoint, data, size);
        route->has_keys |= rail->key != NULL;
        route->remote_base = header->value;
    } else if (header->item == ROUTE_LOCK_SLOT && !route->lock_key &&
               header->value - PART_FIRST_SLOT < rma_lock_slot_limit(route->window)) {
        route->lock_slot = (unsigned)header->value;
    } else if (header->item == ROUTE_LOCK_KEY && !route->lock_key) {
        if (can_lock_on(route, rail->endpoint))
            route->lock_key = rdma_key_unpack(rail->endpoint, data, size);
        route->lock_rail = route->lock_key ? rail : NULL;
        route->remote_lock_block = header->value;
    } else if (header->item == ROUTE_SEGMENT && !route->segment && peer_shares_memory(peer)) {
        map_segment(route, rail->endpoint, header->value);
    } else if (header->item == ROUTE_END) {
        route->is_answered = true;
    } else {
        return am_malformed(peer, "a window's rkey twice");
    }
    return 0;
}

static struct rma_route *create_route(struct window *window, struct rma_peer *target)
{
    struct rma_route *route = malloc(sizeof *route);
    if (!route)
        return NULL;
    *route = (struct rma_route){.window = window,
                                .target = target,
                                .is_answered = true,
                                .operations = LIST_EMPTY(route->operations),
                                .unposted = &route->operations,
                                .unflushed = LIST_EMPTY(route->unflushed)};
    return route;
}

/* A target that is about to change rails gives no rkey, and is asked again afterwards. */
static bool needs_asking(const struct rma_route *route, const struct weft_peer *peer)
{
    return route->is_answered && !route->has_keys && !route->lock_key && !route->segment &&
           route->asked_on != peer->rails[0];
}

int rma_route_request(struct window *window, struct rma_peer *target)
{
    struct weft_peer *peer;
    TRY(rma_peer_connect(window, target, &peer));
    if (UNLIKELY(!target->route) && !(target->route = create_route(window, target)))
        return error_nonzero(fail_no_memory("the state of a window's target"));
    if (LIKELY(!needs_asking(target->route, peer)))
        return 0;
    TRY(rma_signal_send(window, target, SIGNAL_ROUTE_REQUEST));
    target->route->asked_on = peer->rails[0];
    target->route->is_answered = false;
    return 0;
}

static bool has_answer(void *argument)
{
    const struct rma_route *route = argument;
    return route->is_answered || route->window->failure;
}

static void describe_wait(void *argument, struct wait_reason *reason)
{
    const struct rma_route *route = argument;
    rma_describe_answer_wait(route->window, route->target, reason);
}

int rma_route_await(struct window *window, struct rma_peer *target)
{
    TRY(rma_route_request(window, target));
    if (UNLIKELY(!has_answer(target->route)))
        progress_wait(has_answer, describe_wait, target->route);
    return target->route->is_answered ? 0 : window->failure;
}

static int for_each_other(struct window *window, int (*call)(struct window *, struct rma_peer *))
{
    for (int distance = 1; distance < window->size; distance++) {
        struct rma_peer *target;
        TRY(window_find_peer(window, (window->rank + distance) % window->size, &target));
        TRY(call(window, target));
    }
    return 0;
}

/* The final allreduce keeps each rank here until it has answered all others. */
int rma_routes_connect(struct window *window, struct comm *comm)
{
    if (!window->is_offloaded || window->size > parameters.rma_connect_limit)
        return 0;
    int error = for_each_other(window, rma_route_request);
    KEEP_FIRST(error, for_each_other(window, rma_route_await));
    bool all_connected = !error;
    TRY(rma_all_true(comm, &all_connected));
    return error || all_connected ? error : fail_no_memory("another rank's part of the window");
}

void rma_route_free(struct rma_peer *target)
{
    struct rma_route *route = target->route;
    if (!route)
        return;
    assert(list_is_empty(&route->operations) && list_is_empty(&route->unflushed));
    progress_withdraw(&route->post_task);
    for (int rail = 0; rail < WEFT_RAIL_LIMIT; rail++)
        rdma_key_release(route->rails[rail].key);
    rdma_key_release(route->lock_key);
    if (route->segment)
        munmap(route->segment, route->segment_size);
    free(route->batch);
    free(route);
}
