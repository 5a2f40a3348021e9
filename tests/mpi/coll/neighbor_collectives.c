/* The neighbourhood collectives in every form: on grids whose two neighbours in a dimension may be
 * missing, one rank, or the rank itself, and on graphs with repeated and one-way edges.
 * ranks: 1 2 3 6 */
#include "collective_forms.h"

enum { INTS = 6, SPACING = 10 };
enum shape { ALLGATHER, ALLGATHERV, ALLTOALL, ALLTOALLV, ALLTOALLW, SHAPES };

static int rank, size;

/* Block i comes from block their_blocks[i] of sources[i]. */
struct neighbors {
    int source_count, destination_count;
    int sources[MOST_RANKS], their_blocks[MOST_RANKS];
};

static int value(int from, int block, int index)
{
    return from * 1000 + block * 100 + index;
}

struct neighbor_buffer {
    struct buffer buffer;
    struct numbers counts, displacements;
    MPI_Aint byte_displacements[MOST_RANKS];
    MPI_Datatype types[MOST_RANKS];
};

static struct neighbor_buffer neighbor_buffer_create(const struct layout *layout)
{
    struct neighbor_buffer side = {.buffer = buffer_create(layout, MOST_RANKS * SPACING)};
    for (int block = 0; block < MOST_RANKS; block++) {
        numbers_set(&side.counts, block, INTS / layout->width);
        numbers_set(&side.displacements, block, block * SPACING / layout->width);
        side.byte_displacements[block] = block * SPACING * layout->stride * (MPI_Aint)sizeof(int);
        side.types[block] = layout->type;
    }
    return side;
}

#define EQUAL(side) (side).buffer.origin, (side).counts.narrow[0], (side).buffer.type
#define VARIED(side)                                                                               \
    (side).buffer.origin, numbers_of(&(side).counts), numbers_of(&(side).displacements),           \
        (side).buffer.type
#define MIXED(side)                                                                                \
    (side).buffer.origin, numbers_of(&(side).counts), (side).byte_displacements, (side).types

static void exchange(MPI_Comm comm, const struct neighbors *neighbors, enum shape shape)
{
    struct neighbor_buffer out = neighbor_buffer_create(&layouts[(rank + shape) % LAYOUTS]);
    struct neighbor_buffer in = neighbor_buffer_create(&layouts[(2 * rank + form) % LAYOUTS]);
    int spacing = shape == ALLGATHER || shape == ALLTOALL ? INTS : SPACING;
    for (int index = 0; index < INTS; index++) {
        for (int block = 0; block < neighbors->destination_count; block++)
            buffer_put(&out.buffer, block * spacing + index, value(rank, block, index));
        for (int block = 0; block < neighbors->source_count; block++)
            if (neighbors->sources[block] != MPI_PROC_NULL)
                buffer_expect(&in.buffer, block * spacing + index,
                              value(neighbors->sources[block],
                                    shape >= ALLTOALL ? neighbors->their_blocks[block] : 0, index));
    }
    if (shape == ALLGATHER)
        RUN(Neighbor_allgather, neighbor_allgather, EQUAL(out), EQUAL(in), comm);
    else if (shape == ALLGATHERV)
        RUN(Neighbor_allgatherv, neighbor_allgatherv, EQUAL(out), VARIED(in), comm);
    else if (shape == ALLTOALL)
        RUN(Neighbor_alltoall, neighbor_alltoall, EQUAL(out), EQUAL(in), comm);
    else if (shape == ALLTOALLV)
        RUN(Neighbor_alltoallv, neighbor_alltoallv, VARIED(out), VARIED(in), comm);
    else
        RUN(Neighbor_alltoallw, neighbor_alltoallw, MIXED(out), MIXED(in), comm);
    BUFFER_FINISH(&out.buffer);
    BUFFER_FINISH(&in.buffer);
}

static void exchange_and_free(MPI_Comm comm, const struct neighbors *neighbors)
{
    for (int variant = 0; variant < 2 * FORMS * SHAPES; variant++) {
        large = variant % 2;
        form = (enum form)(variant / 2 % FORMS);
        exchange(comm, neighbors, (enum shape)(variant / 2 / FORMS));
    }
    MPI_Comm_free(&comm);
}

static void on_grid(int periodic)
{
    int extents[2] = {0, 0}, periods[2] = {periodic, 1};
    MPI_Comm grid;
    MPI_Dims_create(size, 2, extents);
    MPI_Cart_create(MPI_COMM_WORLD, 2, extents, periods, 0, &grid);
    struct neighbors neighbors = {4, 4, .their_blocks = {1, 0, 3, 2}};
    MPI_Cart_shift(grid, 0, 1, &neighbors.sources[0], &neighbors.sources[1]);
    MPI_Cart_shift(grid, 1, 1, &neighbors.sources[2], &neighbors.sources[3]);
    exchange_and_free(grid, &neighbors);
}

/* A chain with doubled edges: the first rank has no sources, and the last no destinations. */
static void on_chain(void)
{
    struct neighbors neighbors = {
        2 * (rank > 0), 2 * (rank < size - 1), {rank - 1, rank - 1}, {0, 1}};
    int destinations[] = {rank + 1, rank + 1}, weights[] = {1, 1};
    MPI_Comm chain;
    MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, neighbors.source_count, neighbors.sources,
                                   weights, neighbors.destination_count, destinations, weights,
                                   MPI_INFO_NULL, 0, &chain);
    exchange_and_free(chain, &neighbors);
}

static void on_complete_graph(void)
{
    struct neighbors neighbors = {.source_count = size, .destination_count = size};
    int index[MOST_RANKS], edges[MOST_RANKS * MOST_RANKS];
    for (int node = 0; node < size; node++) {
        index[node] = (node + 1) * size;
        for (int other = 0; other < size; other++)
            edges[node * size + other] = other;
        neighbors.sources[node] = node;
        neighbors.their_blocks[node] = rank;
    }
    MPI_Comm graph;
    MPI_Graph_create(MPI_COMM_WORLD, size, index, edges, 0, &graph);
    exchange_and_free(graph, &neighbors);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    layouts_create();
    on_grid(0);
    on_grid(1);
    on_chain();
    on_complete_graph();
    layouts_free();
    MPI_Finalize();
    return 0;
}
