/* Graph topologies, of which every process knows the whole. Ranks are never reordered. */
#include "comm/construct.h"
#include "topo/calls.h"
#include "topo/topology.h"

static int first_edge(const int *index, int node)
{
    return node == 0 ? 0 : index[node - 1];
}

static int degree(const int *index, int node)
{
    return index[node] - first_edge(index, node);
}

int weft_graph_map(struct comm *comm, int nnodes, const int *index, const int *edges, int *newrank)
{
    TRY(comm_require_intra(comm));
    if (nnodes > comm->size)
        return fail(WEFT_ERR_ARG, "nnodes is %d, but the communicator has only %d processes",
                    nnodes, comm->size);
    for (int node = 0; node < nnodes; node++)
        if (index[node] < first_edge(index, node))
            return fail(WEFT_ERR_ARG,
                        "index[%d] is %d, but must be at least %d: it counts the edges of all "
                        "nodes up to that one",
                        node, index[node], first_edge(index, node));
    int edge_count = first_edge(index, nnodes);
    if (edge_count > 0 && !edges)
        return fail(WEFT_ERR_ARG, "edges is a null pointer; give an array of %d", edge_count);
    for (int edge = 0; edge < edge_count; edge++)
        TRY(topology_check_rank("an entry of edges", edges[edge], nnodes));
    *newrank = comm->rank < nnodes ? comm->rank : WEFT_UNDEFINED;
    return 0;
}

int weft_graph_create(struct comm *comm_old, int nnodes, const int *index, const int *edges,
                      struct comm **comm_graph)
{
    int rank;
    TRY(weft_graph_map(comm_old, nnodes, index, edges, &rank));
    struct comm_topology *topology = NULL;
    if (rank != WEFT_UNDEFINED) {
        int edge_count = first_edge(index, nnodes);
        TRY(topology_create(WEFT_GRAPH, (size_t)nnodes + edge_count, &topology));
        topology->graph.index = topology->storage;
        topology->graph.edges = topology->storage + nnodes;
        topology_copy_ints(topology->graph.index, nnodes, index, nnodes);
        topology_copy_ints(topology->graph.edges, edge_count, edges, edge_count);
        topology->sources = topology->destinations =
            topology->graph.edges + first_edge(index, rank);
        topology->source_count = topology->destination_count = degree(index, rank);
    }
    return topology_install(comm_old, nnodes, topology, comm_graph);
}

int weft_graphdims_get(struct comm *comm, int *nnodes, int *nedges)
{
    TRY(topology_require(comm, WEFT_GRAPH));
    *nnodes = comm->size;
    *nedges = first_edge(comm->topology->graph.index, comm->size);
    return 0;
}

int weft_graph_get(struct comm *comm, int maxindex, int maxedges, int *index, int *edges)
{
    int node_count, edge_count;
    TRY(weft_graphdims_get(comm, &node_count, &edge_count));
    topology_copy_ints(index, maxindex, comm->topology->graph.index, node_count);
    topology_copy_ints(edges, maxedges, comm->topology->graph.edges, edge_count);
    return 0;
}

int weft_graph_neighbors_count(struct comm *comm, int rank, int *nneighbors)
{
    TRY(topology_require(comm, WEFT_GRAPH));
    TRY(topology_check_rank("rank", rank, comm->size));
    *nneighbors = degree(comm->topology->graph.index, rank);
    return 0;
}

int weft_graph_neighbors(struct comm *comm, int rank, int maxneighbors, int *neighbors)
{
    int count;
    TRY(weft_graph_neighbors_count(comm, rank, &count));
    const struct comm_topology *topology = comm->topology;
    topology_copy_ints(neighbors, maxneighbors,
                       topology->graph.edges + first_edge(topology->graph.index, rank), count);
    return 0;
}
