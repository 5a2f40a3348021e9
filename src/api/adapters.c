/* Calls that need nothing of the core, or only a little more than another call's core function. */
#include "api/calls.h"
#include "api/values.h"
#include "datatype/calls.h"
#include "datatype/datatype.h"

#include <string.h>

int adapt_get_address(const void *location, int64_t *address)
{
    *address = (intptr_t)location;
    return 0;
}

int64_t adapt_aint_add(int64_t base, int64_t disp)
{
    return (int64_t)((uint64_t)base + (uint64_t)disp);
}

int64_t adapt_aint_diff(int64_t addr1, int64_t addr2)
{
    return (int64_t)((uint64_t)addr1 - (uint64_t)addr2);
}

/* The standard gives this call a meaning only in a profiling library. */
int adapt_pcontrol(void)
{
    return 0;
}

int adapt_type_extent(struct datatype *datatype, int64_t *extent)
{
    *extent = datatype->extent;
    return 0;
}

int adapt_type_lb(struct datatype *datatype, int64_t *displacement)
{
    *displacement = datatype->lower_bound;
    return 0;
}

int adapt_type_ub(struct datatype *datatype, int64_t *displacement)
{
    *displacement = datatype->lower_bound + datatype->extent;
    return 0;
}

/* The integers of an array type end in its order. In a distributed array, that follows the
 * distributions, their arguments and the process grid, which have one entry per dimension. */
static void array_constants_out(int combiner, int *integers, int64_t count)
{
    int *order = &integers[count - 1];
    *order = choice_out(&order_family, *order);
    if (combiner != WEFT_COMBINER_DARRAY)
        return;
    int dimensions = integers[2];
    int *dargs = order - 2 * dimensions, *distributions = dargs - dimensions;
    for (int i = 0; i < dimensions; i++) {
        distributions[i] = choice_out(&distribution_family, distributions[i]);
        dargs[i] = darg_out(dargs[i]);
    }
}

int adapt_type_get_contents(struct datatype *datatype, int64_t max_integers, int64_t max_addresses,
                            int64_t max_large_counts, int64_t max_datatypes, int *array_of_integers,
                            int64_t *array_of_addresses, int64_t *array_of_large_counts,
                            struct datatype **array_of_datatypes, bool large)
{
    int64_t integers, addresses, large_counts, types;
    int combiner;
    TRY(weft_type_get_envelope(datatype, &integers, &addresses, &large_counts, &types, &combiner,
                               large));
    TRY(weft_type_get_contents(datatype, max_integers, max_addresses, max_large_counts,
                               max_datatypes, array_of_integers, array_of_addresses,
                               array_of_large_counts, array_of_datatypes, large));
    if (combiner == WEFT_COMBINER_SUBARRAY || combiner == WEFT_COMBINER_DARRAY)
        array_constants_out(combiner, array_of_integers, integers);
    return 0;
}

#define STATUS_FIELD(name, field)                                                                  \
    int adapt_status_get_##name(const MPI_Status *status, int *name)                               \
    {                                                                                              \
        *name = status->field;                                                                     \
        return 0;                                                                                  \
    }                                                                                              \
    int adapt_status_set_##name(MPI_Status *status, int name)                                      \
    {                                                                                              \
        status->field = name;                                                                      \
        return 0;                                                                                  \
    }

STATUS_FIELD(source, MPI_SOURCE)
STATUS_FIELD(tag, MPI_TAG)
STATUS_FIELD(error, MPI_ERROR)

/* In every ABI, a status has the same layout in all languages. */
_Static_assert(sizeof(MPI_Status) == MPI_F_STATUS_SIZE * sizeof(MPI_Fint), "status size");

#define STATUS_CONVERSION(from, From, to, To)                                                      \
    int adapt_status_##from##2##to(const From *from##_status, To *to##_status)                     \
    {                                                                                              \
        memmove(to##_status, from##_status, sizeof(MPI_Status));                                   \
        return 0;                                                                                  \
    }

STATUS_CONVERSION(c, MPI_Status, f, MPI_Fint)
STATUS_CONVERSION(f, MPI_Fint, c, MPI_Status)
STATUS_CONVERSION(c, MPI_Status, f08, MPI_F08_status)
STATUS_CONVERSION(f08, MPI_F08_status, c, MPI_Status)
STATUS_CONVERSION(f, MPI_Fint, f08, MPI_F08_status)
STATUS_CONVERSION(f08, MPI_F08_status, f, MPI_Fint)
