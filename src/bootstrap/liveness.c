#include "bootstrap/liveness.h"

#include "base/error.h"
#include "bootstrap/bootstrap.h"

#include <stdlib.h>

struct liveness liveness;

int liveness_table_create(void)
{
    free(liveness.dead);
    liveness.dead = calloc(this_job.size, sizeof *liveness.dead + sizeof *liveness.by_rank);
    liveness.by_rank = liveness.dead ? (uint8_t *)(liveness.dead + this_job.size) : NULL;
    return liveness.dead ? 0 : fail_no_memory("the table of ranks");
}

enum rank_liveness liveness_of(int rank)
{
    return liveness.by_rank && rank >= 0 && rank < this_job.size ? liveness.by_rank[rank]
                                                                 : LIVENESS_ALIVE;
}

bool liveness_record_exit(int rank, bool died)
{
    if (!liveness.by_rank || rank < 0 || rank >= this_job.size || rank == this_job.rank)
        return false;
    if (liveness.by_rank[rank] != LIVENESS_ALIVE)
        return true;
    liveness.by_rank[rank] = died ? LIVENESS_DIED : LIVENESS_EXITED;
    if (died)
        liveness.dead[liveness.dead_count++] = rank;
    if (liveness.changed)
        liveness.changed();
    return true;
}
