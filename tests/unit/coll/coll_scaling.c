/* Bounds the rounds, messages and bytes of the default algorithms on up to 65,536 simulated ranks.
 * With an argument it prints the table of docs/reference/performance.md.
 * labels: plain */
#include "coll_simulator.h"

enum { HOST_RANKS = 128, LARGEST = 65536 };

/* With L for log2(ranks) rounded up, the bounds are rounds * L and messages * L, each plus `extra`,
 * and (bytes + log_bytes * L) times the data, which is all blocks together. */
static const struct row {
    const char *name;
    enum collective_kind kind;
    int64_t size;
    bool per_block;
    int rounds, messages, extra;
    double bytes, log_bytes;
} rows[] = {
    {"barrier", COLL_BARRIER, 0, false, 2, 1, 1, 0, 0},
    {"bcast, 8 B", COLL_BCAST, 8, false, 1, 1, 0, 0, 1},
    {"bcast, 16 MiB", COLL_BCAST, 16 * MIB, false, 3, 3, 0, 4, 0},
    {"reduce, 8 B", COLL_REDUCE, 8, false, 1, 1, 0, 0, 1},
    {"reduce, 16 MiB", COLL_REDUCE, 16 * MIB, false, 3, 2, 1, 3, 0},
    {"allreduce, 8 B", COLL_ALLREDUCE, 8, false, 3, 3, 0, 0, 3},
    {"allreduce, 16 MiB", COLL_ALLREDUCE, 16 * MIB, false, 4, 3, 0, 4, 0},
    {"scan, 8 B", COLL_SCAN, 8, false, 1, 1, 0, 0, 1},
    {"gather, 8 B each", COLL_GATHER, 8, true, 1, 1, 0, 1, 0},
    {"scatter, 8 B each", COLL_SCATTER, 8, true, 1, 1, 0, 1, 0},
    {"allgather, 8 B each", COLL_ALLGATHER, 8, true, 2, 3, HOST_RANKS, 8, 0},
    {"reduce-scatter, 8 B each", COLL_REDUCE_SCATTER, 8, true, 2, 2, 2, 2.5, 0},
    {"alltoall, 8 B each", COLL_ALLTOALL, 8, true, 1, 1, 0, 0, 0.5},
};

static int hosts[LARGEST];
static struct coll_host_map *host_maps[LARGEST / HOST_RANKS];

static void place(int size)
{
    for (int rank = 0; rank < size; rank++)
        hosts[rank] = rank / HOST_RANKS;
    for (int host = 0; size > HOST_RANKS && host <= hosts[size - 1]; host++) {
        free(host_maps[host]);
        CHECK_EQUAL(coll_host_map_create(host * HOST_RANKS, size, hosts[size - 1] + 1,
                                         simulated_host, hosts, &host_maps[host]),
                    0);
    }
}

static struct cost simulate(const struct row *row, int size)
{
    static struct plan plan;
    struct datatype *type = datatype_predefined(WEFT_DOUBLE);
    struct span data = span_of(NULL, row->size / type->size, type);
    struct collective call = {row->kind, .root = size / 3, .send.first = data,
                              .receive.first = data};
    struct simulation simulation = simulation_create(size, hosts);
    for (int rank = 0; rank < size; rank++) {
        struct team team = team_of_all(rank, size);
        team.host_map = host_maps[hosts[rank]];
        plan_begin(&plan, op_predefined(WEFT_SUM));
        plan_intracomm(&plan, &team, &call);
        simulation_add(&simulation, rank, &plan);
    }
    return simulation_finish(&simulation);
}

static void measure(const struct row *row, int size, bool prints)
{
    struct cost cost = simulate(row, size);
    int levels = __builtin_ctz(highest_bit(size - 1)) + 1;
    double data = (double)MAX(row->size, 1) * (row->per_block ? size : 1);
    if (prints)
        printf("| %s | %d | %" PRId64 " | %" PRId64 " | %.2f | %.2f |\n", row->name, size,
               cost.rounds, cost.messages, cost.bytes / data, cost.host_bytes / data);
    if (cost.rounds > row->rounds * levels + row->extra ||
        cost.messages > row->messages * levels + row->extra ||
        cost.bytes > (row->bytes + row->log_bytes * levels) * data)
        CHECK_FAIL("%s on %d ranks: %" PRId64 " rounds, %" PRId64 " messages, %.2f times the data",
                   row->name, size, cost.rounds, cost.messages, cost.bytes / data);
}

int main(int argc, char **argv)
{
    (void)argv;
    static const int sizes[] = {64, 127, 1000, 4097, LARGEST};
    for (size_t size = 0; size < COUNT_OF(sizes); size++) {
        place(sizes[size]);
        for (size_t row = 0; row < COUNT_OF(rows); row++)
            measure(&rows[row], sizes[size], argc > 1);
    }
    return 0;
}
