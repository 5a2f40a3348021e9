#include "p2p/device/local.h"

#include "accelerator/copy.h"
#include "accelerator/staging.h"
#include "p2p/device/protocol.h"

#include <stdlib.h>

struct bytes_copy {
    struct device_completion completion;
    struct request *request;
    struct staging_block *block;
    int error;
};

static void end_bytes_copy(struct device_completion *completion, int error)
{
    struct bytes_copy copy = *CONTAINER_OF(completion, struct bytes_copy, completion);
    free(CONTAINER_OF(completion, struct bytes_copy, completion));
    staging_give(copy.block);
    request_complete(copy.request, copy.error ? copy.error : error);
}

void device_receive_bytes(struct request *request, const struct weft_peer *peer, const void *data,
                          int error)
{
    int64_t size = request->status.bytes;
    if (size == 0) { /* an empty block's displacement may lead anywhere */
        request_complete(request, error);
        return;
    }
    struct staging_block *block;
    struct bytes_copy *copy = malloc(sizeof *copy);
    int failure =
        copy ? staging_take(device_of(request->buffer), STAGING_PINNED, (size_t)size, &block)
             : fail_no_memory("a copy of GPU data");
    if (failure) {
        free(copy);
        request_complete(request, failure);
        return;
    }
    *copy = (struct bytes_copy){{.done = end_bytes_copy}, request, block, error};
    copy_bytes(block->start, data, (size_t)size);
    device_count_staged(peer, size);
    device_move(typed_bytes(block->start), (struct typed_data){request->type, request->buffer, 0},
                size, &copy->completion);
}

struct self_copy {
    struct device_completion completion;
    struct transfer *inbound, *outbound;
};

static void finish_both(struct transfer *inbound, struct transfer *outbound, int error)
{
    KEEP_FIRST(outbound->error, error);
    KEEP_FIRST(inbound->error, error);
    transfer_finish(outbound);
    transfer_finish(inbound);
}

static void end_self_copy(struct device_completion *completion, int error)
{
    struct self_copy *copy = CONTAINER_OF(completion, struct self_copy, completion);
    finish_both(copy->inbound, copy->outbound, error);
    free(copy);
}

void device_self_pull(struct transfer *inbound, struct transfer *outbound)
{
    struct self_copy *copy = malloc(sizeof *copy);
    if (!copy) {
        finish_both(inbound, outbound, fail_no_memory("a copy of GPU data"));
        return;
    }
    *copy = (struct self_copy){{.done = end_self_copy}, inbound, outbound};
    transfer_set_moving(outbound);
    device_copy((struct typed_data){outbound->type, outbound->buffer, 0},
                (struct typed_data){inbound->type, inbound->buffer, 0}, inbound->capacity,
                &copy->completion);
}
