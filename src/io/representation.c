#include "io/representation.h"

#include "datatype/datarep.h"
#include "datatype/signature.h"
#include "io/calls.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

const struct representation native_representation = {.name = "native"};

static const struct representation internal = {.name = "internal"};
static const struct representation external32 = {.name = "external32",
                                                 .kind = REPRESENTATION_EXTERNAL32};
static struct representation *registered;

static const struct representation *named(const char *name)
{
    const struct representation *predefined[] = {&native_representation, &internal, &external32};
    /* Programs for other libraries spell these in capitals too. */
    for (size_t index = 0; index < COUNT_OF(predefined); index++)
        if (strcasecmp(name, predefined[index]->name) == 0)
            return predefined[index];
    const struct representation *found = registered;
    while (found && strcmp(name, found->name) != 0)
        found = found->next;
    return found;
}

int representation_find(const char *name, const struct representation **representation)
{
    *representation = named(name);
    if (!*representation)
        return fail(WEFT_ERR_UNSUPPORTED_DATAREP,
                    "datarep is \"%.128s\"; use \"native\", \"internal\", \"external32\" or one "
                    "from MPI_Register_datarep",
                    name);
    return 0;
}

int weft_register_datarep(const char *datarep, struct conversion_callback read_conversion_fn,
                          struct conversion_callback write_conversion_fn,
                          struct extent_callback dtype_file_extent_fn, void *extra_state)
{
    size_t length = strlen(datarep);
    if (length == 0 || length >= WEFT_MAX_DATAREP_STRING)
        return fail(WEFT_ERR_ARG, "datarep has %zu characters; it must have from 1 to %d", length,
                    WEFT_MAX_DATAREP_STRING - 1);
    if (named(datarep))
        return fail(WEFT_ERR_DUP_DATAREP, "\"%s\" exists already; choose another name", datarep);
    struct representation *new = malloc(sizeof *new);
    if (!new)
        return fail_no_memory("a data representation");
    *new = (struct representation){.kind = REPRESENTATION_REGISTERED,
                                   .read = read_conversion_fn,
                                   .write = write_conversion_fn,
                                   .extent = dtype_file_extent_fn,
                                   .extra_state = extra_state,
                                   .next = registered};
    memcpy(new->name, datarep, length + 1);
    registered = new;
    return 0;
}

static int basic_size(void *context, struct datatype *basic, int64_t *size)
{
    const struct representation *representation = context;
    *size = basic->external_size;
    if (representation->kind == REPRESENTATION_EXTERNAL32)
        return 0;
    int code = representation->extent.invoke(representation->extent.function, basic, size,
                                             representation->extra_state);
    if (*size == WEFT_UNDEFINED)
        return fail(WEFT_ERR_VALUE_TOO_LARGE, "\"%s\" cannot hold %s; use another representation",
                    representation->name, datatype_label(basic));
    if (code || *size <= 0)
        return fail(WEFT_ERR_CONVERSION,
                    "the extent function of \"%s\" returned %d and the extent %" PRId64
                    " for %s; it must return MPI_SUCCESS and a positive extent",
                    representation->name, code, *size, datatype_label(basic));
    return 0;
}

int representation_type(const struct representation *representation, struct datatype *type,
                        struct datatype **in_file)
{
    if (representation->kind != REPRESENTATION_NATIVE)
        return datatype_rescale(type, basic_size, (void *)representation, in_file);
    datatype_retain(type);
    *in_file = type;
    return 0;
}

int representation_size(const struct representation *representation, struct datatype *type,
                        int64_t count, int64_t *size)
{
    TRY(datatype_packed_size(type, count, size));
    if (representation->kind == REPRESENTATION_EXTERNAL32)
        *size = count * type->external_size;
    if (representation->kind != REPRESENTATION_REGISTERED)
        return 0;
    struct datatype *in_file;
    TRY(representation_type(representation, type, &in_file));
    int error = datatype_packed_size(in_file, count, size);
    datatype_release(in_file);
    return error;
}

bool representation_converts(const struct representation *representation, bool writing)
{
    return representation->kind == REPRESENTATION_EXTERNAL32 ||
           (writing ? representation->write : representation->read).invoke;
}

static int convert(const struct representation *representation, struct conversion_callback callback,
                   void *buffer, struct datatype *type, int64_t elements, void *encoded)
{
    int code = callback.invoke(callback.function, buffer, type, elements, encoded, 0,
                               representation->extra_state);
    if (code > 0)
        return fail(WEFT_ERR_CONVERSION, "a conversion function of \"%s\" returned the error %d",
                    representation->name, code);
    return code;
}

int representation_encode(const struct representation *representation, const void *buffer,
                          int64_t count, struct datatype *type, void *encoded)
{
    if (representation->kind == REPRESENTATION_REGISTERED)
        return convert(representation, representation->write, (void *)buffer, type,
                       count * type->elements, encoded);
    return external32_pack(type, buffer, count, encoded);
}

/* Counts the basic elements that a file's bytes hold. */
struct element_count {
    const struct representation *representation;
    int64_t room, elements, packed_size;
    int error;
};

static bool count_elements(void *context, struct datatype *basic, int64_t count)
{
    struct element_count *counted = context;
    int64_t size;
    counted->error = basic_size((void *)counted->representation, basic, &size);
    if (counted->error)
        return false;
    int64_t whole = MIN(count, counted->room / size);
    counted->room -= whole * size;
    counted->elements += whole;
    counted->packed_size += whole * basic->size;
    return whole == count;
}

int representation_decode(const struct representation *representation, void *buffer, int64_t count,
                          struct datatype *type, void *encoded, int64_t size, int64_t *decoded)
{
    if (representation->kind == REPRESENTATION_EXTERNAL32) {
        *decoded = external32_unpack(type, buffer, count, encoded, size);
        return 0;
    }
    struct element_count counted = {.representation = representation, .room = size};
    signature_walk(type, count, count_elements, &counted);
    TRY(counted.error);
    *decoded = counted.packed_size;
    return counted.elements ? convert(representation, representation->read, buffer, type,
                                      counted.elements, encoded)
                            : 0;
}
