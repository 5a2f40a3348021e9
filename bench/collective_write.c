/* Times MPI_File_write_all of a block-cyclic 2-D array of doubles into a new file, and checks it.
 * Usage: collective_write FILE BLOCK. Prints "milliseconds" and the median time. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum { SIDE = 2048, ROUNDS = 7 };

static void require(int condition, const char *what)
{
    if (condition)
        return;
    fprintf(stderr, "collective_write: %s\n", what);
    MPI_Abort(MPI_COMM_WORLD, 1);
    exit(1);
}

/* Each cell holds its own index in the whole array. Returns how many this rank has. */
static int fill(double *cells, int block, const int grid[2], int rank)
{
    int count = 0;
    for (int row = 0; row < SIDE; row++)
        for (int column = 0; column < SIDE; column++)
            if (row / block % grid[0] * grid[1] + column / block % grid[1] == rank)
                cells[count++] = row * SIDE + column;
    return count;
}

static void check_file(const char *name, double *cells)
{
    FILE *file = fopen(name, "rb");
    require(file && fread(cells, sizeof *cells * SIDE, SIDE, file) == SIDE, "the file is short");
    fclose(file);
    for (int cell = 0; cell < SIDE * SIDE; cell++)
        require(cells[cell] == cell, "the file is wrong");
}

/* Seconds that the slowest rank took, from opening to closing. */
static double time_write(const char *name, MPI_Datatype filetype, const double *cells, int count)
{
    MPI_File file;
    MPI_Barrier(MPI_COMM_WORLD);
    double start = MPI_Wtime();
    MPI_File_open(MPI_COMM_WORLD, name, MPI_MODE_CREATE | MPI_MODE_EXCL | MPI_MODE_WRONLY,
                  MPI_INFO_NULL, &file);
    MPI_File_set_view(file, 0, MPI_DOUBLE, filetype, "native", MPI_INFO_NULL);
    MPI_File_write_all(file, cells, count, MPI_DOUBLE, MPI_STATUS_IGNORE);
    MPI_File_close(&file);
    double seconds = MPI_Wtime() - start;
    MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    return seconds;
}

static int ascending(const void *a, const void *b)
{
    double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

int main(int argc, char **argv)
{
    int rank, size, grid[2] = {0, 0};
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
    int block = argc == 3 ? (int)strtol(argv[2], NULL, 10) : 0;
    require(block > 0, "usage: collective_write FILE BLOCK");

    MPI_Datatype filetype;
    MPI_Dims_create(size, 2, grid);
    MPI_Type_create_darray(size, rank, 2, (int[]){SIDE, SIDE},
                           (int[]){MPI_DISTRIBUTE_CYCLIC, MPI_DISTRIBUTE_CYCLIC},
                           (int[]){block, block}, grid, MPI_ORDER_C, MPI_DOUBLE, &filetype);
    MPI_Type_commit(&filetype);
    double *cells = malloc(sizeof *cells * SIDE * SIDE), seconds[ROUNDS];
    require(cells != NULL, "out of memory");
    int count = fill(cells, block, grid, rank);
    for (int round = 0; round < ROUNDS; round++) {
        seconds[round] = time_write(argv[1], filetype, cells, count);
        if (rank == 0 && round == ROUNDS - 1)
            check_file(argv[1], cells);
        if (rank == 0)
            remove(argv[1]);
    }
    qsort(seconds, ROUNDS, sizeof *seconds, ascending);
    if (rank == 0)
        printf("milliseconds %.1f\n", seconds[ROUNDS / 2] * 1e3);
    free(cells);
    MPI_Type_free(&filetype);
    return MPI_Finalize();
}
