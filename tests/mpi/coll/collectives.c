/* Every collective but those of topologies, in random forms, layouts and sizes, against a model.
 * Reductions use an op that neither commutes nor associates, and floating-point sums, so any
 * departure from the fixed tree shows.
 * tests/system/coll/test_collectives.py runs it with each algorithm, and with less data.
 * ranks: 1 2 3 4 5 6 7 8 9
 * with: WEFT_COLL_SHARED_AFTER=0 WEFT_COLL_SHARED_PIECE_SIZE=8K 2 3 7
 * with: WEFT_COLL_SHARED_LIMIT=0 4 */
#include "collective_forms.h"

enum { ROUNDS = 12, EVERYBODY = MOST_RANKS };

/* One trial. The groups of an intercommunicator have different sides. */
static MPI_Comm comm;
static int rank, size, peers, side, peer_side, inter;
static int ints, salt, long_ints;
static int root_argument, root;
static bool is_root, faces_root, in_place;
static const struct layout *send_layout, *receive_layout, *common_layout;

static int value(int from_side, int from, int to, int index)
{
    return salt + from_side * 500009 + from * 10007 + to * 101 + index * 7;
}

/* The ints that one rank sends another where blocks vary. Some are empty. */
static int varied_ints(int from, int to)
{
    return (from + to + salt) % 3 * ints;
}

static void put_block(struct buffer *buffer, int start, int count, int to)
{
    for (int index = 0; index < count; index++)
        buffer_put(buffer, start + index, value(side, rank, to, index));
}

static void expect_block(struct buffer *buffer, int start, int count, int from, int to)
{
    for (int index = 0; index < count; index++)
        buffer_expect(buffer, start + index, value(peer_side, from, to, index));
}

/* A buffer with a block for each peer. */
struct table {
    struct buffer buffer;
    int starts[MOST_RANKS], ints[MOST_RANKS];
    struct numbers counts, displacements, byte_displacements;
    MPI_Datatype types[MOST_RANKS];
};

/* On some ranks, varied blocks lie in reverse order with gaps. */
static struct table table_create(const struct layout *layout, bool varied, int other_end)
{
    struct table table;
    bool scattered = varied && (rank + salt) % 2;
    int end = varied ? 2 : 0;
    for (int iteration = 0; iteration < peers; iteration++) {
        int peer = scattered ? peers - 1 - iteration : iteration;
        table.starts[peer] = end;
        table.ints[peer] = varied ? varied_ints(peer, other_end) : ints;
        table.types[peer] = layout->type;
        numbers_set(&table.counts, peer, table.ints[peer] / layout->width);
        numbers_set(&table.displacements, peer, end / layout->width);
        numbers_set(&table.byte_displacements, peer, end * layout->stride * (int)sizeof(int));
        end += table.ints[peer] + 2 * scattered;
    }
    table.buffer = buffer_create(layout, end);
    return table;
}

#define EQUAL(data) count_in(&(data), ints), (data).type
#define VARIED(table)                                                                              \
    numbers_of(&(table).counts), numbers_of(&(table).displacements), (table).buffer.type
#define MIXED(table)                                                                               \
    numbers_of(&(table).counts), numbers_of(&(table).byte_displacements), (table).types

static void barrier(void)
{
    IN_FORM(MPI_Barrier, MPI_Ibarrier, MPI_Barrier_init, comm);
}

static void bcast(void)
{
    struct buffer data = buffer_create(receive_layout, ints);
    if (is_root)
        put_block(&data, 0, ints, EVERYBODY);
    if (faces_root)
        expect_block(&data, 0, ints, root, EVERYBODY);
    RUN(Bcast, bcast, data.origin, EQUAL(data), root_argument, comm);
    BUFFER_FINISH(&data);
}

static void gather(bool varied, bool to_all)
{
    int own_ints = varied ? varied_ints(rank, EVERYBODY) : ints;
    struct buffer own = buffer_create(send_layout, own_ints);
    struct table all = table_create(receive_layout, varied, EVERYBODY);
    put_block(&own, 0, own_ints, EVERYBODY);
    const void *source = own.origin;
    if (in_place && (to_all || is_root)) {
        put_block(&all.buffer, all.starts[rank], own_ints, EVERYBODY);
        source = MPI_IN_PLACE;
    }
    for (int peer = 0; peer < peers && (to_all || is_root); peer++)
        expect_block(&all.buffer, all.starts[peer], all.ints[peer], peer, EVERYBODY);

    int count = count_in(&own, own_ints);
    int *target = all.buffer.origin;
    if (to_all && varied)
        RUN(Allgatherv, allgatherv, source, count, own.type, target, VARIED(all), comm);
    else if (to_all)
        RUN(Allgather, allgather, source, count, own.type, target, EQUAL(all.buffer), comm);
    else if (varied)
        RUN(Gatherv, gatherv, source, count, own.type, target, VARIED(all), root_argument, comm);
    else
        RUN(Gather, gather, source, count, own.type, target, EQUAL(all.buffer), root_argument,
            comm);
    BUFFER_FINISH(&own);
    BUFFER_FINISH(&all.buffer);
}

