/* MPI_Reduce_local. */
#include "accelerator/host_copy.h"
#include "accelerator/reduce.h"
#include "coll/calls.h"
#include "progress/vci.h"

static int reduce_on_device(const void *in, void *inout, int64_t size, const struct datatype *type,
                            const struct op *op)
{
    struct device_wait wait;
    device_reduce(op, type, in, inout, inout, size, device_wait_begin(&wait));
    return device_wait_end(&wait);
}

static int reduce_host_copies(const void *in, void *inout, int64_t count, struct datatype *type,
                              const struct op *op)
{
    struct host_copy left, right = {0};
    int error = host_copy_begin(&left, in, count, type, true);
    if (!error)
        error = host_copy_begin(&right, inout, count, type, true);
    if (!error)
        error = op_apply(op, type, left.buffer, right.buffer, right.buffer, count);
    counters.gpu_staged_op_bytes += (uint64_t)(left.size + right.size);
    KEEP_FIRST(error, host_copy_end(&right, !error));
    KEEP_FIRST(error, host_copy_end(&left, false));
    return error;
}

int weft_reduce_local(const void *inbuf, void *inoutbuf, int64_t count, struct datatype *datatype,
                      struct op *op)
{
    int64_t size;
    TRY(op_check(op, datatype));
    TRY(datatype_packed_size(datatype, count, &size));
    if (size > 0 && inbuf == inoutbuf)
        return fail(WEFT_ERR_BUFFER, "inbuf and inoutbuf are the same; pass separate buffers");
    if (LIKELY(!is_on_device(inbuf) && !is_on_device(inoutbuf)))
        return op_apply(op, datatype, inbuf, inoutbuf, inoutbuf, count);
    if (kernel_can_reduce(op, datatype, inbuf, inoutbuf))
        return reduce_on_device(inbuf, inoutbuf, size, datatype, op);
    return reduce_host_copies(inbuf, inoutbuf, count, datatype, op);
}
