/* Every collective in every form, against the host's model, with buffers of all kinds.
 * ranks: 1 2 3
 * with: PLACED_KIND=device WEFT_GPU_PIECE_SIZE=2K 4
 * with: WEFT_TRANSPORTS=self,tcp 3 */
#include "placed_buffers.h"

#include "../../mpi/coll/collectives.c" /* NOLINT(bugprone-suspicious-include) */