static void scatter(bool varied)
{
    int own_ints = varied ? varied_ints(rank, EVERYBODY) : ints;
    struct buffer own = buffer_create(receive_layout, own_ints);
    struct table all = table_create(send_layout, varied, EVERYBODY);
    for (int peer = 0; peer < peers; peer++)
        put_block(&all.buffer, all.starts[peer], all.ints[peer], peer);
    void *target = in_place && is_root ? MPI_IN_PLACE : own.origin;
    if (faces_root && target != MPI_IN_PLACE)
        expect_block(&own, 0, own_ints, root, rank);

    int count = count_in(&own, own_ints);
    const int *source = all.buffer.origin;
    if (varied)
        RUN(Scatterv, scatterv, source, VARIED(all), target, count, own.type, root_argument, comm);
    else
        RUN(Scatter, scatter, source, EQUAL(all.buffer), target, count, own.type, root_argument,
            comm);
    BUFFER_FINISH(&own);
    BUFFER_FINISH(&all.buffer);
}

static void alltoall(bool varied, bool mixed)
{
    struct table out = table_create(send_layout, varied, rank);
    struct table in = table_create(receive_layout, varied, rank);
    struct table *given = in_place ? &in : &out;
    for (int peer = 0; peer < peers; peer++) {
        put_block(&given->buffer, given->starts[peer], given->ints[peer], peer);
        expect_block(&in.buffer, in.starts[peer], in.ints[peer], peer, rank);
    }
    const void *source = in_place ? MPI_IN_PLACE : out.buffer.origin;
    int *target = in.buffer.origin;
    if (mixed)
        RUN(Alltoallw, alltoallw, source, MIXED(out), target, MIXED(in), comm);
    else if (varied)
        RUN(Alltoallv, alltoallv, source, VARIED(out), target, VARIED(in), comm);
    else
        RUN(Alltoall, alltoall, source, EQUAL(out.buffer), target, EQUAL(in.buffer), comm);
    BUFFER_FINISH(&out.buffer);
    BUFFER_FINISH(&in.buffer);
}

static enum arithmetic { SCRAMBLE, INTEGER_SUM, FLOAT_SUM, ARITHMETICS } arithmetic;
static MPI_Op scramble_op;

union word {
    int bits;
    float real;
};

static int combine(int left, int right)
{
    if (arithmetic == FLOAT_SUM)
        return (union word){.real = (union word){left}.real + (union word){right}.real}.bits;
    return arithmetic == SCRAMBLE ? (int)((unsigned)left * 31 + (unsigned)right * 17)
                                  : left + right;
}

static void scramble(void *in, void *inout, int *count, MPI_Datatype *type)
{
    CHECK_EQUAL(*type, common_layout->type);
    for (int index = 0; index < *count * common_layout->width; index++) {
        int *right = layout_at(common_layout, inout, index);
        *right = combine(*layout_at(common_layout, in, index), *right);
    }
}

static int operand(int from_side, int from, int index)
{
    int number = value(from_side, from, 0, index);
    return arithmetic == FLOAT_SUM ? (union word){.real = 1.0f / (number % 1009 + 1)}.bits : number;
}

static int fixed_tree(int first, int count, int index)
{
    if (count == 1)
        return operand(peer_side, first, index);
    int half = 1;
    while (2 * half < count)
        half *= 2;
    return combine(fixed_tree(first, half, index), fixed_tree(first + half, count - half, index));
}

struct reduction {
    struct buffer in, out;
    const void *source;
    MPI_Op op;
};

/* This rank expects `kept` ints, from `first` on, of the result of the first `ranks` ranks. */
static struct reduction reduction_create(int length, bool here_in_place, int ranks, int first,
                                         int kept)
{
    struct reduction reduction = {.in = buffer_create(common_layout, length),
                                  .out = buffer_create(common_layout, length),
                                  .op = arithmetic == SCRAMBLE ? scramble_op : MPI_SUM};
    if (arithmetic == FLOAT_SUM)
        reduction.in.type = MPI_FLOAT;
    reduction.source = here_in_place ? MPI_IN_PLACE : reduction.in.origin;
    for (int index = 0; index < length; index++)
        buffer_put(here_in_place ? &reduction.out : &reduction.in, index,
                   operand(side, rank, index));
    for (int index = 0; ranks > 0 && index < kept; index++)
        buffer_expect(&reduction.out, index, fixed_tree(0, ranks, first + index));
    return reduction;
}

#define OPERANDS(reduction, counts)                                                                \
    (reduction).source, (reduction).out.origin, counts, (reduction).in.type, (reduction).op
#define REDUCTION_FINISH(reduction)                                                                \
    (BUFFER_FINISH(&(reduction).in), BUFFER_FINISH(&(reduction).out))

static void reduce(void)
{
    struct reduction sum = reduction_create(ints, in_place && is_root, is_root * peers, 0, ints);
    RUN(Reduce, reduce, OPERANDS(sum, count_in(&sum.in, ints)), root_argument, comm);
    REDUCTION_FINISH(sum);
}

