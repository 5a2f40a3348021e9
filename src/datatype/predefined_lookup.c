/* Predefined types that are found by their properties: by size, by Fortran's precision and range,
 * or as a pair of value and index. Those for Fortran have no name, and are made when first asked
 * for. */
#include "datatype/calls.h"
#include "datatype/predefined.h"

#include <float.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

struct f90_type {
    struct datatype type;
    int64_t numbers[2];
    struct f90_type *next;
};

static struct f90_type *f90_types;

/* gfortran's kinds, smallest first, with their decimal precision and range. */
static const struct real_kind {
    int precision, range;
    uint8_t real, complex;
} real_kinds[] = {
    {6, 37, WEFT_REAL4, WEFT_COMPLEX8},
    {15, 307, WEFT_REAL8, WEFT_COMPLEX16},
    {LDBL_DIG, 4931, WEFT_LONG_DOUBLE, WEFT_C_LONG_DOUBLE_COMPLEX},
    {33, 4931, WEFT_REAL16, WEFT_COMPLEX32},
};

static const struct integer_kind {
    int range;
    uint8_t type;
} integer_kinds[] = {
    {2, WEFT_INTEGER1},  {4, WEFT_INTEGER2},   {9, WEFT_INTEGER4},
    {18, WEFT_INTEGER8}, {38, WEFT_INTEGER16},
};

/* WEFT_UNDEFINED is negative, so it asks for no precision or range at all. */
static int find_kind(const struct datatype_contents *contents, struct datatype **named)
{
    int64_t range = contents->numbers[contents->number_count - 1], precision = contents->numbers[0];
    if (precision == WEFT_UNDEFINED && range == WEFT_UNDEFINED)
        return fail(WEFT_ERR_ARG,
                    "neither precision nor range is given; at least one must not be MPI_UNDEFINED");
    if (contents->combiner == WEFT_COMBINER_F90_INTEGER) {
        for (size_t kind = 0; kind < COUNT_OF(integer_kinds); kind++) {
            *named = datatype_predefined(integer_kinds[kind].type);
            if (range <= integer_kinds[kind].range)
                return 0;
        }
        return fail(WEFT_ERR_ARG, "no integer has the range %" PRId64 "; the limit is 38", range);
    }
    for (const struct real_kind *kind = real_kinds; kind < real_kinds + COUNT_OF(real_kinds);
         kind++) {
        *named = datatype_predefined(contents->combiner == WEFT_COMBINER_F90_REAL ? kind->real
                                                                                  : kind->complex);
        if (precision <= kind->precision && range <= kind->range)
            return 0;
    }
    return fail(WEFT_ERR_ARG,
                "no real has the precision %" PRId64 " and the range %" PRId64
                "; the limits are 33 and 4931",
                precision, range);
}

static int add_f90_type(const struct datatype_contents *contents, struct datatype **type)
{
    struct datatype *named;
    TRY(find_kind(contents, &named));
    struct f90_type *new = malloc(sizeof *new);
    if (!new)
        return fail_no_memory("a datatype");
    *new = (struct f90_type){.type = *named, .next = f90_types};
    new->type.attributes = NULL;
    new->type.name = new->type.given_name = NULL;
    new->type.contents = (struct datatype_contents){.combiner = contents->combiner,
                                                    .number_count = contents->number_count,
                                                    .numbers = new->numbers};
    memcpy(new->numbers, contents->numbers, contents->number_count * sizeof *new->numbers);
    int error = object_register(OBJECT_DATATYPE, &new->type.object);
    if (error) {
        free(new);
        return error;
    }
    f90_types = new;
    *type = &new->type;
    return 0;
}

int datatype_find_f90(const struct datatype_contents *contents, struct datatype **type)
{
    struct f90_type *found = f90_types;
    while (found && (found->type.contents.combiner != contents->combiner ||
                     memcmp(found->numbers, contents->numbers,
                            contents->number_count * sizeof *found->numbers) != 0))
        found = found->next;
    if (found)
        *type = &found->type;
    else
        TRY(add_f90_type(contents, type));
    datatype_retain(*type);
    return 0;
}

/* The standard allows pairs without a name too, but mpi4py cannot handle them. */
int weft_type_get_value_index(struct datatype *value_type, struct datatype *index_type,
                              struct datatype **pair_type)
{
    *pair_type = NULL;
    for (uint32_t index = 1; index < WEFT_2INTEGER8; index++) { /* later pairs are not standard */
        struct datatype *pair = datatype_predefined(index);
        if (pair->family == FAMILY_PAIR && index_type->family == FAMILY_INTEGER &&
            pair->contents.types[0] == value_type && pair->contents.types[1] == index_type)
            *pair_type = pair;
    }
    return 0;
}

int weft_type_match_size(int typeclass, int size, struct datatype **datatype)
{
    static const uint8_t sized[] = {WEFT_INTEGER1,  WEFT_INTEGER2, WEFT_INTEGER4, WEFT_INTEGER8,
                                    WEFT_INTEGER16, WEFT_REAL2,    WEFT_REAL4,    WEFT_REAL8,
                                    WEFT_REAL16,    WEFT_COMPLEX4, WEFT_COMPLEX8, WEFT_COMPLEX16,
                                    WEFT_COMPLEX32};
    enum type_family family = FAMILY_COMPLEX;
    if (typeclass != WEFT_TYPECLASS_COMPLEX)
        family = typeclass == WEFT_TYPECLASS_REAL ? FAMILY_REAL : FAMILY_INTEGER;
    for (size_t at = 0; at < COUNT_OF(sized); at++) {
        struct datatype *type = datatype_predefined(sized[at]);
        if (type->family == family && type->size == size) {
            *datatype = type;
            return 0;
        }
    }
    return fail(WEFT_ERR_ARG,
                "no type of this class has %d bytes; integers have 1, 2, 4, 8 or 16, reals 2, 4, 8 "
                "or 16, and complex numbers twice that",
                size);
}
