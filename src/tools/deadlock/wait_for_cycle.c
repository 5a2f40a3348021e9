#include "tools/deadlock/wait_for_cycle.h"

#include "bootstrap/bootstrap.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

enum { NOBODY = -1, UNSEEN = 0, FINISHED = -1 };

/* Here a rank is the index of its wait record. */
struct cycle_search {
    const struct wait_record *records;
    int count;
    int *path, length;
    int *position; /* by rank: UNSEEN, FINISHED, or 1 + its place in the path */
    int *tried;    /* by rank: how many of its edges */
};

static int holder_of(const struct cycle_search *search, resource_id lock)
{
    for (int rank = 0; rank < search->count; rank++)
        for (int i = 0; i < WAIT_REASON_RESOURCES; i++)
            if (search->records[rank].held[i] == lock)
                return rank;
    return NOBODY;
}

static int index_of(const struct cycle_search *search, int rank)
{
    for (int index = MIN(rank, search->count - 1); index >= 0; index--)
        if (search->records[index].where.rank == rank)
            return index;
    return NOBODY;
}

/* A rank in MPI_Finalize waits for all that are not, and so for the one before it in the path. */
static int follow(const struct cycle_search *search, int rank, int edge)
{
    const struct wait_record *record = &search->records[rank];
    resource_id key = record->wanted[edge];
    if (record->finalizing)
        return search->path[search->length - 2];
    if (key == 0)
        return NOBODY;
    return key <= (resource_id)this_job.size ? index_of(search, (int)(key - 1))
                                             : holder_of(search, key);
}

static void enter(struct cycle_search *search, int rank)
{
    assert(search->position[rank] == UNSEEN && search->length < search->count);
    search->path[search->length++] = rank;
    search->position[rank] = search->length;
}

/* Depth first. Returns the place in the path at which a cycle begins, or NOBODY. */
static int search_from(struct cycle_search *search, int start)
{
    for (enter(search, start); search->length > 0;) {
        int rank = search->path[search->length - 1];
        if (search->tried[rank] == WAIT_REASON_RESOURCES) {
            search->position[rank] = FINISHED;
            search->length--;
            continue;
        }
        int next = follow(search, rank, search->tried[rank]++);
        if (next != NOBODY && search->position[next] > 0)
            return search->position[next] - 1;
        if (next != NOBODY && search->position[next] == UNSEEN)
            enter(search, next);
    }
    return NOBODY;
}

int wait_for_cycle_find(const struct wait_record *records, int count, int **indices)
{
    int *memory = calloc(count, 3 * sizeof *memory), first = NOBODY;
    struct cycle_search search = {records, count, memory, 0, NULL, NULL};
    if (memory) {
        search.position = memory + count;
        search.tried = search.position + count;
    }
    for (int rank = 0; memory && rank < count && first == NOBODY; rank++)
        if (search.position[rank] == UNSEEN && !records[rank].finalizing)
            first = search_from(&search, rank);
    if (first == NOBODY) {
        free(memory);
        *indices = NULL;
        return 0;
    }
    *indices = memmove(memory, memory + first, (search.length - first) * sizeof *memory);
    return search.length - first;
}
