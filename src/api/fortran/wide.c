#include "api/fortran/wide.h"

#include "topo/calls.h"

#include <inttypes.h>

/* No call gives this as a result, or takes it as a handle. */
enum { UNSET = INT_MIN };

#define FORTRAN_TYPE(type) handle_to_integer(OBJECT_DATATYPE, (uintptr_t)(type))

/* MPI_INTEGER does not become MPI_INTEGER8, so that a callback can be told which one was used. */
static const struct {
    MPI_Datatype named, used;
} types[] = {
    {MPI_INTEGER, MPI_LONG_LONG},
    {MPI_LOGICAL, MPI_LOGICAL8},
#ifdef ABI_STANDARD /* no other has wide procedures */
    {MPI_2INTEGER, MPI_2INTEGER8},
#endif
};

static MPI_Fint type_in(MPI_Fint type)
{
    for (size_t i = 0; i < COUNT_OF(types); i++)
        if (type == FORTRAN_TYPE(types[i].named))
            return FORTRAN_TYPE(types[i].used);
    return type;
}

MPI_Fint wide_type_out(MPI_Fint type)
{
    for (size_t i = 0; i < COUNT_OF(types); i++)
        if (type == FORTRAN_TYPE(types[i].used))
            return FORTRAN_TYPE(types[i].named);
    return type;
}

MPI_Fint narrow(struct fortran_call *call, const int64_t *wide, enum wide_use use, const char *name)
{
    if (use == WIDE_RESULT || use == WIDE_NEW_TYPE)
        return UNSET;
    MPI_Fint integer = (MPI_Fint)*wide;
    if (use == WIDE_STATUS)
        return integer;
    if (integer == *wide)
        return use == WIDE_TYPE ? type_in(integer) : integer;
    if (use == WIDE_NUMBER && !call->error)
        call->error = fail(WEFT_ERR_ARG,
                           "%s holds %" PRId64 "; even with 8-byte INTEGERs it must fit in 4 bytes",
                           name, *wide);
    return UNSET;
}

static bool is_sentinel(MPI_Fint *array)
{
    return (void *)status_f2c(array) != array || weights_f2c(array) != array;
}

MPI_Fint *narrow_all(struct fortran_call *call, int64_t *wide, int64_t length, enum wide_use use,
                     const char *name)
{
    if (is_sentinel((MPI_Fint *)wide))
        return (MPI_Fint *)wide;
    MPI_Fint *integers = fortran_take(call, length, sizeof *integers);
    for (int64_t i = 0; integers && i < length; i++)
        integers[i] = narrow(call, &wide[i], use, name);
    return integers;
}

/* An input that has not changed may be a constant, in read-only memory. */
void widen_all(const MPI_Fint *integers, int64_t *wide, int64_t length, enum wide_use use)
{
    for (int64_t i = 0; (const void *)integers != wide && i < length; i++) {
        if (use != WIDE_STATUS && integers[i] == UNSET)
            continue;
        if (use == WIDE_NEW_TYPE)
            wide[i] = wide_type_out(integers[i]);
        else if (use == WIDE_STATUS || use == WIDE_RESULT || wide[i] != integers[i])
            wide[i] = integers[i];
    }
}

void widen_error_codes(int64_t *codes, int64_t length)
{
    if (errcodes_f2c((MPI_Fint *)codes) == MPI_ERRCODES_IGNORE)
        return;
    for (int64_t i = length - 1; i >= 0; i--) {
        MPI_Fint code;
        memcpy(&code, (char *)codes + (size_t)i * sizeof code, sizeof code);
        codes[i] = code;
    }
}

int64_t wide_sum(const int64_t *numbers, int64_t length)
{
    int64_t sum = 0;
    for (int64_t i = 0; i < length; i++)
        sum += MAX((MPI_Fint)numbers[i], 0);
    return sum;
}

int wide_dimensions(struct comm *comm)
{
    int topology = 0, dimensions = 0;
    global_lock();
    if (comm && weft_topo_test(comm, &topology) == 0 && topology == WEFT_CART)
        weft_cartdim_get(comm, &dimensions);
    global_unlock();
    return dimensions;
}

int wide_spawned(MPI_Comm intercomm)
{
    const struct comm *comm = (void *)handle_find(OBJECT_COMM, (uintptr_t)intercomm);
    return comm ? comm->remote_size : 0;
}
