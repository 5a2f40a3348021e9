#include "datatype/signature.h"

#include "base/error.h"

#include <inttypes.h>

/* The two measures of a part of a signature. */
enum signature_measure { BYTES, ELEMENTS };

static int64_t measure(const struct datatype *type, enum signature_measure unit)
{
    return unit == BYTES ? type->size : type->elements;
}

/* Measures the start of one element in the other unit. Negative if it ends in a basic element. */
static int64_t convert_prefix(const struct datatype *type, int64_t length,
                              enum signature_measure from, enum signature_measure to)
{
    int64_t result = 0;
    for (int64_t index = 0; length > 0;) {
        if (type->elements == 1)
            return -1;
        const struct datatype *old = type->contents.types[index];
        int64_t copies = datatype_copies_of(type, index);
        int64_t whole = copies ? MIN(copies, length / measure(old, from)) : 0;
        result += whole * measure(old, to);
        length -= whole * measure(old, from);
        index++;
        if (whole < copies) {
            type = old;
            index = 0;
        }
    }
    return result;
}

int64_t signature_elements(const struct datatype *type, int64_t bytes)
{
    if (type->size == 0)
        return bytes == 0 ? 0 : WEFT_UNDEFINED;
    int64_t rest = convert_prefix(type, bytes % type->size, BYTES, ELEMENTS);
    return rest < 0 ? WEFT_UNDEFINED : bytes / type->size * type->elements + rest;
}

int signature_bytes(const struct datatype *type, int64_t elements, int64_t *bytes)
{
    *bytes = 0;
    if (type->size == 0)
        return 0;
    TRY(datatype_packed_size(type, elements / type->elements, bytes));
    if (__builtin_add_overflow(
            *bytes, convert_prefix(type, elements % type->elements, ELEMENTS, BYTES), bytes))
        return fail(WEFT_ERR_COUNT,
                    "%" PRId64 " elements are more than 2^63 bytes; check the count", elements);
    return 0;
}

bool signature_walk(const struct datatype *type, int64_t count, signature_visitor *visit,
                    void *context)
{
    if (count == 0 || type->size == 0)
        return true;
    if (type->basic && type->basic->family != FAMILY_PAIR)
        return visit(context, type->basic, count * type->elements);
    for (int64_t element = 0; element < count; element++) {
        int64_t types = type->family == FAMILY_PAIR ? 2 : type->contents.type_count;
        for (int64_t index = 0; index < types; index++)
            if (!signature_walk(type->contents.types[index], datatype_copies_of(type, index), visit,
                                context))
                return false;
    }
    return true;
}
