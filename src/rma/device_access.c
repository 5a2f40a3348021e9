#include "rma/device_access.h"

#include "accelerator/copy.h"
#include "accelerator/ipc.h"
#include "rma/device_copies.h"
#include "rma/direct_access.h"
#include "rma/remote_access.h"

#include <stdlib.h>

/* The driver blocks a call that finds too much queued. */
enum { QUEUED_COPY_LIMIT = 256 };

static int copy_with_host(struct rma_buffer from, struct rma_buffer to, int64_t size)
{
    if (is_on_device(from.start) || is_on_device(to.start))
        held_counters()->gpu_staged_host_peer_bytes += (uint64_t)size;
    return device_copy_and_wait((struct typed_data){from.type, from.start, 0},
                                (struct typed_data){to.type, to.start, 0}, size);
}

/* `scratch` has room for the source and the result. */
static int accumulate_from_copies(struct window *window, const struct rma_access *access,
                                  char *scratch)
{
    struct datatype *byte = datatype_predefined(WEFT_BYTE);
    struct rma_access staged = *access;
    char comparand[COMPARAND_LIMIT];
    if (rma_buffer_is_on_device(access->source)) {
        staged.source = (struct rma_buffer){scratch, byte};
        TRY(copy_with_host(access->source, staged.source, access->size));
        scratch += access->size;
    }
    if (is_on_device(access->comparand)) {
        staged.comparand = comparand;
        TRY(copy_with_host((struct rma_buffer){(void *)access->comparand, byte},
                           (struct rma_buffer){comparand, byte}, access->size));
    }
    bool stages_result = rma_buffer_is_on_device(access->result);
    if (stages_result)
        staged.result = (struct rma_buffer){scratch, byte};
    direct_access(window, &staged);
    return stages_result ? copy_with_host(staged.result, access->result, access->size) : 0;
}

int rma_direct_access_from_device(struct window *window, const struct rma_access *access)
{
    struct rma_buffer target = {rma_peer_address(access->target, access->offset), access->type};
    if (!access->atomic && access->result.type)
        return copy_with_host(target, access->result, access->size);
    if (!access->atomic) {
        int error = copy_with_host(access->source, target, access->size);
        window->stores_unfenced = true;
        return error;
    }
    int copies = rma_buffer_is_on_device(access->source) + rma_buffer_is_on_device(access->result);
    char *scratch = reallocarray(NULL, (size_t)MAX(copies, 1), (size_t)access->size);
    if (!scratch)
        return fail_no_memory("the host's copy of a one-sided operation");
    int error = accumulate_from_copies(window, access, scratch);
    free(scratch);
    return error;
}

/* No signal closes a fence's epoch on this rank itself, so a reply has to. */
static int send_to_self(struct window *window, const struct rma_access *access,
                        struct request *request)
{
    struct weft_peer *peer;
    TRY(rma_peer_connect(window, &window->self, &peer));
    TRY(rma_origin_send(window, access, peer, request));
    KEEP_FIRST(window->self.out.error, rma_origin_start_flush(window, &window->self));
    return 0;
}

/* Even an accumulate into the host's part of a dynamic window is sent, to stay in order. */
static int access_reachable(struct window *window, const struct rma_access *access,
                            struct request *request)
{
    if (access->target->has_device_memory) {
        if (access->atomic)
            return send_to_self(window, access, request);
        rma_device_await_older_copies(access->target, QUEUED_COPY_LIMIT);
        void *buffer = window_device_address(window, access->offset, access->type, access->size);
        if (buffer)
            return rma_device_start_copy(window, access, buffer, NULL, request);
    }
    TRY(rma_direct_access_from_device(window, access));
    if (request)
        request_complete(request, window->control ? window->failure : 0);
    return 0;
}

/* The entry point has looked only at the origin's type. */
static void load_move_kernel(struct device *device)
{
    vci_set needs = vci_pause();
    device_load_kernel(device, KERNEL_MOVE);
    vci_resume(needs);
}

static int access_by_ipc(struct window *window, const struct rma_access *access,
                         struct request *request)
{
    struct rma_peer *target = access->target;
    struct device *device = device_of(rma_own_buffer(access).start);
    if (!device->has_tried[KERNEL_MOVE] && !datatype_is_contiguous(access->type, access->size))
        load_move_kernel(device);
    window->fence_epoch_is_used |= window->fenced;
    TRY(rma_origin_await_epoch(window, target));
    rma_device_await_older_copies(target, QUEUED_COPY_LIMIT);
    TRY(rma_peer_error(window, target));
    struct ipc_mapping *mapping;
    void *base =
        ipc_mapping_begin(device, rma_peer_process(window, target), target->out.range, &mapping);
    if (!base) {
        target->out.ipc_is_refused = true;
        return rma_remote_access(window, access, request);
    }
    held_counters()->gpu_window_ipc_bytes += (uint64_t)access->size;
    return rma_device_start_copy(window, access, (void *)((uintptr_t)base + access->offset),
                                 mapping, request);
}

static bool suits_ipc(const struct rma_access *access)
{
    const struct rma_origin_state *out = &access->target->out;
    const void *own = rma_own_buffer(access).start;
    return out->range && !out->ipc_is_refused && !access->atomic && is_on_device(own) &&
           !is_mixed(own);
}

int rma_device_access(struct window *window, const struct rma_access *access,
                      struct request *request)
{
    if (access->target->reachable)
        return access_reachable(window, access, request);
    return suits_ipc(access) ? access_by_ipc(window, access, request)
                             : rma_remote_access(window, access, request);
}

/* Without memory for the range, messages do instead. */
void rma_device_handle_announcement(struct rma_peer *target, const void *data, size_t size)
{
    struct rma_origin_state *out = &target->out;
    target->has_device_memory = true;
    if (size == sizeof *out->range && !out->range && (out->range = malloc(size)))
        memcpy(out->range, data, size);
}
