/* The MPI calls that pack into and unpack from the program's own buffers. */
#include "accelerator/copy.h"
#include "accelerator/host_copy.h"
#include "datatype/datarep.h"
#include "p2p/calls.h"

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

static ALWAYS_INLINE int copy(struct typed_data from, struct typed_data to, int64_t size)
{
    if (UNLIKELY(is_on_device(from.buffer) || is_on_device(to.buffer)))
        return device_copy_and_wait(from, to, size);
    datatype_copy(from.type, from.buffer, to.type, to.buffer, 0, size);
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
        TRY(copy((struct typed_data){datatype, (void *)inbuf, 0},
                 typed_bytes((char *)outbuf + *position), size));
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
        TRY(copy(typed_bytes((const char *)inbuf + *position),
                 (struct typed_data){datatype, outbuf, 0}, size));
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

/* Only a CPU converts. */
static int convert(bool packs, const void *buffer, int64_t count, struct datatype *type,
                   const char *external, int64_t size)
{
    struct host_copy typed, packed = {0};
    int error = host_copy_begin(&typed, buffer, count, type, packs);
    if (!error)
        error = host_copy_begin(&packed, external, size, datatype_predefined(WEFT_BYTE), !packs);
    if (!error && packs)
        error = external32_pack(type, typed.buffer, count, packed.buffer);
    else if (!error)
        external32_unpack(type, typed.buffer, count, packed.buffer, size);
    KEEP_FIRST(error, host_copy_end(&packed, !error && packs));
    KEEP_FIRST(error, host_copy_end(&typed, !error && !packs));
    return error;
}

int weft_pack_external(const char *datarep, const void *inbuf, int64_t incount,
                       struct datatype *datatype, void *outbuf, int64_t outsize, int64_t *position)
{
    int64_t size;
    TRY(weft_pack_external_size(datarep, incount, datatype, &size));
    TRY(check_room(outbuf, outsize, *position, size));
    if (size > 0)
        TRY(convert(true, inbuf, incount, datatype, (char *)outbuf + *position, size));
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
        TRY(convert(false, outbuf, outcount, datatype, (const char *)inbuf + *position, size));
    *position += size;
    return 0;
}
