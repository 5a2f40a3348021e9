/* The ABI that this copy of the entry layer is compiled for. The build defines one of ABI_STANDARD,
 * ABI_MPICH and ABI_OPENMPI. "api/definitions.h" is that ABI's mpi.h without the functions; there,
 * a constant that the ABI lacks has a value that no program passes. */
#pragma once

#include "base/compiler.h"

#define EXPORT __attribute__((visibility("default")))

#include "api/definitions.h"

/* For the checks of arguments: inlined into the hot entry points, and called from all others, which
 * keeps them small and quick to compile. */
#ifdef HOT_ENTRIES
#define ARGUMENT_CHECK static ALWAYS_INLINE
#else
#define ARGUMENT_CHECK static NOINLINE __attribute__((unused))
#endif
