#include "tools/deadlock/exits.h"

#include "bootstrap/deadlock_protocol.h"
#include "bootstrap/launcher_protocol.h"
#include "progress/progress.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

uint32_t exit_count;
uint64_t exit_digest;
bool has_presumed_exits;
static uint8_t *kinds; /* by rank */
static size_t kinds_used;
static bool has_asked, is_behind;

bool rank_has_exited(int rank)
{
    return exit_count > 0 && rank >= 0 && rank < this_job.size && kinds[rank] != EXIT_NONE;
}

bool rank_has_certainly_exited(int rank)
{
    return rank_has_exited(rank) && kinds[rank] == EXIT_CERTAIN;
}

static bool has_table(void)
{
    return kinds || (kinds = calloc(this_job.size, sizeof *kinds));
}

static void mark(int rank, enum exit_kind kind)
{
    const uint64_t golden_ratio = 0x9e3779b97f4a7c15;
    assert(rank >= 0 && rank < this_job.size && rank != this_job.rank);
    uint64_t hash = (uint64_t)(rank + 1) * golden_ratio;
    exit_digest += (hash ^ hash >> 29) * golden_ratio;
    kinds[rank] = kind;
    kinds_used = MAX(kinds_used, (size_t)rank + 1);
}

void exits_add(int rank, enum exit_kind kind)
{
    if (rank == this_job.rank || rank_has_exited(rank) || !has_table())
        return;
    mark(rank, kind);
    exit_count++;
    has_presumed_exits |= kind == EXIT_PRESUMED;
    progress.steps += kind == EXIT_CERTAIN;
}

const uint8_t *exits_by_rank(size_t *size)
{
    static const uint8_t none = EXIT_NONE;
    *size = MAX(kinds_used, 1);
    return kinds ? kinds : &none;
}

/* Without memory it is tried again in the next idle period. */
void exits_ask(void)
{
    if (has_asked || !bootstrap_can_relay() || !has_table())
        return;
    has_asked = true;
    is_behind = false;
    bootstrap_relay(PARTY_FRONTEND, &exit_count, sizeof exit_count);
}

void exits_catch_up(void)
{
    if (is_behind)
        exits_ask();
}

void exits_handle_notice(uint32_t first, const void *ranks, size_t size)
{
    if (!has_asked || first != exit_count)
        return;
    for (size_t i = 0; i < size / sizeof(int32_t); i++) {
        int32_t rank;
        memcpy(&rank, (const char *)ranks + i * sizeof rank, sizeof rank);
        if (rank >= 0 && rank < this_job.size && rank != this_job.rank)
            mark(rank, EXIT_CERTAIN);
        exit_count++;
    }
    has_asked = false;
    is_behind = NOTICE_HEADER_SIZE + size == sizeof(struct deadlock_notice);
    progress.steps++;
}
