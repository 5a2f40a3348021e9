/* Timed MPI cases. Usage: cases NAME...   Rank 0 prints "NAME MICROSECONDS" for each.
 *
 * Plain MPI-3, so one source builds against every implementation. Each figure is the median
 * of several batches, per operation. Every case checks the data it moved. The "dirty" cases
 * write the whole send buffer and read the whole receive buffer each round, as applications
 * do: resending untouched buffers would time the cache and not the library.
 * "sweep_N" is a ping-pong of N bytes, in shorter batches.
 */
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { BATCHES = 5, WINDOW = 64, KIB = 1024, MIB = 1024 * 1024 };
enum { CASE_BUFFER_SIZE = 32 * MIB };
static const double BATCH_SECONDS = 0.01, SWEEP_BATCH_SECONDS = 0.004;

static int rank, size;
static uint64_t *out, *in;

static void require(int ok, const char *what)
{
    if (!ok) {
        fprintf(stderr, "rank %d: a check failed in %s\n", rank, what);
        MPI_Abort(MPI_COMM_WORLD, 3);
        exit(3);
    }
}

static void fill(uint64_t *buffer, size_t bytes, uint64_t value)
{
    for (size_t i = 0; i < bytes / 8; i++)
        buffer[i] = value;
}

static int holds(const uint64_t *buffer, size_t bytes, uint64_t value)
{
    uint64_t differs = 0;
    for (size_t i = 0; i < bytes / 8; i++)
        differs |= buffer[i] ^ value;
    return differs == 0;
}

/* A case runs `rounds` rounds and returns how many operations that was. */
typedef double case_fn(long rounds, int n);

