/* Creating a window, of any flavor. */
#include "base/parameter.h"
#include "coll/coll.h"
#include "comm/construct.h"
#include "datatype/datatype.h"
#include "rma/allocate.h"
#include "rma/calls.h"
#include "rma/route.h"
#include "rma/window_table.h"
#include "transport/registry.h"

#include <inttypes.h>
#include <stdlib.h>

/* The arguments of the call that makes a window. */
struct window_arguments {
    int flavor;
    void *base;
    int64_t size, unit;
    const struct info *info;
};

static int init_window(struct window *window, const struct window_arguments *arguments,
                       struct comm *parent)
{
    window_peers_init(window);
    window->self.base = arguments->base;
    window->self.reachable = true;
    window->self.has_device_memory = is_on_device(arguments->base);
    TRY(comm_open(errhandler_predefined(WEFT_ERRORS_RETURN), false, &window->comm));
    window->comm->closes_on_any_failure = true;
    comm_set_groups(window->comm, parent->group, parent->group);
    TRY(window_table_add(window));
    return window_create_hints(window, arguments->info);
}

static bool has_transport_with_atomics(void)
{
    for (int i = 0; i < transports.active_count; i++)
        if (transports.active[i]->atomic)
            return true;
    return false;
}

/* A rank on another host if there is one, and not the same for all ranks of this host. */
static int distant_process(const struct window *window)
{
    const struct group *group = window->comm->group;
    for (int i = 0; this_job.host_count > 1 && i < window->size; i++) {
        int process = group_process(group, (window->rank + this_job.local_size + i) % window->size);
        if (bootstrap_host_of(process) != bootstrap_host_of(this_job.rank))
            return process;
    }
    return group_process(group, (window->rank + 1) % window->size);
}

/* Only its owner knows what is attached to a dynamic window. A rank that dies would keep its
 * offloaded locks, and leave others accessing memory that is gone. */
static bool can_offload(const struct window *window)
{
    struct weft_peer *peer;
    return parameters.rma_offload && has_transport_with_atomics() && window->size > 1 &&
           window->flavor != WEFT_WIN_FLAVOR_DYNAMIC && !this_job.fault_tolerant &&
           group_is_of_this_job(window->comm->group) &&
           peer_get_resolved(distant_process(window), &peer) == 0 &&
           rma_rail_can_offload(peer->rails[0]);
}

/* The final allreduce also ensures that no active message arrives before every rank is ready. */
static int exchange_and_open(struct window *window, const struct window_arguments *arguments,
                             struct comm *parent)
{
    bool allocating = arguments->flavor == WEFT_WIN_FLAVOR_ALLOCATE ||
                      arguments->flavor == WEFT_WIN_FLAVOR_SHARED;
    struct rma_part own = {.size = arguments->size, .unit = arguments->unit};
    struct rma_memory_needs needs = {0};
    if (allocating)
        needs = rma_memory_prepare(window, arguments->info, &own);
    int64_t own_alignment = needs.alignment;
    int error = 0;
    window->is_offloaded = can_offload(window);
    TRY(window_exchange(window, own, &needs, parent, &error));
    if (allocating)
        KEEP_FIRST(error, rma_memory_allocate(window, needs, own_alignment, parent));
    if (!error)
        error = rma_lock_block_allocate(window);
    if (!error && window->is_offloaded)
        error = info_set_flag(window->hints, "weft_offloaded", true);
    if (!error)
        window_open(window);
    bool all_ready = !error;
    TRY(rma_all_true(parent, &all_ready));
    TRY(error);
    return all_ready ? rma_routes_connect(window, parent)
                     : fail_no_memory("another rank's part of the window");
}

static int check_arguments(const struct window_arguments *arguments, const struct comm *parent)
{
    if (arguments->size < 0)
        return fail(WEFT_ERR_SIZE, "size is %" PRId64 "; it must not be negative", arguments->size);
    if (arguments->unit <= 0)
        return fail(WEFT_ERR_DISP, "disp_unit is %" PRId64 "; it must be at least 1",
                    arguments->unit);
    if (arguments->flavor == WEFT_WIN_FLAVOR_CREATE && !arguments->base && arguments->size > 0)
        return fail(WEFT_ERR_BASE, "base is a null pointer; give it memory, or a size of 0");
    return comm_require_intra(parent);
}

static int create(struct window_arguments arguments, struct comm *parent, struct window **result)
{
    TRY(check_arguments(&arguments, parent));
    struct window *window = malloc(sizeof *window);
    if (!window)
        return fail_no_memory("a window");
    *window = (struct window){.errhandler = errhandler_predefined(WEFT_ERRORS_ARE_FATAL),
                              .rank = parent->rank,
                              .size = parent->size,
                              .flavor = arguments.flavor,
                              .epoch_targets = LIST_EMPTY(window->epoch_targets),
                              .pending_targets = LIST_EMPTY(window->pending_targets),
                              .fence_waiters = LIST_EMPTY(window->fence_waiters),
                              .opened_origins = LIST_EMPTY(window->opened_origins),
                              .own_lock.locked_out_origins =
                                  LIST_EMPTY(window->own_lock.locked_out_origins),
                              .jobs = {.running = LIST_EMPTY(window->jobs.running),
                                       .waiting = LIST_EMPTY(window->jobs.waiting)},
                              .lock_queue = LIST_EMPTY(window->lock_queue)};
    int error = object_register(OBJECT_WINDOW, &window->object);
    if (error) {
        free(window);
        return error;
    }
    window_check_deferred();
    error = init_window(window, &arguments, parent);
    if (!error)
        error = exchange_and_open(window, &arguments, parent);
    if (is_ft_error(error) && comm_is_ready(window->comm))
        window_destroy_broken(window, error);
    else if (error)
        window_destroy(window);
    else
        *result = window;
    return error;
}

static int allocate(struct window_arguments arguments, struct comm *parent, void **base,
                    struct window **window)
{
    TRY(create(arguments, parent, window));
    *base = (*window)->self.base;
    return 0;
}

int weft_win_create(void *base, int64_t size, int64_t disp_unit, struct info *info,
                    struct comm *comm, struct window **win)
{
    return create((struct window_arguments){WEFT_WIN_FLAVOR_CREATE, base, size, disp_unit, info},
                  comm, win);
}

int weft_win_allocate(int64_t size, int64_t disp_unit, struct info *info, struct comm *comm,
                      void **baseptr, struct window **win)
{
    return allocate(
        (struct window_arguments){WEFT_WIN_FLAVOR_ALLOCATE, NULL, size, disp_unit, info}, comm,
        baseptr, win);
}

int weft_win_allocate_shared(int64_t size, int64_t disp_unit, struct info *info, struct comm *comm,
                             void **baseptr, struct window **win)
{
    return allocate((struct window_arguments){WEFT_WIN_FLAVOR_SHARED, NULL, size, disp_unit, info},
                    comm, baseptr, win);
}

int weft_win_create_dynamic(struct info *info, struct comm *comm, struct window **win)
{
    return create((struct window_arguments){WEFT_WIN_FLAVOR_DYNAMIC, NULL, 0, 1, info}, comm, win);
}
