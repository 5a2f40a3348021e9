#include "boot/fate.h"

#include "base/error.h"
#include "boot/boot.h"

#include <stdlib.h>

struct fates fates;

int fates_start(void)
{
    free(fates.dead);
    fates.dead = calloc(boot_job.size, sizeof *fates.dead + sizeof *fates.by_rank);
    fates.by_rank = fates.dead ? (uint8_t *)(fates.dead + boot_job.size) : NULL;
    return fates.dead ? 0 : fail_no_memory("the table of ranks");
}

enum fate fate_of(int rank)
{
    return fates.by_rank && rank >= 0 && rank < boot_job.size ? fates.by_rank[rank] : FATE_ALIVE;
}

bool fate_note(int rank, bool died)
{
    if (!fates.by_rank || rank < 0 || rank >= boot_job.size || rank == boot_job.rank)
        return false;
    if (fates.by_rank[rank] != FATE_ALIVE)
        return true;
    fates.by_rank[rank] = died ? FATE_DIED : FATE_EXITED;
    if (died)
        fates.dead[fates.dead_count++] = rank;
    if (fates.changed)
        fates.changed();
    return true;
}