static void allreduce(void)
{
    struct reduction sum = reduction_create(ints, in_place, peers, 0, ints);
    RUN(Allreduce, allreduce, OPERANDS(sum, count_in(&sum.in, ints)), comm);
    REDUCTION_FINISH(sum);
}

static void scan(bool inclusive)
{
    struct reduction sum = reduction_create(ints, in_place, rank + inclusive, 0, ints);
    if (inclusive)
        RUN(Scan, scan, OPERANDS(sum, count_in(&sum.in, ints)), comm);
    else
        RUN(Exscan, exscan, OPERANDS(sum, count_in(&sum.in, ints)), comm);
    REDUCTION_FINISH(sum);
}

/* Both groups of an intercommunicator have the same total. */
static void reduce_scatter(bool varied)
{
    int each = inter ? ints / 8 * 2 * peers : ints, shares[MOST_RANKS] = {0}, first = 0;
    for (int member = 0; member < size; member++)
        shares[member] = each;
    for (int member = salt % 2; varied && member + 1 < size; member += 3) {
        shares[member] = 0;
        shares[member + 1] = 2 * each;
    }
    struct numbers counts = {0};
    for (int member = 0; member < size; member++) {
        numbers_set(&counts, member, shares[member] / common_layout->width);
        first += member < rank ? shares[member] : 0;
    }
    struct reduction sum = reduction_create(size * each, in_place, peers, first, shares[rank]);
    if (varied)
        RUN(Reduce_scatter, reduce_scatter, OPERANDS(sum, numbers_of(&counts)), comm);
    else
        RUN(Reduce_scatter_block, reduce_scatter_block, OPERANDS(sum, counts.narrow[0]), comm);
    REDUCTION_FINISH(sum);
}

static void draw_root(void)
{
    int root_side = inter ? (int)random_below(2) : 0;
    root = (int)random_below(side == root_side ? size : peers);
    is_root = side == root_side && rank == root;
    faces_root = peer_side == root_side;
    root_argument = faces_root ? root : is_root ? MPI_ROOT : MPI_PROC_NULL;
}

/* All ranks draw the same numbers. */
static void draw_trial(int round, bool has_blocks)
{
    static const int most_ints[] = {0, 2, 12, 60, 600, 1500};
    int most = round == ROUNDS / 2 ? long_ints / (has_blocks ? 4 : 1) : most_ints[random_below(6)];
    ints = (int)random_between(most / 4 + (most > 0), most / 2) * 2;
    salt = (int)random_below(1000);
    form = round % 2 ? (enum form)random_between(NONBLOCKING, PERSISTENT) : BLOCKING;
    large = random_below(2);
    in_place = random_below(3) == 0 && !inter;
    send_layout = &layouts[(random_below(LAYOUTS) + rank) % LAYOUTS];
    receive_layout = &layouts[(random_below(LAYOUTS) + 2 * rank) % LAYOUTS];
    arithmetic = (enum arithmetic)random_below(ARITHMETICS);
    common_layout = &layouts[arithmetic == FLOAT_SUM ? 0 : random_below(LAYOUTS)];
    draw_root();
}

static void try_all(int round)
{
    draw_trial(round, false);
    barrier();
    bcast();
    reduce();
    draw_trial(round, false);
    allreduce();
    for (int variant = 0; variant < 2; variant++) {
        draw_trial(round, true);
        gather(variant, false);
        gather(variant, true);
        scatter(variant);
        alltoall(variant, round % 4 < 2 && variant);
        reduce_scatter(variant);
        if (!inter)
            scan(variant);
    }
}

static void try_communicator(MPI_Comm tried, int own_side, int round_step)
{
    comm = tried;
    MPI_Comm_test_inter(comm, &inter);
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &size);
    peers = size;
    if (inter)
        MPI_Comm_remote_size(comm, &peers);
    side = own_side;
    peer_side = inter ? !side : side;
    for (int round = 0; round < ROUNDS; round += round_step)
        try_all(round);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    int world_rank, world_size;
    MPI_Comm_rank(MPI_COMM_WORLD, &world_rank);
    MPI_Comm_size(MPI_COMM_WORLD, &world_size);
    CHECK(world_size <= MOST_RANKS);
    random_seed(world_size);
    long_ints = argc > 1 ? atoi(argv[1]) : 70000;
    layouts_create();
    MPI_Op_create(scramble, 0, &scramble_op);

    try_communicator(MPI_COMM_WORLD, 0, 1);

    MPI_Comm shuffled, half, halves;
    MPI_Comm_split(MPI_COMM_WORLD, 0, world_rank % 3, &shuffled);
    try_communicator(shuffled, 0, 5);
    MPI_Comm_free(&shuffled);

    if (world_size > 1) {
        int own_side = world_rank % 3 == 1;
        MPI_Comm_split(MPI_COMM_WORLD, own_side, 0, &half);
        MPI_Intercomm_create(half, 0, MPI_COMM_WORLD, !own_side, 0, &halves);
        try_communicator(halves, own_side, 3);
        MPI_Comm_free(&halves);
        MPI_Comm_free(&half);
    }
    MPI_Op_free(&scramble_op);
    layouts_free();
    MPI_Finalize();
    return 0;
}
