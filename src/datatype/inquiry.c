/* The MPI calls that return a type's size, bounds, name, envelope and contents. */
#include "base/object_name.h"
#include "datatype/calls.h"
#include "datatype/contents.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int weft_type_size(struct datatype *datatype, int64_t *size)
{
    *size = datatype->size;
    return 0;
}

int weft_type_get_extent(struct datatype *datatype, int64_t *lb, int64_t *extent)
{
    *lb = datatype->lower_bound;
    *extent = datatype->extent;
    return 0;
}

int weft_type_get_true_extent(struct datatype *datatype, int64_t *true_lb, int64_t *true_extent)
{
    *true_lb = datatype->true_lower_bound;
    *true_extent = datatype->true_extent;
    return 0;
}

int weft_type_set_name(struct datatype *datatype, const char *type_name)
{
    TRY(object_name_set(&datatype->given_name, type_name));
    datatype->name = datatype->given_name;
    return 0;
}

int weft_type_get_name(struct datatype *datatype, char *type_name, int *resultlen)
{
    object_name_get(datatype ? datatype->name : "MPI_DATATYPE_NULL", type_name, resultlen);
    return 0;
}

/* The three arrays of numbers that MPI_Type_get_contents fills. */
enum contents_array { INTEGERS, ADDRESSES, LARGE_COUNTS, CONTENTS_ARRAYS };

static enum contents_array array_of(const struct datatype_contents *contents, char argument)
{
    if (tolower(argument) == 'i')
        return INTEGERS;
    if (contents->large)
        return LARGE_COUNTS;
    return tolower(argument) == 'a' ? ADDRESSES : INTEGERS;
}

static int64_t length_of(const struct datatype_contents *contents, char argument)
{
    return isupper(argument) ? contents_length(contents) : 1;
}

static int count_numbers(const struct datatype_contents *contents, bool large,
                         int64_t counts[CONTENTS_ARRAYS])
{
    if (contents->large && !large)
        return fail(WEFT_ERR_TYPE, "the datatype was made by a large-count constructor; decode it "
                                   "with MPI_Type_get_envelope_c and MPI_Type_get_contents_c");
    for (const char *argument = contents_arguments(contents->combiner); *argument; argument++)
        counts[array_of(contents, *argument)] += length_of(contents, *argument);
    return 0;
}

int weft_type_get_envelope(struct datatype *datatype, int64_t *num_integers, int64_t *num_addresses,
                           int64_t *num_large_counts, int64_t *num_datatypes, int *combiner,
                           bool large)
{
    int64_t counts[CONTENTS_ARRAYS] = {0};
    TRY(count_numbers(&datatype->contents, large, counts));
    *num_integers = counts[INTEGERS];
    *num_addresses = counts[ADDRESSES];
    *num_large_counts = counts[LARGE_COUNTS];
    *num_datatypes = datatype->contents.type_count;
    *combiner = datatype->contents.combiner;
    return 0;
}

int weft_type_get_contents(struct datatype *datatype, int64_t max_integers, int64_t max_addresses,
                           int64_t max_large_counts, int64_t max_datatypes, int *array_of_integers,
                           int64_t *array_of_addresses, int64_t *array_of_large_counts,
                           struct datatype **array_of_datatypes, bool large)
{
    const struct datatype_contents *contents = &datatype->contents;
    if (contents->combiner == WEFT_COMBINER_NAMED)
        return fail(
            WEFT_ERR_TYPE,
            "%s has no contents; decode only a datatype whose combiner is not MPI_COMBINER_NAMED",
            datatype_label(datatype));
    int64_t counts[CONTENTS_ARRAYS] = {0};
    TRY(count_numbers(contents, large, counts));
    if (max_integers < counts[INTEGERS] || max_addresses < counts[ADDRESSES] ||
        max_large_counts < counts[LARGE_COUNTS] || max_datatypes < contents->type_count)
        return fail(
            WEFT_ERR_ARG,
            "the arrays are too short for %" PRId64 " integers, %" PRId64 " addresses, %" PRId64
            " large counts and %" PRId64 " datatypes; size them with MPI_Type_get_envelope",
            counts[INTEGERS], counts[ADDRESSES], counts[LARGE_COUNTS], contents->type_count);

    const int64_t *number = contents->numbers;
    for (const char *argument = contents_arguments(contents->combiner); *argument; argument++) {
        enum contents_array array = array_of(contents, *argument);
        for (int64_t left = length_of(contents, *argument); left > 0; left--) {
            if (array == INTEGERS)
                *array_of_integers++ = (int)*number++;
            else if (array == ADDRESSES)
                *array_of_addresses++ = *number++;
            else
                *array_of_large_counts++ = *number++;
        }
    }
    for (int64_t index = 0; index < contents->type_count; index++)
        array_of_datatypes[index] = datatype_new_handle(contents->types[index]);
    return 0;
}
