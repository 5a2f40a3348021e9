/* Steady heat flow in a square plate, by conjugate gradients. Usage: heat [POINTS_PER_SIDE]
 *
 * Each rank owns a band of rows, and exchanges its edge rows with its neighbours in every step.
 * The heat source is chosen so that the exact answer is known, which lets the program check it. */
#include <math.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum { DEFAULT_SIDE = 256, LARGEST_SIDE = 16384 };
static const double TOLERANCE = 1e-10;

/* A field holds this rank's rows 1 to `rows`, inside a frame one point wide. The frame holds the
 * neighbours' edge rows, and zeros where the plate ends. */
struct band {
    int side, first_row, rows;
    int above, below; /* ranks, or MPI_PROC_NULL */
};

static size_t at(const struct band *band, int row, int column)
{
    return (size_t)row * (band->side + 2) + column;
}

static size_t field_size(const struct band *band)
{
    return at(band, band->rows + 2, 0);
}

static double *new_field(const struct band *band)
{
    double *field = calloc(field_size(band), sizeof *field);
    if (!field) {
        fprintf(stderr, "heat: out of memory; ask for fewer points\n");
        MPI_Abort(MPI_COMM_WORLD, 1);
        exit(1);
    }
    return field;
}

static void exchange_halos(const struct band *band, double *field)
{
    MPI_Sendrecv(&field[at(band, 1, 1)], band->side, MPI_DOUBLE, band->above, 0,
                 &field[at(band, band->rows + 1, 1)], band->side, MPI_DOUBLE, band->below, 0,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Sendrecv(&field[at(band, band->rows, 1)], band->side, MPI_DOUBLE, band->below, 0,
                 &field[at(band, 0, 1)], band->side, MPI_DOUBLE, band->above, 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
}

/* The heat that leaves each point at these temperatures: the five-point Laplacian. */
static void outflow(const struct band *band, double *heat, double *flow)
{
    exchange_halos(band, heat);
    size_t width = at(band, 1, 0);
    for (int row = 1; row <= band->rows; row++)
        for (size_t i = at(band, row, 1); i <= at(band, row, band->side); i++)
            flow[i] = 4 * heat[i] - heat[i - 1] - heat[i + 1] - heat[i - width] - heat[i + width];
}

static double dot(const struct band *band, const double *a, const double *b)
{
    double sum = 0;
    for (size_t i = at(band, 1, 0); i < at(band, band->rows + 1, 0); i++)
        sum += a[i] * b[i];
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    return sum;
}

/* result = a + factor * b */
static void combine(const struct band *band, double *result, const double *a, double factor,
                    const double *b)
{
    for (size_t i = 0; i < field_size(band); i++)
        result[i] = a[i] + factor * b[i];
}

/* The exact temperature is x(1-x) y(1-y), for which the five-point formula makes no error. */
static void fill(const struct band *band, double *exact, double *source)
{
    double step = 1.0 / (band->side + 1);
    for (int row = 1; row <= band->rows; row++) {
        for (int column = 1; column <= band->side; column++) {
            double x = column * step, y = (band->first_row + row) * step;
            exact[at(band, row, column)] = x * (1 - x) * y * (1 - y);
            source[at(band, row, column)] = 2 * step * step * (x * (1 - x) + y * (1 - y));
        }
    }
}

/* Starts from a cold plate. Returns the number of steps. */
static int solve(const struct band *band, const double *source, double *heat)
{
    double *residual = new_field(band), *direction = new_field(band), *flow = new_field(band);
    combine(band, residual, source, 0, source);
    combine(band, direction, source, 0, source);
    double square = dot(band, residual, residual), goal = square * TOLERANCE * TOLERANCE;
    int steps = 0;
    for (; square > goal && steps < 10 * band->side; steps++) {
        outflow(band, direction, flow);
        double length = square / dot(band, direction, flow), previous = square;
        combine(band, heat, heat, length, direction);
        combine(band, residual, residual, -length, flow);
        square = dot(band, residual, residual);
        combine(band, direction, residual, square / previous, direction);
    }
    free(residual), free(direction), free(flow);
    return steps;
}

/* The distance between two fields, relative to the second. Overwrites the first. */
static double distance(const struct band *band, double *field, const double *reference)
{
    combine(band, field, field, -1, reference);
    return sqrt(dot(band, field, field) / dot(band, reference, reference));
}

static int solve_and_check(int side, int rank, int size)
{
    struct band band = {
        .side = side,
        .first_row = side * rank / size,
        .rows = side * (rank + 1) / size - side * rank / size,
        .above = rank > 0 ? rank - 1 : MPI_PROC_NULL,
        .below = rank < size - 1 ? rank + 1 : MPI_PROC_NULL,
    };
    double *exact = new_field(&band), *source = new_field(&band);
    double *heat = new_field(&band), *flow = new_field(&band);
    fill(&band, exact, source);

    double start = MPI_Wtime();
    int steps = solve(&band, source, heat);
    double seconds = MPI_Wtime() - start;

    outflow(&band, heat, flow);
    double residual = distance(&band, flow, source), error = distance(&band, heat, exact);
    int is_right = residual < 1e-6 && error < 1e-8;
    if (rank == 0)
        printf("%d x %d points on %d ranks: %d steps in %.3f s\nresidual %.1e, error %.1e: %s\n",
               side, side, size, steps, seconds, residual, error, is_right ? "correct" : "WRONG");
    free(exact), free(source), free(heat), free(flow);
    return is_right ? 0 : 1;
}

int main(int argc, char **argv)
{
    int rank, size, status = 2;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);

    char *rest = "";
    long side = argc > 1 ? strtol(argv[1], &rest, 10) : DEFAULT_SIDE;
    if (*rest == '\0' && side >= size && side <= LARGEST_SIDE)
        status = solve_and_check((int)side, rank, size);
    else if (rank == 0)
        fprintf(stderr, "heat: give from %d to %d points per side\n", size, LARGEST_SIDE);
    MPI_Finalize();
    return status;
}
