/* A communicator's virtual topology, as this process sees it. It never changes, and duplicates of
 * the communicator share it. */
#pragma once

#include "objects/comm.h"

struct comm_topology {
    int kind; /* WEFT_CART, WEFT_GRAPH or WEFT_DIST_GRAPH */
    int references;

    /* This process's neighbours, in the order of a neighbourhood collective's blocks. A rank may
     * occur more than once. On a grid both lists are the same: for each dimension the lower and the
     * upper neighbour, or WEFT_PROC_NULL, and what is sent from block i arrives in block i ^ 1. */
    int source_count, destination_count;
    int *sources, *destinations;

    union {
        struct {
            int dimensions;
            int *extents, *periodic, *coordinates;
        } grid;
        struct {
            int *index, *edges; /* of the whole graph, as MPI_Graph_create takes them */
        } graph;
        struct {
            bool weighted;
            int *source_weights, *destination_weights;
        } distributed;
    };
    int storage[]; /* holds all the arrays */
};

/* Both are 0 without a topology. */
static inline void topology_degrees(const struct comm *comm, int *sources, int *destinations)
{
    *sources = comm->topology ? comm->topology->source_count : 0;
    *destinations = comm->topology ? comm->topology->destination_count : 0;
}
