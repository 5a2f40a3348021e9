#include "p2p/request/operation.h"

#include <inttypes.h>

int message_limit_error(int64_t count, const struct datatype *type)
{
    return fail(WEFT_ERR_COUNT,
                "count = %" PRId64 " of a type of %" PRId64
                " bytes is more than the 2^62 bytes allowed; check the count",
                count, type->size);
}

void operation_release(struct request *request)
{
    datatype_release(request->type);
    comm_release(request->comm);
}

bool operation_keep_error(struct request *request, int error)
{
    if (is_ft_error(error))
        request_complete(request, error);
    return is_ft_error(error);
}
