/* Destroying a datatype, its name in messages, and the memory that a buffer of it spans. */
#include "datatype/datatype.h"

#include "base/error.h"
#include "datatype/typemap_builder.h"

#include <assert.h>
#include <inttypes.h>
#include <stdlib.h>

void (*datatype_retire_device_trees)(struct device_tree *trees);

void datatype_destroy(struct object *object)
{
    struct datatype *type = (struct datatype *)object;
    assert(!type->permanent && type->handles == 0);
    object_unregister(OBJECT_DATATYPE, &type->object);
    for (int64_t index = 0; index < type->contents.type_count; index++)
        datatype_release(type->contents.types[index]);
    if (type->device_trees)
        datatype_retire_device_trees(type->device_trees);
    dataloop_sequences_free(type->sequences);
    free(type->given_name);
    free(type);
}

const char *datatype_label(const struct datatype *type)
{
    if (type->name && type->name[0])
        return type->name;
    return type->permanent ? "a predefined datatype without a name" : "a derived datatype";
}

bool datatype_span(const struct datatype *type, int64_t count, int64_t *low, int64_t *size)
{
    *low = *size = 0;
    if (count == 0 || type->size == 0)
        return true;
    int64_t last, high;
    return !__builtin_mul_overflow(count - 1, type->extent, &last) &&
           !__builtin_add_overflow(type->true_lower_bound, MIN(last, 0), low) &&
           !__builtin_add_overflow(type->true_lower_bound + type->true_extent, MAX(last, 0),
                                   &high) &&
           !__builtin_sub_overflow(high, *low, size);
}

int datatype_overflow_error(const struct datatype *type, int64_t count)
{
    return fail(WEFT_ERR_COUNT,
                "%" PRId64 " elements of %" PRId64
                " bytes are more than 2^63 bytes; check the count",
                count, type->size);
}
