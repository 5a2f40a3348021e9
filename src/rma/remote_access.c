#include "rma/remote_access.h"

#include "base/parameter.h"
#include "rma/device_access.h"
#include "rma/direct_access.h"
#include "rma/lock.h"
#include "rma/offload_lock.h"
#include "rma/rdma_accumulate.h"
#include "rma/rdma_queue.h"

enum { SHORTEST_MEAN_BLOCK = 256 };

static int access_directly(struct window *window, const struct rma_access *access,
                           struct request *request)
{
    if (UNLIKELY(rma_is_from_device(access)))
        TRY(rma_direct_access_from_device(window, access));
    else
        direct_access(window, access);
    held_counters()->rma_host_accesses++;
    if (request)
        request_complete(request, window->failure);
    return 0;
}

static int put_or_get(const struct rma_access *access, struct request *request)
{
    struct rma_route *route = access->target->route;
    bool is_put = access->source.type != NULL;
    TRY(rma_rdma_transfer(route, &(struct rma_transfer){.is_put = is_put,
                                                        .local = rma_own_buffer(access),
                                                        .type = access->type,
                                                        .offset = access->offset,
                                                        .size = access->size}));
    return request ? rma_rdma_add_request(route, request) : 0;
}

/* Each block of the target buffer is an RDMA operation, where a frame would hold hundreds. */
static bool is_too_scattered(const struct rma_access *access)
{
    const struct datatype *type = access->type;
    if (datatype_is_contiguous(type, access->size) ||
        type->size / type->runs >= SHORTEST_MEAN_BLOCK)
        return false;
    return access->size / MAX(type->size / type->runs, 1) > parameters.rma_offload_blocks;
}

static int access_passive_target(struct window *window, const struct rma_access *access,
                                 struct weft_peer *peer, struct request *request)
{
    struct rma_peer *target = access->target;
    TRY(rma_route_await(window, target));
    if (!target->base && !target->route->has_keys)
        return rma_origin_send(window, access, peer, request);
    TRY(rma_offload_await_fence(window, target));
    if (target->base)
        return access_directly(window, access, request);
    bool suits_rdma = !is_too_scattered(access) && !rma_is_from_device(access);
    if (access->atomic)
        return rma_rdma_accumulate(target->route, access, suits_rdma, request);
    return suits_rdma ? put_or_get(access, request)
                      : rma_origin_send(window, access, peer, request);
}

static bool is_known_to_be_open(const struct window *window, const struct rma_peer *target)
{
    return target->out.awaited <= AWAITS_FENCE &&
           atomic_load((_Atomic uint64_t *)&target->lock_block->fences) >=
               window->fence_to_announce;
}

/* A short operation goes in a frame rather than wait for an active target, and an accumulate stays
 * behind earlier frames. */
static int access_within_host(struct window *window, const struct rma_access *access,
                              struct weft_peer *peer, struct request *request)
{
    struct rma_peer *target = access->target;
    TRY(rma_route_request(window, target));
    if (!target->base)
        return rma_origin_send(window, access, peer, request);
    if (target->out.awaited == AWAITS_LOCK)
        TRY(rma_lock_wait(window, target));
    if (!is_known_to_be_open(window, target) && !access->atomic &&
        access->size >= parameters.rma_bulk_threshold)
        TRY(rma_origin_await_epoch(window, target));
    if (is_known_to_be_open(window, target) &&
        !(access->atomic && rma_origin_has_frames_under_way(target)))
        return access_directly(window, access, request);
    return rma_origin_send(window, access, peer, request);
}

/* Where the target takes part anyway, RDMA only saves copies. */
static bool gains_by_rdma(const struct window *window, const struct rma_access *access,
                          const struct weft_endpoint *rail)
{
    struct rma_buffer own = rma_own_buffer(access);
    return rail->traits & WEFT_NEEDS_REGISTRATION && rail->remote_limit > 0 && !access->atomic &&
           window->flavor != WEFT_WIN_FLAVOR_DYNAMIC && access->type->contiguous &&
           own.type->contiguous && !is_on_device(own.start) &&
           rma_is_worth_registering(rail, datatype_start(own.type, own.start), access->size,
                                    access->source.type != NULL);
}

int rma_access_by_route(struct window *window, const struct rma_access *access,
                        struct weft_peer *peer, struct request *request)
{
    struct rma_peer *target = access->target;
    if (window->is_offloaded && target->epoch >= EPOCH_LOCK_UNCHECKED)
        return access_passive_target(window, access, peer, request);
    if (window->own_segment.start && peer_shares_memory(peer))
        return access_within_host(window, access, peer, request);
    if (!gains_by_rdma(window, access, peer->rails[0]))
        return rma_origin_send(window, access, peer, request);
    TRY(rma_route_request(window, target));
    if (!target->route->has_keys)
        return rma_origin_send(window, access, peer, request);
    TRY(rma_origin_await_epoch(window, target));
    return put_or_get(access, request);
}
