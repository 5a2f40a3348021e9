/* Reading and setting what a status holds besides its public fields. */
#include "datatype/signature.h"
#include "p2p/calls.h"

int weft_get_count(const struct status *status, struct datatype *datatype, int64_t *count)
{
    if (datatype->size == 0)
        *count = status->bytes == 0 ? 0 : WEFT_UNDEFINED;
    else
        *count = status->bytes % datatype->size ? WEFT_UNDEFINED : status->bytes / datatype->size;
    return 0;
}

int weft_get_elements(const struct status *status, struct datatype *datatype, int64_t *count)
{
    *count = signature_elements(datatype, status->bytes);
    return 0;
}

int weft_status_set_elements(struct status *status, struct datatype *datatype, int64_t count)
{
    return signature_bytes(datatype, count, &status->bytes);
}

int weft_test_cancelled(const struct status *status, bool *flag)
{
    *flag = status->cancelled;
    return 0;
}

int weft_status_set_cancelled(struct status *status, bool flag)
{
    status->cancelled = flag;
    return 0;
}
