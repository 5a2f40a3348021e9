#include "watch/exits.h"

#include "boot/notice.h"
#include "boot/protocol.h"
#include "core/progress.h"

#include <stdlib.h>
#include <string.h>

uint32_t exit_count;
static bool *has_exited; /* by rank */
static bool has_asked, is_behind;

bool rank_has_exited(int rank)
{
    return exit_count > 0 && rank >= 0 && rank < boot_job.size && has_exited[rank];
}

/* Without memory it is tried again in the next stall. */
void exits_ask(void)
{
    if (has_asked || !boot_can_relay() ||
        (!has_exited && !(has_exited = calloc(boot_job.size, sizeof *has_exited))))
        return;
    has_asked = true;
    is_behind = false;
    boot_relay(PARTY_LAUNCHER, &exit_count, sizeof exit_count);
}

void exits_catch_up(void)
{
    if (is_behind)
        exits_ask();
}

void exits_take(uint32_t first, const void *ranks, size_t size)
{
    if (!has_asked || first != exit_count)
        return;
    for (size_t i = 0; i < size / sizeof(int32_t); i++) {
        int32_t rank;
        memcpy(&rank, (const char *)ranks + i * sizeof rank, sizeof rank);
        if (rank >= 0 && rank < boot_job.size && rank != boot_job.rank)
            has_exited[rank] = true;
        exit_count++;
    }
    has_asked = false;
    is_behind = NOTICE_HEADER_SIZE + size == sizeof(struct notice);
    progress.steps++;
}
