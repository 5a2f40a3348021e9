/* A solver that outlives its ranks. It finds the steady temperature along a heated rod by conjugate
 * gradients, with the points spread over the ranks.
 *
 *     mpicc examples/recover.c -o recover
 *     mpiexec --with-ft ulfm -n 4 ./recover 2 0
 *
 * Each argument names a rank that kills itself on the way. Every so often all ranks gather the
 * whole state as a checkpoint, and agree that they have it. After a failure the survivors shrink
 * their communicator, share the points out anew, and go on from that checkpoint. */
#include <mpi.h>

#include <mpi-ext.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

enum { POINTS = 400, STRETCH = 25, FIRST_DEATH = 40, BETWEEN_DEATHS = 33 };

/* Leaves the function if a call fails. */
#define TRY(call)                                                                                  \
    do {                                                                                           \
        int code_ = (call);                                                                        \
        if (code_ != MPI_SUCCESS)                                                                  \
            return code_;                                                                          \
    } while (0)

/* Points 0 and POINTS + 1 are the rod's ends, which are held at 0. */
struct state {
    struct point {
        double temperature, residual, direction;
    } points[POINTS + 2];
    double error; /* the sum of the squared residuals */
    int iteration;
};

static int fatal_iteration = -1;

static int first_point(int rank, int size)
{
    return 1 + (int)((long)rank * POINTS / size);
}

static bool has_converged(const struct state *state)
{
    return state->error < 1e-20;
}

static int swap_borders(struct point *points, int first, int end, int rank, int size, MPI_Comm comm)
{
    int left = rank > 0 ? rank - 1 : MPI_PROC_NULL;
    int right = rank + 1 < size ? rank + 1 : MPI_PROC_NULL;
    TRY(MPI_Sendrecv(&points[first].direction, 1, MPI_DOUBLE, left, 0, &points[end].direction, 1,
                     MPI_DOUBLE, right, 0, comm, MPI_STATUS_IGNORE));
    return MPI_Sendrecv(&points[end - 1].direction, 1, MPI_DOUBLE, right, 0,
                        &points[first - 1].direction, 1, MPI_DOUBLE, left, 0, comm,
                        MPI_STATUS_IGNORE);
}

static double outflow(const struct point *point)
{
    return 2 * point->direction - point[-1].direction - point[1].direction;
}

static int iterate(struct state *state, int rank, int size, MPI_Comm comm)
{
    struct point *points = state->points;
    int first = first_point(rank, size), end = first_point(rank + 1, size);
    double curvature = 0, error = 0;
    if (state->iteration++ == fatal_iteration)
        raise(SIGKILL);
    TRY(swap_borders(points, first, end, rank, size, comm));
    for (int i = first; i < end; i++)
        curvature += points[i].direction * outflow(&points[i]);
    TRY(MPI_Allreduce(MPI_IN_PLACE, &curvature, 1, MPI_DOUBLE, MPI_SUM, comm));
    for (int i = first; i < end; i++) {
        points[i].temperature += state->error / curvature * points[i].direction;
        points[i].residual -= state->error / curvature * outflow(&points[i]);
        error += points[i].residual * points[i].residual;
    }
    TRY(MPI_Allreduce(MPI_IN_PLACE, &error, 1, MPI_DOUBLE, MPI_SUM, comm));
    for (int i = first; i < end; i++)
        points[i].direction = points[i].residual + error / state->error * points[i].direction;
    state->error = error;
    return MPI_SUCCESS;
}

/* Takes some iterations, and then gives every rank the whole state. */
static int advance(struct state *state, MPI_Comm comm)
{
    int rank, size, counts[POINTS], starts[POINTS];
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &size);
    for (int i = 0; i < STRETCH && !has_converged(state); i++)
        TRY(iterate(state, rank, size, comm));
    for (int other = 0; other < size; other++) {
        starts[other] = 3 * first_point(other, size);
        counts[other] = 3 * first_point(other + 1, size) - starts[other];
    }
    return MPI_Allgatherv(MPI_IN_PLACE, 0, MPI_DOUBLE, state->points, counts, starts, MPI_DOUBLE,
                          comm);
}

/* A failure may show on some ranks only, so they settle together whether a stretch counts. */
static void solve(struct state *checkpoint, MPI_Comm *comm)
{
    while (!has_converged(checkpoint)) {
        struct state state = *checkpoint;
        int good = advance(&state, *comm) == MPI_SUCCESS;
        if (!good)
            MPIX_Comm_revoke(*comm); /* which frees the ranks that wait for this one */
        if (MPIX_Comm_agree(*comm, &good) == MPI_SUCCESS && good) {
            *checkpoint = state;
            continue;
        }
        MPI_Comm survivors;
        if (MPIX_Comm_shrink(*comm, &survivors) != MPI_SUCCESS)
            MPI_Abort(*comm, 1);
        if (*comm != MPI_COMM_WORLD)
            MPI_Comm_free(comm);
        *comm = survivors;
    }
}

/* With a unit of heat at every point, the exact answer is a parabola. */
static bool is_correct(const struct state *state)
{
    for (int i = 1; i <= POINTS; i++) {
        double miss = state->points[i].temperature - i * (POINTS + 1 - i) / 2.0;
        if (!(miss * miss < 1e-12))
            return false;
    }
    return true;
}

int main(int argc, char **argv)
{
    static struct state state = {.error = POINTS};
    int rank, size;
    MPI_Init(&argc, &argv);
    MPI_Comm comm = MPI_COMM_WORLD;
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &size);
    if (size > POINTS) {
        fprintf(stderr, "there are only %d points; use no more ranks than that\n", POINTS);
        MPI_Abort(comm, 2);
    }
    for (int i = 1; i < argc; i++)
        if (strtol(argv[i], NULL, 10) == rank)
            fatal_iteration = FIRST_DEATH + (i - 1) * BETWEEN_DEATHS;
    for (int i = 1; i <= POINTS; i++)
        state.points[i].residual = state.points[i].direction = 1;

    solve(&state, &comm);

    int survivors;
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &survivors);
    if (rank == 0)
        printf("%d of %d ranks finished after %d iterations: %s\n", survivors, size,
               state.iteration, is_correct(&state) ? "correct" : "wrong");
    if (comm != MPI_COMM_WORLD)
        MPI_Comm_free(&comm);
    MPI_Finalize();
    return !is_correct(&state);
}
