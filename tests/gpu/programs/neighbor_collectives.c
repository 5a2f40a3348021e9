/* The neighbourhood collectives in every form, with buffers of all kinds.
 * ranks: 1 3 */
#include "placed_buffers.h"

#include "../../mpi/coll/neighbor_collectives.c" /* NOLINT(bugprone-suspicious-include) */
