#include "tools/deadlock/cycle.h"

#include "bootstrap/bootstrap.h"

#include <stdlib.h>
#include <string.h>

enum { NOBODY = -1, UNSEEN = 0, FINISHED = -1 };

/* A rank goes by the place of its account. */
struct search {
    const struct account *accounts;
    int count;
    int *path, length;
    int *position; /* by rank: UNSEEN, FINISHED, or 1 + its place in the path */
    int *tried;    /* by rank: how many of its edges */
};

static int holder_of(const struct search *search, resource_id lock)
{
    for (int rank = 0; rank < search->count; rank++)
        for (int i = 0; i < WAIT_REASON_RESOURCES; i++)
            if (search->accounts[rank].held[i] == lock)
                return rank;
    return NOBODY;
}

static int place_of(const struct search *search, int rank)
{
    for (int place = MIN(rank, search->count - 1); place >= 0; place--)
        if (search->accounts[place].where.rank == rank)
            return place;
    return NOBODY;
}

/* A rank in MPI_Finalize waits for all that are not, and so for the one before it in the path. */
static int follow(const struct search *search, int rank, int edge)
{
    const struct account *account = &search->accounts[rank];
    resource_id key = account->wanted[edge];
    if (account->finalizing)
        return search->path[search->length - 2];
    if (key == 0)
        return NOBODY;
    return key <= (resource_id)this_job.size ? place_of(search, (int)(key - 1))
                                             : holder_of(search, key);
}

static void enter(struct search *search, int rank)
{
    search->path[search->length++] = rank;
    search->position[rank] = search->length;
}

/* Depth first. Returns the place in the path at which a cycle begins, or NOBODY. */
static int search_from(struct search *search, int start)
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

int cycle_find(const struct account *accounts, int count, int **places)
{
    int *memory = calloc(count, 3 * sizeof *memory), first = NOBODY;
    struct search search = {accounts, count, memory, 0, NULL, NULL};
    if (memory) {
        search.position = memory + count;
        search.tried = search.position + count;
    }
    for (int rank = 0; memory && rank < count && first == NOBODY; rank++)
        if (search.position[rank] == UNSEEN && !accounts[rank].finalizing)
            first = search_from(&search, rank);
    if (first == NOBODY) {
        free(memory);
        *places = NULL;
        return 0;
    }
    *places = memmove(memory, memory + first, (search.length - first) * sizeof *memory);
    return search.length - first;
}
