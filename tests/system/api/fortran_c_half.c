/* The C half of the Fortran test programs: a profiling library, and a user of their attributes. */
#include "check.h"

#include <mpi.h>

static int barriers;

int MPI_Barrier(MPI_Comm comm)
{
    barriers++;
    return PMPI_Barrier(comm);
}

int barriers_seen_(void)
{
    int length;
    char version[MPI_MAX_LIBRARY_VERSION_STRING];
    MPI_Get_library_version(version, &length);
    CHECK_CONTAINS(version, "Weft");
    return barriers;
}

void exchange_attributes_(const MPI_Fint *handle, const MPI_Fint *keyval,
                          const MPI_Fint *old_keyval)
{
    MPI_Comm comm = MPI_Comm_f2c(*handle);
    MPI_Aint *address;
    int *integer, flag;
    MPI_Comm_get_attr(comm, *keyval, &address, &flag);
    CHECK_EQUAL(*address, (INT64_C(1) << 41) + 1);
    MPI_Comm_get_attr(comm, *old_keyval, &integer, &flag);
    CHECK_EQUAL(*integer, -6);
    MPI_Comm_set_attr(comm, *keyval, (void *)17);
}
