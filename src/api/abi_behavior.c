#include "api/abi_behavior.h"

#include "base/parameter.h"
#include "op/op.h"

const struct abi_behavior abi_behavior = {
#if defined(ABI_STANDARD)
    .datatype_bounds = BOUNDS_OF_STANDARD,
    .collectives_may_alias = false,
    .min_max_take_bytes = false,
    .errors_default_to_world = false,
#elif defined(ABI_MPICH)
    .datatype_bounds = BOUNDS_OF_MPICH,
    .collectives_may_alias = false,
    .min_max_take_bytes = false,
    .errors_default_to_world = true,
#elif defined(ABI_OPENMPI)
    .datatype_bounds = BOUNDS_OF_OPENMPI,
    .collectives_may_alias = true,
    .min_max_take_bytes = true,
    .errors_default_to_world = true,
#endif
};

/* The core is compiled once for all ABIs, so it is told at load time. MPI_Init would be too late:
 * MPI_T reads the parameters before it, and a program that uses sessions never calls it. */
__attribute__((constructor)) static void apply_abi_behavior(void)
{
    datatype_bounds_rule = abi_behavior.datatype_bounds;
    op_orders_bytes = abi_behavior.min_max_take_bytes;
    if (abi_behavior.collectives_may_alias)
        parameter_find("coll_allow_aliasing")->default_text = "on";
}
