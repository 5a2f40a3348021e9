#include "rma/rdma_transfer.h"

#include "base/parameter.h"
#include "rma/rdma_operation.h"

enum {
    BOUNCE_PIECE = RDMA_BOUNCE_SIZE / 4,
    SHORTEST_SPREAD = 16 * KIB, /* from here on, pieces take the rails in turn */
    SHORTEST_STRIPE = 64 * KIB,
    LONGEST_STRIPE = 8 * MIB,
    RUNS_AT_ONCE = 32,
};

static bool is_usable(const struct rma_route_rail *rail)
{
    return rail->key && rma_rail_is_up(rail->endpoint);
}

/* Short pieces keep to the first rail, which is the nearest, and need only one flush. If all rails
 * are down, the piece fails on one of them and so becomes a message. */
static struct rma_route_rail *choose_rail(struct rma_route *route, int64_t size)
{
    struct rma_route_rail *any = NULL;
    bool spreads = size >= SHORTEST_SPREAD;
    for (unsigned i = 0; i < WEFT_RAIL_LIMIT; i++) {
        unsigned index = ((spreads ? route->next_rail : 0) + i) % WEFT_RAIL_LIMIT;
        any = route->rails[index].key ? &route->rails[index] : any;
        if (!is_usable(&route->rails[index]))
            continue;
        route->next_rail = spreads ? index + 1 : route->next_rail;
        break;
    }
    assert(any);
    return any;
}

static int64_t stripe_of(const struct rma_route *route, int64_t size)
{
    int64_t rails = 0;
    if (size <= SHORTEST_STRIPE)
        return size;
    for (int rail = 0; rail < WEFT_RAIL_LIMIT; rail++)
        rails += is_usable(&route->rails[rail]);
    int64_t share = (int64_t)round_up((size_t)((size - 1) / MAX(rails, 1) + 1), CACHE_LINE);
    return MIN(MAX(share, SHORTEST_STRIPE), LONGEST_STRIPE);
}

bool rma_is_worth_registering(const struct weft_endpoint *rail, const void *start, int64_t size,
                              bool is_put)
{
    return size >= parameters.rma_remote_threshold &&
           (size >= parameters.rma_bulk_threshold || rail->traits & WEFT_REGISTERS_FREELY ||
            rdma_may_cache(rail, start, (size_t)size, is_put ? RDMA_TO_PUT : RDMA_TO_GET));
}

/* One run of the target's memory, as far as it is left. */
struct run {
    int64_t offset, size, local_from;
    int64_t stripe;
    bool is_in_place; /* it is registered in the program's buffer */
};

static char *local_start(const struct rma_transfer *transfer, const struct run *run)
{
    return datatype_start(transfer->local.type, transfer->local.start) + run->local_from;
}

static bool use_program_buffer(struct rdma_operation *operation, char *start, size_t size)
{
    operation->registration =
        rdma_register(operation->rail->endpoint, start, size,
                      operation->kind == RDMA_PUT ? RDMA_TO_PUT : RDMA_TO_GET);
    operation->access.local = (struct weft_buffer){.start = start, .size = size};
    if (operation->registration)
        operation->access.local_region = operation->registration->region;
    return operation->registration != NULL;
}

/* Starts the next piece of the run, unless it turns out that the run has to be copied. */
static int start_piece(struct rma_route *route, const struct rma_transfer *transfer,
                       struct run *run)
{
    struct rdma_operation *operation;
    size_t size = (size_t)MIN(run->size, run->is_in_place ? run->stripe : BOUNCE_PIECE);
    TRY(rdma_make_room(route, run->is_in_place ? 0 : size));
    struct rma_route_rail *rail = choose_rail(route, (int64_t)size);
    size = rail->endpoint->remote_limit ? MIN(size, rail->endpoint->remote_limit) : size;
    TRY(rdma_operation_create(route, transfer->is_put ? RDMA_PUT : RDMA_GET, rail, &operation));
    operation->access.remote = route->remote_base + (uint64_t)run->offset;
    operation->access.key = rail->key;
    if (!run->is_in_place) {
        rdma_operation_use_bounce(operation, size);
        if (transfer->is_put)
            datatype_pack(transfer->local.type, transfer->local.start, run->local_from,
                          operation->access.local.start, (int64_t)size);
        else
            rdma_operation_set_result(operation, transfer->local, run->local_from);
    } else if (!use_program_buffer(operation, local_start(transfer, run), size)) {
        run->is_in_place = false;
        rdma_operation_destroy(operation);
        return 0;
    }
    rdma_operation_submit(operation);
    run->offset += (int64_t)size;
    run->local_from += (int64_t)size;
    run->size -= (int64_t)size;
    return 0;
}

static int transfer_run(struct rma_route *route, const struct rma_transfer *transfer,
                        struct run run)
{
    TRY(rma_route_error(route));
    run.is_in_place =
        !transfer->copies &&
        datatype_is_contiguous(transfer->local.type, run.local_from + run.size) &&
        rma_is_worth_registering(choose_rail(route, 0)->endpoint, local_start(transfer, &run),
                                 run.size, transfer->is_put);
    run.stripe = stripe_of(route, run.size);
    while (run.size > 0)
        TRY(start_piece(route, transfer, &run));
    return 0;
}

int rma_rdma_transfer(struct rma_route *route, const struct rma_transfer *transfer)
{
    assert(route->has_keys);
    for (int64_t done = 0; done < transfer->size;) {
        struct iovec runs[RUNS_AT_ONCE];
        int count = RUNS_AT_ONCE;
        datatype_to_iovec(transfer->type, (void *)(uintptr_t)transfer->offset,
                          transfer->from + done, transfer->size - done, runs, &count);
        for (int i = 0; i < count; done += (int64_t)runs[i++].iov_len)
            TRY(transfer_run(route, transfer,
                             (struct run){.offset = (int64_t)(uintptr_t)runs[i].iov_base,
                                          .size = (int64_t)runs[i].iov_len,
                                          .local_from = transfer->local_from + done}));
    }
    return 0;
}
