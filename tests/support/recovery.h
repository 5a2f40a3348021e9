/* What the tests of failure mitigation share. */
#pragma once

#include "check.h"

#include <mpi.h>
/* Open MPI's needs mpi.h first. */
#include <mpi-ext.h>

#define CHECK_CLASS(call, expected) CHECK_EQUAL(class_of(call), expected)
#define OK(call) CHECK_CLASS(call, MPI_SUCCESS)

static inline int class_of(int code)
{
    int class_of_code = -1;
    MPI_Error_class(code, &class_of_code);
    return class_of_code;
}

static inline int rank_in(MPI_Comm comm)
{
    int rank = -1;
    OK(MPI_Comm_rank(comm, &rank));
    return rank;
}

static inline int size_of(MPI_Comm comm)
{
    int size = -1;
    OK(MPI_Comm_size(comm, &size));
    return size;
}

/* A bit for each member, by its rank in MPI_COMM_WORLD. Frees the group. */
static inline unsigned world_bits(MPI_Group group)
{
    MPI_Group world;
    unsigned bits = 0;
    int size = 0;
    OK(MPI_Comm_group(MPI_COMM_WORLD, &world));
    OK(MPI_Group_size(group, &size));
    for (int rank = 0; rank < size; rank++) {
        int in_world = 0;
        OK(MPI_Group_translate_ranks(group, 1, &rank, world, &in_world));
        bits |= 1u << in_world;
    }
    OK(MPI_Group_free(&world));
    OK(MPI_Group_free(&group));
    return bits;
}

static inline unsigned members_of(MPI_Comm comm)
{
    MPI_Group group;
    OK(MPI_Comm_group(comm, &group));
    return world_bits(group);
}

static inline unsigned remote_members_of(MPI_Comm comm)
{
    MPI_Group group;
    OK(MPI_Comm_remote_group(comm, &group));
    return world_bits(group);
}

static inline unsigned failed_in(MPI_Comm comm)
{
    MPI_Group group;
    OK(MPIX_Comm_get_failed(comm, &group));
    return world_bits(group);
}

/* Between the even and the odd ranks. */
static inline MPI_Comm between_halves(MPI_Comm comm)
{
    MPI_Comm half, inter;
    OK(MPI_Comm_split(comm, rank_in(comm) % 2, 0, &half));
    OK(MPI_Intercomm_create(half, 0, comm, 1 - rank_in(comm) % 2, 0, &inter));
    OK(MPI_Comm_free(&half));
    return inter;
}
