/* Where MPICH and Open MPI behave differently from the standard or from each other, a program gets
 * the behavior of the library that it was built for. */
#pragma once

#include "datatype/datatype.h"

struct abi_behavior {
    enum bounds_rule datatype_bounds; /* how a derived datatype's bounds are computed */
    bool collectives_may_alias;       /* the parameter coll_allow_aliasing is on by default */
    bool min_max_take_bytes;          /* MPI_MIN and MPI_MAX accept MPI_BYTE */
    /* MPI-3's rule: an error without an object goes to MPI_COMM_WORLD's handler, unless the program
     * has set one on MPI_COMM_SELF. */
    bool errors_default_to_world;
};

/* That of the ABI which this library is compiled for. */
extern const struct abi_behavior abi_behavior;
