/* Distributed graph topologies, of which a process knows only its own edges. Ranks are never
 * reordered. */
#include "coll/coll.h"
#include "comm/construct.h"
#include "comm/properties.h"
#include "datatype/datatype.h"
#include "topo/calls.h"
#include "topo/topology.h"

#include <limits.h>
#include <stdlib.h>

static int create_graph(int64_t sources, int64_t destinations, bool weighted,
                        struct comm_topology **result)
{
    if (sources > INT_MAX || destinations > INT_MAX)
        return fail(WEFT_ERR_ARG, "this process has more than %d neighbours; use fewer", INT_MAX);
    TRY(topology_create(WEFT_DIST_GRAPH, 2 * (size_t)(sources + destinations), result));
    struct comm_topology *topology = *result;
    topology->source_count = (int)sources;
    topology->destination_count = (int)destinations;
    topology->sources = topology->storage;
    topology->destinations = topology->sources + sources;
    topology->distributed.weighted = weighted;
    topology->distributed.source_weights = topology->destinations + destinations;
    topology->distributed.destination_weights = topology->distributed.source_weights + sources;
    return 0;
}

static bool is_array(const int *weights)
{
    return weights && weights != WEFT_UNWEIGHTED && weights != WEFT_WEIGHTS_EMPTY;
}

static int check_edges(const struct comm *comm, int64_t count, const int *ranks, const int *weights)
{
    if (count > 0 && !ranks)
        return fail(WEFT_ERR_ARG, "the array of neighbours is a null pointer, but there are some");
    if (count > 0 && weights != WEFT_UNWEIGHTED && !is_array(weights))
        return fail(WEFT_ERR_ARG, "there are edges but no weights; give them, or MPI_UNWEIGHTED");
    for (int64_t i = 0; i < count; i++) {
        TRY(topology_check_rank("a neighbour's rank", ranks[i], comm->size));
        if (is_array(weights) && weights[i] < 0)
            return fail(WEFT_ERR_ARG, "a weight is %d, but must not be negative", weights[i]);
    }
    return 0;
}

int weft_dist_graph_create_adjacent(struct comm *comm_old, int indegree, const int *sources,
                                    const int *sourceweights, int outdegree,
                                    const int *destinations, const int *destweights,
                                    struct info *info, struct comm **comm_dist_graph)
{
    TRY(comm_require_intra(comm_old));
    TRY(check_edges(comm_old, indegree, sources, sourceweights));
    TRY(check_edges(comm_old, outdegree, destinations, destweights));
    bool weighted = sourceweights != WEFT_UNWEIGHTED && destweights != WEFT_UNWEIGHTED;
    struct comm_topology *topology;
    TRY(create_graph(indegree, outdegree, weighted, &topology));
    topology_copy_ints(topology->sources, indegree, sources, indegree);
    topology_copy_ints(topology->destinations, outdegree, destinations, outdegree);
    if (weighted) {
        topology_copy_ints(topology->distributed.source_weights, indegree, sourceweights, indegree);
        topology_copy_ints(topology->distributed.destination_weights, outdegree, destweights,
                           outdegree);
    }
    TRY(topology_install(comm_old, comm_old->size, topology, comm_dist_graph));
    comm_apply_hints(*comm_dist_graph, info);
    return 0;
}

/* An edge, as the process at one of its ends is told of it. */
struct edge_end {
    int neighbor, weight;
    int outgoing;
};

/* One direction of an all-to-all exchange of ends. Sizes and offsets are in bytes, by rank. */
struct edge_buffer {
    int64_t *sizes, *offsets;
    struct edge_end *ends;
    int64_t count;
};

/* The edges that the program gave to this process. */
struct edge_arguments {
    int source_count;
    const int *sources, *degrees, *destinations, *weights;
};

/* Computes the offsets and allocates the ends, once the sizes are known. */
static int allocate_ends(struct edge_buffer *buffer, int ranks)
{
    int64_t total = 0;
    for (int rank = 0; rank < ranks; rank++) {
        buffer->offsets[rank] = total;
        total += buffer->sizes[rank];
    }
    buffer->count = total / (int64_t)sizeof *buffer->ends;
    buffer->ends = calloc(buffer->count + 1, sizeof *buffer->ends);
    return buffer->ends ? 0 : fail_no_memory("a graph's edges");
}

/* Before the ends are allocated, this only adds up the sizes. */
static void add_end(struct edge_buffer *buffer, int rank, struct edge_end end)
{
    if (buffer->ends)
        buffer->ends[(buffer->offsets[rank] + buffer->sizes[rank]) / sizeof end] = end;
    buffer->sizes[rank] += sizeof end;
}

