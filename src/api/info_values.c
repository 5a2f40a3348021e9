/* Open MPI's MPI_MAX_INFO_VAL is smaller than the core's, and its programs size their buffers by
 * it. So they cannot set a longer value, and one that Weft has set is cut for them. */
#include "api/abi.h"
#include "api/calls.h"
#include "comm/calls.h"

#include <string.h>

/* Open MPI's limit includes the terminator. */
static const int longest_value =
    MPI_MAX_INFO_VAL < WEFT_MAX_INFO_VAL ? MPI_MAX_INFO_VAL - 1 : WEFT_MAX_INFO_VAL;

int adapt_info_set(struct info *info, const char *key, const char *value)
{
    if (strlen(value) > (size_t)longest_value)
        return fail(WEFT_ERR_INFO_VALUE, "the value for \"%s\" is longer than %d characters", key,
                    longest_value);
    return weft_info_set(info, key, value);
}

int adapt_info_get(struct info *info, const char *key, int valuelen, char *value, bool *flag)
{
    return weft_info_get(info, key, MIN(valuelen, longest_value), value, flag);
}

int adapt_info_get_valuelen(struct info *info, const char *key, int *valuelen, bool *flag)
{
    TRY(weft_info_get_valuelen(info, key, valuelen, flag));
    if (*flag)
        *valuelen = MIN(*valuelen, longest_value);
    return 0;
}