static double pingpong(long rounds, int bytes)
{
    for (long i = 0; i < rounds; i++) {
        if (rank == 0) {
            fill(out, bytes, i);
            MPI_Send(out, bytes, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
        }
        MPI_Recv(in, bytes, MPI_BYTE, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        require(holds(in, bytes, i), "pingpong");
        if (rank == 1) {
            fill(out, bytes, i);
            MPI_Send(out, bytes, MPI_BYTE, 0, 0, MPI_COMM_WORLD);
        }
    }
    return 2.0 * rounds;
}

/* One-way stream, a window of messages in flight; only the first word changes. */
static double stream(long rounds, int bytes)
{
    int window = bytes > 64 * KIB ? 8 : WINDOW;
    size_t words = bytes / 8;
    MPI_Request requests[WINDOW];
    for (long i = 0; i < rounds; i++) {
        for (int w = 0; w < window; w++) {
            out[w * words] = i + w;
            if (rank == 0)
                MPI_Isend(out + w * words, bytes, MPI_BYTE, 1, 0, MPI_COMM_WORLD, &requests[w]);
            else
                MPI_Irecv(in + w * words, bytes, MPI_BYTE, 0, 0, MPI_COMM_WORLD, &requests[w]);
        }
        MPI_Waitall(window, requests, MPI_STATUSES_IGNORE);
        if (rank == 0) {
            MPI_Recv(NULL, 0, MPI_BYTE, 1, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            continue;
        }
        for (int w = 0; w < window; w++)
            require(in[w * words] == (uint64_t)(i + w), "stream");
        MPI_Send(NULL, 0, MPI_BYTE, 0, 1, MPI_COMM_WORLD);
    }
    return (double)rounds * window;
}

static double to_self(long rounds, int bytes)
{
    for (long i = 0; i < rounds; i++) {
        MPI_Request request;
        out[0] = i;
        MPI_Irecv(in, bytes, MPI_BYTE, rank, 0, MPI_COMM_WORLD, &request);
        MPI_Send(out, bytes, MPI_BYTE, rank, 0, MPI_COMM_WORLD);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        require(in[0] == (uint64_t)i, "self");
    }
    return rounds;
}

/* `depth` receives with distinct tags, hit in a scrambled order (depth is a power of two). */
static double deep_queue(long rounds, int depth, int receives_first)
{
    MPI_Request *requests = malloc(depth * sizeof *requests);
    require(requests != NULL, "allocation");
    for (long i = 0; i < rounds; i++) {
        int my_turn_is_first = (rank == 1) == receives_first;
        if (!my_turn_is_first)
            MPI_Recv(NULL, 0, MPI_BYTE, 1 - rank, depth, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        for (int k = 0; k < depth; k++) {
            int tag = rank == 0 ? (k * 1237 + 511) & (depth - 1) : k;
            out[tag] = i + tag;
            if (rank == 0)
                MPI_Isend(out + tag, 8, MPI_BYTE, 1, tag, MPI_COMM_WORLD, &requests[k]);
            else
                MPI_Irecv(in + tag, 8, MPI_BYTE, 0, tag, MPI_COMM_WORLD, &requests[k]);
        }
        if (my_turn_is_first)
            MPI_Send(NULL, 0, MPI_BYTE, 1 - rank, depth, MPI_COMM_WORLD);
        MPI_Waitall(depth, requests, MPI_STATUSES_IGNORE);
        require(rank == 0 || memcmp(in, out, depth * 8) == 0, "deep queue");
        MPI_Barrier(MPI_COMM_WORLD);
    }
    free(requests);
    return (double)rounds * depth;
}

static double posted(long rounds, int depth)
{
    return deep_queue(rounds, depth, 1);
}
static double unexpected(long rounds, int depth)
{
    return deep_queue(rounds, depth, 0);
}

/* Ping-pong of a matrix column: `count` doubles, one in every four. */
static double strided(long rounds, int count)
{
    MPI_Datatype column;
    MPI_Type_vector(count, 1, 4, MPI_DOUBLE, &column);
    MPI_Type_commit(&column);
    size_t last = 4 * (size_t)(count - 1);
    for (long i = 0; i < rounds; i++) {
        out[last] = i;
        if (rank == 0)
            MPI_Send(out, 1, column, 1, 0, MPI_COMM_WORLD);
        MPI_Recv(in, 1, column, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        require(in[last] == (uint64_t)i, "strided");
        if (rank == 1)
            MPI_Send(out, 1, column, 0, 0, MPI_COMM_WORLD);
    }
    MPI_Type_free(&column);
    return 2.0 * rounds;
}

static double halo(long rounds, int bytes)
{
    int right = (rank + 1) % size, left = (rank + size - 1) % size;
    for (long i = 0; i < rounds; i++) {
        fill(out, bytes, i + rank);
        MPI_Sendrecv(out, bytes, MPI_BYTE, right, 0, in, bytes, MPI_BYTE, left, 0, MPI_COMM_WORLD,
                     MPI_STATUS_IGNORE);
        require(holds(in, bytes, i + left), "halo");
    }
    return rounds;
}

static double barrier(long rounds, int unused)
{
    (void)unused;
    for (long i = 0; i < rounds; i++)
        MPI_Barrier(MPI_COMM_WORLD);
    return rounds;
}

static double sum_all(long rounds, int bytes, int nonblocking)
{
    double *mine = (double *)out, *sum = (double *)in;
    int count = bytes / 8;
    for (long i = 0; i < rounds; i++) {
        for (int k = 0; k < count; k++)
            mine[k] = (double)i;
        if (nonblocking) {
            MPI_Request request;
            MPI_Iallreduce(mine, sum, count, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD, &request);
            MPI_Wait(&request, MPI_STATUS_IGNORE);
        } else {
            MPI_Allreduce(mine, sum, count, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
        }
        double expected = (double)i * size;
        uint64_t bits;
        memcpy(&bits, &expected, 8);
        require(holds(in, bytes, bits), "allreduce");
    }
    return rounds;
}

static double allreduce(long rounds, int bytes)
{
    return sum_all(rounds, bytes, 0);
}
static double iallreduce(long rounds, int bytes)
{
    return sum_all(rounds, bytes, 1);
}

static double bcast(long rounds, int bytes)
{
    for (long i = 0; i < rounds; i++) {
        int root = (int)(i % size);
        if (rank == root)
            fill(in, bytes, i);
        MPI_Bcast(in, bytes, MPI_BYTE, root, MPI_COMM_WORLD);
        require(holds(in, bytes, i), "bcast");
    }
    return rounds;
}

static double alltoall(long rounds, int bytes)
{
    for (long i = 0; i < rounds; i++) {
        fill(out, (size_t)bytes * size, i);
        MPI_Alltoall(out, bytes, MPI_BYTE, in, bytes, MPI_BYTE, MPI_COMM_WORLD);
        require(holds(in, (size_t)bytes * size, i), "alltoall");
    }
    return rounds;
}

static double comm_split(long rounds, int unused)
{
    (void)unused;
    for (long i = 0; i < rounds; i++) {
        MPI_Comm reversed;
        int new_rank;
        MPI_Comm_split(MPI_COMM_WORLD, 0, -rank, &reversed);
        MPI_Comm_rank(reversed, &new_rank);
        require(new_rank == size - 1 - rank, "split");
        MPI_Comm_free(&reversed);
    }
    return rounds;
}

static MPI_Win windows[2];
static int made[2];

/* Rank 0 counts up in rank 1's window; `allocated` picks Win_allocate over Win_create. */
static double fetch_add(long rounds, int allocated)
{
    static int64_t created_counter, counted[2];
    if (!made[allocated]) {
        made[allocated] = 1;
        int64_t *counter = &created_counter;
        if (allocated)
            MPI_Win_allocate(8, 8, MPI_INFO_NULL, MPI_COMM_WORLD, &counter, &windows[1]);
        else
            MPI_Win_create(counter, 8, 8, MPI_INFO_NULL, MPI_COMM_WORLD, &windows[0]);
        *counter = 0;
        MPI_Barrier(MPI_COMM_WORLD);
    }
    if (rank == 0) {
        MPI_Win_lock(MPI_LOCK_SHARED, 1, 0, windows[allocated]);
        for (long i = 0; i < rounds; i++) {
            int64_t one = 1, before;
            MPI_Fetch_and_op(&one, &before, MPI_INT64_T, 1, 0, MPI_SUM, windows[allocated]);
            MPI_Win_flush(1, windows[allocated]);
            require(before == counted[allocated]++, "fetch_add");
        }
        MPI_Win_unlock(1, windows[allocated]);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    return rounds;
}

static const struct timed_case {
    const char *name;
    case_fn *run;
    int n;
} CASES[] = {
    {"latency_8B", pingpong, 8},
    {"dirty_1KiB", pingpong, KIB},
    {"dirty_16KiB", pingpong, 16 * KIB},
    {"dirty_256KiB", pingpong, 256 * KIB},
    {"dirty_4MiB", pingpong, 4 * MIB},
    {"rate_8B", stream, 8},
    {"stream_4MiB", stream, 4 * MIB},
    {"self_8B", to_self, 8},
    {"posted_4096", posted, 4096},
    {"unexpected_4096", unexpected, 4096},
    {"strided_512KiB", strided, 64 * KIB},
    {"halo_8KiB", halo, 8 * KIB},
    {"barrier", barrier, 0},
    {"allreduce_8B", allreduce, 8},
    {"iallreduce_8B", iallreduce, 8},
    {"allreduce_1MiB", allreduce, MIB},
    {"bcast_1MiB", bcast, MIB},
    {"alltoall_4KiB", alltoall, 4 * KIB},
    {"comm_split", comm_split, 0},
    {"fetch_add_allocated", fetch_add, 1},
    {"fetch_add_created", fetch_add, 0},
};

/* Seconds that the slowest rank took. */
static double time_batch(const struct timed_case *c, long rounds, double *operations)
{
    MPI_Barrier(MPI_COMM_WORLD);
    double start = MPI_Wtime();
    *operations = c->run(rounds, c->n);
    double mine = MPI_Wtime() - start, slowest;
    MPI_Allreduce(&mine, &slowest, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    return slowest;
}

static int ascending(const void *a, const void *b)
{
    double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

static void measure(const struct timed_case *c, double batch_seconds)
{
    double operations, samples[BATCHES];
    long rounds = c->n > 4 * MIB ? 1 : 2;
    time_batch(c, rounds, &operations); /* first contact sets up connections */
    while (time_batch(c, rounds, &operations) < batch_seconds)
        rounds *= 2;
    for (int b = 0; b < BATCHES; b++)
        samples[b] = time_batch(c, rounds, &operations) / operations;
    qsort(samples, BATCHES, sizeof *samples, ascending);
    if (rank == 0)
        printf("%s %.6g\n", c->name, samples[BATCHES / 2] * 1e6);
    fflush(stdout);
}

/* The N of "sweep_N", or -1. */
static int sweep_size(const char *name)
{
    return strncmp(name, "sweep_", 6) == 0 ? atoi(name + 6) : -1;
}

static void allocate_buffers(int count, char **names)
{
    long room = CASE_BUFFER_SIZE;
    for (int a = 0; a < count; a++)
        while (sweep_size(names[a]) > room)
            room *= 2;
    out = aligned_alloc(4096, room);
    in = aligned_alloc(4096, room);
    require(out && in, "allocation");
    fill(out, room, 1);
    fill(in, room, 1);
}

int main(int argc, char **argv)
{
    int provided, level = getenv("CASES_THREAD_MULTIPLE") ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE;
    MPI_Init_thread(&argc, &argv, level, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    require(provided >= level && size >= 2, "start-up");
    if (argc > 1)
        allocate_buffers(argc - 1, argv + 1);
    for (int a = 1; a < argc; a++) {
        if (sweep_size(argv[a]) >= 0)
            measure(&(struct timed_case){argv[a], pingpong, sweep_size(argv[a])},
                    SWEEP_BATCH_SECONDS);
        for (size_t k = 0; k < sizeof CASES / sizeof *CASES; k++)
            if (strcmp(argv[a], CASES[k].name) == 0)
                measure(&CASES[k], BATCH_SECONDS);
    }
    for (int w = 0; w < 2; w++)
        if (made[w])
            MPI_Win_free(&windows[w]);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Finalize();
    return 0;
}
