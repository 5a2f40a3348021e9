/* The MPI calls that pack into and unpack from the program's own buffers. */
#include "datatype/calls.h"
#include "datatype/datarep.h"

#include <inttypes.h>
#include <string.h>

/* Refuses `size` bytes that do not fit a buffer of `capacity` from `position` on. */
static int check_room(const void *packed, int64_t capacity, int64_t position, int64_t size)
{
    if (position < 0 || position > capacity)
        return fail(WEFT_ERR_ARG,
                    "position is %" PRId64
                    "; it must be from 0 to the packed buffer's size, %" PRId64,
                    position, capacity);
    if (size > capacity - position)
        return fail(WEFT_ERR_TRUNCATE,
                    "the data takes %" PRId64 " bytes, but the packed buffer has %" PRId64
                    " after position %" PRId64 "; check the count and the buffer's size",
                    size, capacity - position, position);
    if (size > 0 && !packed)
        return fail(WEFT_ERR_ARG,
                    "the packed buffer is a null pointer; pass %" PRId64 " bytes of memory",
                    capacity);
    return 0;
}

int weft_pack_size(int64_t incount, struct datatype *datatype, int64_t *size)
{
    return datatype_packed_size(datatype, incount, size);
}

int weft_pack(const void *inbuf, int64_t incount, struct datatype *datatype, void *outbuf,
              int64_t outsize, int64_t *position)
{
    int64_t size;
    TRY(datatype_packed_size(datatype, incount, &size));
    TRY(check_room(outbuf, outsize, *position, size));
    if (size > 0)
        datatype_pack(datatype, inbuf, 0, (char *)outbuf + *position, size);
    *position += size;
    return 0;
}

int weft_unpack(const void *inbuf, int64_t insize, int64_t *position, void *outbuf,
                int64_t outcount, struct datatype *datatype)
{
    int64_t size;
    TRY(datatype_packed_size(datatype, outcount, &size));
    TRY(check_room(inbuf, insize, *position, size));
    if (size > 0)
        datatype_unpack(datatype, outbuf, 0, (const char *)inbuf + *position, size);
    *position += size;
    return 0;
}

int weft_pack_external_size(const char *datarep, int64_t incount, struct datatype *datatype,
                            int64_t *size)
{
    if (strcmp(datarep, "external32") != 0)
        return fail(WEFT_ERR_UNSUPPORTED_DATAREP, "datarep is \"%.40s\"; it must be \"external32\"",
                    datarep);
    /* No type is larger in external32 than in memory. */
    TRY(datatype_packed_size(datatype, incount, size));
    *size = incount * datatype->external_size;
    return 0;
}

int weft_pack_external(const char *datarep, const void *inbuf, int64_t incount,
                       struct datatype *datatype, void *outbuf, int64_t outsize, int64_t *position)
{
    int64_t size;
    TRY(weft_pack_external_size(datarep, incount, datatype, &size));
    TRY(check_room(outbuf, outsize, *position, size));
    if (size > 0)
        TRY(external32_pack(datatype, inbuf, incount, (char *)outbuf + *position));
    *position += size;
    return 0;
}

int weft_unpack_external(const char *datarep, const void *inbuf, int64_t insize, int64_t *position,
                         void *outbuf, int64_t outcount, struct datatype *datatype)
{
    int64_t size;
    TRY(weft_pack_external_size(datarep, outcount, datatype, &size));
    TRY(check_room(inbuf, insize, *position, size));
    if (size > 0)
        external32_unpack(datatype, outbuf, outcount, (const char *)inbuf + *position, size);
    *position += size;
    return 0;
}