static void sort_ends(const struct edge_arguments *edges, int ranks, struct edge_buffer *buffer)
{
    for (int rank = 0; rank < ranks; rank++)
        buffer->sizes[rank] = 0;
    int64_t edge = 0;
    for (int i = 0; i < edges->source_count; i++)
        for (int64_t end = edge + edges->degrees[i]; edge < end; edge++) {
            int from = edges->sources[i], to = edges->destinations[edge];
            int weight = is_array(edges->weights) ? edges->weights[edge] : 1;
            add_end(buffer, from, (struct edge_end){to, weight, true});
            add_end(buffer, to, (struct edge_end){from, weight, false});
        }
}

static int exchange_ends(struct comm *comm, const struct edge_arguments *edges,
                         struct edge_buffer *out, struct edge_buffer *in)
{
    struct datatype *bytes = datatype_predefined(WEFT_BYTE);
    sort_ends(edges, comm->size, out);
    TRY(allocate_ends(out, comm->size));
    sort_ends(edges, comm->size, out);
    TRY(weft_alltoall(out->sizes, sizeof(int64_t), bytes, in->sizes, sizeof(int64_t), bytes, comm));
    TRY(allocate_ends(in, comm->size));
    return weft_alltoallv(out->ends, out->sizes, out->offsets, bytes, in->ends, in->sizes,
                          in->offsets, bytes, comm);
}

/* Both ends list parallel edges in the same order: by who gave them, and then as they were given.
 */
static int graph_from_ends(const struct edge_buffer *in, bool weighted,
                           struct comm_topology **result)
{
    int64_t outgoing = 0;
    for (int64_t i = 0; i < in->count; i++)
        outgoing += in->ends[i].outgoing != 0;
    TRY(create_graph(in->count - outgoing, outgoing, weighted, result));
    struct comm_topology *topology = *result;
    int source = 0, destination = 0;
    for (const struct edge_end *end = in->ends; end < in->ends + in->count; end++) {
        if (end->outgoing) {
            topology->destinations[destination] = end->neighbor;
            topology->distributed.destination_weights[destination++] = end->weight;
        } else {
            topology->sources[source] = end->neighbor;
            topology->distributed.source_weights[source++] = end->weight;
        }
    }
    return 0;
}

static int collect_graph(struct comm *comm, const struct edge_arguments *edges,
                         struct comm_topology **topology)
{
    size_t ranks = comm->size;
    int64_t *tables = calloc(4 * ranks, sizeof *tables);
    if (!tables)
        return fail_no_memory("a graph's edges");
    struct edge_buffer out = {.sizes = tables, .offsets = tables + ranks};
    struct edge_buffer in = {.sizes = tables + 2 * ranks, .offsets = tables + 3 * ranks};
    int error = exchange_ends(comm, edges, &out, &in);
    if (!error)
        error = graph_from_ends(&in, edges->weights != WEFT_UNWEIGHTED, topology);
    free(in.ends);
    free(out.ends);
    free(tables);
    return error;
}

int weft_dist_graph_create(struct comm *comm_old, int n, const int *sources, const int *degrees,
                           const int *destinations, const int *weights, struct info *info,
                           struct comm **comm_dist_graph)
{
    TRY(comm_require_intra(comm_old));
    int64_t count = 0;
    for (int i = 0; i < n; i++) {
        TRY(topology_check_rank("an entry of sources", sources[i], comm_old->size));
        if (degrees[i] < 0)
            return fail(WEFT_ERR_ARG, "degrees[%d] is %d, but must not be negative", i, degrees[i]);
        count += degrees[i];
    }
    TRY(check_edges(comm_old, count, destinations, weights));
    struct comm_topology *topology;
    TRY(collect_graph(
        comm_old, &(struct edge_arguments){n, sources, degrees, destinations, weights}, &topology));
    TRY(topology_install(comm_old, comm_old->size, topology, comm_dist_graph));
    comm_apply_hints(*comm_dist_graph, info);
    return 0;
}

int weft_dist_graph_neighbors_count(struct comm *comm, int *indegree, int *outdegree,
                                    bool *weighted)
{
    TRY(topology_require(comm, WEFT_DIST_GRAPH));
    topology_degrees(comm, indegree, outdegree);
    *weighted = comm->topology->distributed.weighted;
    return 0;
}

int weft_dist_graph_neighbors(struct comm *comm, int maxindegree, int *sources, int *sourceweights,
                              int maxoutdegree, int *destinations, int *destweights)
{
    TRY(topology_require(comm, WEFT_DIST_GRAPH));
    const struct comm_topology *topology = comm->topology;
    topology_copy_ints(sources, maxindegree, topology->sources, topology->source_count);
    topology_copy_ints(destinations, maxoutdegree, topology->destinations,
                       topology->destination_count);
    if (topology->distributed.weighted && is_array(sourceweights))
        topology_copy_ints(sourceweights, maxindegree, topology->distributed.source_weights,
                           topology->source_count);
    if (topology->distributed.weighted && is_array(destweights))
        topology_copy_ints(destweights, maxoutdegree, topology->distributed.destination_weights,
                           topology->destination_count);
    return 0;
}
