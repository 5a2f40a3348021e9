/* A job that is unbalanced on purpose, to show what a profile says:
 *
 *     mpicc -g unbalanced.c -o unbalanced
 *     mpiexec -n 8 --profile report.html ./unbalanced
 *
 * Ranks form a ring. In each step they work on their particles, swap the borders with their
 * neighbours, and add up the energy. Particles crowd around one rank, two thirds of the way along.
 * Sleeping stands in for the work, so the result is the same on any number of CPUs. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { STEPS = 40, FEW = 3000, MANY = 12000, NANOSECONDS_PER_PARTICLE = 1000 };
enum { BORDER_FRACTION = 4, STEPS_PER_OUTPUT = 10, SAMPLES = 64 };

static int particles_on(int rank, int ranks)
{
    int distance = abs(rank - 2 * ranks / 3);
    return distance == 0 ? MANY : FEW + FEW / (2 * distance);
}

static double work_on(int particles)
{
    nanosleep(&(struct timespec){.tv_nsec = (long)particles * NANOSECONDS_PER_PARTICLE}, NULL);
    return particles;
}

static void swap_borders(int particles, int rank, int ranks)
{
    static double out[MANY], in[MANY];
    int left = (rank + ranks - 1) % ranks, right = (rank + 1) % ranks;
    int border = particles / BORDER_FRACTION;
    MPI_Sendrecv(out, border, MPI_DOUBLE, right, 0, in, MANY, MPI_DOUBLE, left, 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
    MPI_Sendrecv(out, border, MPI_DOUBLE, left, 0, in, MANY, MPI_DOUBLE, right, 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
}

int main(int argc, char **argv)
{
    int rank, ranks;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    int particles = particles_on(rank, ranks);
    double energy = 0, samples[SAMPLES] = {0}, sums[SAMPLES];
    for (int step = 1; step <= STEPS; step++) {
        energy = work_on(particles);
        swap_borders(particles, rank, ranks);
        MPI_Allreduce(MPI_IN_PLACE, &energy, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
        if (step % STEPS_PER_OUTPUT == 0)
            MPI_Reduce(samples, sums, SAMPLES, MPI_DOUBLE, MPI_SUM, 0, MPI_COMM_WORLD);
    }
    if (rank == 0)
        printf("%d steps with %.0f particles\n", STEPS, energy);
    MPI_Finalize();
    return 0;
}
