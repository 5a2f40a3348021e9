/* Heat spreads through a periodic box that lies on GPUs, and MPI takes the device's pointers.
 *
 *     nvcc -ccbin mpicxx halo.cu -o halo
 *     mpiexec -n 4 ./halo
 *
 * Each rank owns a block, and exchanges its six faces with its neighbours in every step. The box
 * starts as one wave, which each step only damps, so the program can check its answer. */
#include <cmath>
#include <cstdio>
#include <mpi.h>
#include <utility>

/* A block has SIDE points along each axis, inside a frame one point wide. */
constexpr int SIDE = 64, WIDTH = SIDE + 2, STEPS = 50;
constexpr size_t BYTES = sizeof(double) * WIDTH * WIDTH * WIDTH;
constexpr double RATE = 0.125;

/* For each axis, the wave's angle from one point to the next, and the block's first point. */
struct Wave {
    double angle[3];
    int first[3];
};

static void check(cudaError_t error)
{
    if (error != cudaSuccess) {
        fprintf(stderr, "halo: %s\n", cudaGetErrorString(error));
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
}

/* MPI does not wait for kernels, so the program must, before it passes their data. */
static void finish_kernels()
{
    check(cudaGetLastError());
    check(cudaDeviceSynchronize());
}

/* Each kernel has one thread for each point. */
__device__ static int own_point()
{
    return ((blockIdx.y + 1) * WIDTH + blockIdx.x + 1) * WIDTH + threadIdx.x + 1;
}

__device__ static double wave_here(const Wave &wave)
{
    return sin(wave.angle[0] * (wave.first[0] + blockIdx.y) +
               wave.angle[1] * (wave.first[1] + blockIdx.x) +
               wave.angle[2] * (wave.first[2] + threadIdx.x));
}

__global__ static void fill(double *heat, Wave wave)
{
    heat[own_point()] = wave_here(wave);
}

__global__ static void spread(const double *heat, double *next)
{
    int i = own_point();
    double around = heat[i - 1] + heat[i + 1] + heat[i - WIDTH] + heat[i + WIDTH] +
                    heat[i - WIDTH * WIDTH] + heat[i + WIDTH * WIDTH];
    next[i] = heat[i] + RATE * (around - 6 * heat[i]);
}

__global__ static void count_mistakes(const double *heat, Wave wave, double height, int *mistakes)
{
    if (!(fabs(heat[own_point()] - height * wave_here(wave)) < 1e-10))
        atomicAdd(mistakes, 1);
}

static MPI_Datatype layer(int axis, int index)
{
    int whole[] = {WIDTH, WIDTH, WIDTH}, part[] = {SIDE, SIDE, SIDE}, start[] = {1, 1, 1};
    part[axis] = 1;
    start[axis] = index;
    MPI_Datatype type;
    MPI_Type_create_subarray(3, whole, part, start, MPI_ORDER_C, MPI_DOUBLE, &type);
    MPI_Type_commit(&type);
    return type;
}

/* Face 2 * axis is the lower one along that axis, and the next is the upper one. */
struct Face {
    int neighbour;
    MPI_Datatype edge, frame;
};

static void exchange_halos(double *heat, const Face *faces, MPI_Comm grid)
{
    MPI_Request requests[12];
    for (int i = 0; i < 6; i++) {
        MPI_Irecv(heat, 1, faces[i].frame, faces[i].neighbour, i ^ 1, grid, &requests[i]);
        MPI_Isend(heat, 1, faces[i].edge, faces[i].neighbour, i, grid, &requests[6 + i]);
    }
    MPI_Waitall(12, requests, MPI_STATUSES_IGNORE);
}

/* The ranks of a host take its GPUs in turn. */
static void choose_gpu()
{
    MPI_Comm host;
    int local_rank, gpus;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
    MPI_Comm_rank(host, &local_rank);
    MPI_Comm_free(&host);
    check(cudaGetDeviceCount(&gpus));
    check(cudaSetDevice(local_rank % gpus));
}

/* Returns how many points of the whole box are wrong. A step multiplies the wave by `damping`. */
static int simulate(MPI_Comm grid, const Face *faces, const Wave &wave, double damping)
{
    double *heat, *next;
    int *counter, mistakes;
    check(cudaMalloc(&heat, BYTES));
    check(cudaMalloc(&next, BYTES));
    check(cudaMalloc(&counter, sizeof *counter));
    check(cudaMemset(counter, 0, sizeof *counter));
    dim3 rows(SIDE, SIDE);
    fill<<<rows, SIDE>>>(heat, wave);
    for (int step = 0; step < STEPS; step++) {
        finish_kernels();
        exchange_halos(heat, faces, grid);
        spread<<<rows, SIDE>>>(heat, next);
        std::swap(heat, next);
    }
    count_mistakes<<<rows, SIDE>>>(heat, wave, pow(damping, STEPS), counter);
    finish_kernels();
    MPI_Allreduce(counter, &mistakes, 1, MPI_INT, MPI_SUM, grid);
    check(cudaFree(heat));
    check(cudaFree(next));
    check(cudaFree(counter));
    return mistakes;
}

int main(int argc, char **argv)
{
    int rank, size, blocks[] = {0, 0, 0}, periodic[] = {1, 1, 1}, place[3];
    MPI_Init(&argc, &argv);
    choose_gpu();
    MPI_Comm grid;
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Dims_create(size, 3, blocks);
    MPI_Cart_create(MPI_COMM_WORLD, 3, blocks, periodic, 0, &grid);
    MPI_Comm_rank(grid, &rank);
    MPI_Cart_coords(grid, rank, 3, place);

    Face faces[6];
    Wave wave;
    double damping = 1;
    for (int axis = 0; axis < 3; axis++) {
        int lower, upper;
        MPI_Cart_shift(grid, axis, 1, &lower, &upper);
        faces[2 * axis] = {lower, layer(axis, 1), layer(axis, 0)};
        faces[2 * axis + 1] = {upper, layer(axis, SIDE), layer(axis, SIDE + 1)};
        wave.angle[axis] = 2 * M_PI / (blocks[axis] * SIDE);
        wave.first[axis] = place[axis] * SIDE;
        damping -= 2 * RATE * (1 - cos(wave.angle[axis]));
    }
    int mistakes = simulate(grid, faces, wave, damping);
    if (rank == 0)
        printf("%d x %d x %d blocks, %d steps: %s\n", blocks[0], blocks[1], blocks[2], STEPS,
               mistakes ? "WRONG" : "correct");
    for (Face &face : faces) {
        MPI_Type_free(&face.edge);
        MPI_Type_free(&face.frame);
    }
    MPI_Comm_free(&grid);
    MPI_Finalize();
    return mistakes != 0;
}
