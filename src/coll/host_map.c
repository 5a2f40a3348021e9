#include "coll/host_map.h"

#include "base/error.h"
#include "coll/team.h"

#include <stdlib.h>

static void fill_host_map(struct coll_host_map *host_map, int size, int own_host)
{
    int runs = 0, boundaries = 0, previous = -1;
    for (int rank = 0; rank < size; rank++) {
        int host = host_map->host_of(host_map->context, rank);
        if (host != previous) {
            runs++;
            boundaries |= rank;
            previous = host;
        }
        if (host_map->host_index[host] < 0) {
            host_map->host_index[host] = host_map->host_count;
            host_map->leaders[host_map->host_count++] = rank;
        }
        if (host == own_host)
            host_map->local_ranks[host_map->local_size++] = rank;
    }
    host_map->leaders[host_map->host_count] = size;
    host_map->consecutive = runs == host_map->host_count;
    host_map->subtree = lowest_bit(boundaries);
}

int coll_host_map_create(int rank, int size, int host_limit, host_finder *host_of,
                         const void *context, struct coll_host_map **host_map)
{
    *host_map = NULL;
    int own_host = host_of(context, rank), local_size = 0;
    for (int other = 0; other < size; other++)
        local_size += host_of(context, other) == own_host;

    size_t numbers = 2 * (size_t)host_limit + 1 + local_size;
    struct coll_host_map *made = malloc(sizeof *made + numbers * sizeof(int));
    if (!made)
        return fail_no_memory("the list of a communicator's hosts");
    *made = (struct coll_host_map){.host_of = host_of, .context = context};
    made->host_index = (int *)(made + 1);
    made->leaders = made->host_index + host_limit;
    made->local_ranks = made->leaders + host_limit + 1;
    for (int host = 0; host < host_limit; host++)
        made->host_index[host] = -1;
    fill_host_map(made, size, own_host);
    if (made->host_count == size)
        free(made);
    else
        *host_map = made;
    return 0;
}
