/* Uses a little of everything, for debuggers and memory checkers to watch. With an argument, rank 1
 * then reads past the end of a block. */
#include "check.h"

#include <mpi.h>

enum { LONGEST = 1 << 20, COLLECTIVES = 40 };

/* Each result is compared, so that a checker looks at whether its bytes are defined. */
static void exchange(int rank, int size)
{
    char *out = check_allocate(size), *in = malloc(size);
    CHECK(in);
    memset(out, 1 + rank, size);
    MPI_Request request;
    MPI_Irecv(in, size, MPI_BYTE, 1 - rank, 0, MPI_COMM_WORLD, &request);
    MPI_Send(out, size, MPI_BYTE, 1 - rank, 0, MPI_COMM_WORLD);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK(in[0] == 2 - rank && in[size - 1] == 2 - rank);
    free(out);
    free(in);
}

static void use_window(int rank, MPI_Comm comm)
{
    int *memory;
    MPI_Win window;
    MPI_Win_allocate(sizeof rank, 1, MPI_INFO_NULL, comm, &memory, &window);
    MPI_Win_fence(0, window);
    MPI_Put(&rank, 1, MPI_INT, 1 - rank, 0, 1, MPI_INT, window);
    MPI_Win_fence(0, window);
    CHECK_EQUAL(*memory, 1 - rank);
    MPI_Win_free(&window);
}

static void use_file(int rank, MPI_Comm comm)
{
    MPI_File file;
    MPI_File_open(comm, "file", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file);
    CHECK_EQUAL(MPI_File_write_at_all(file, rank * 4, &rank, 1, MPI_INT, MPI_STATUS_IGNORE), 0);
    MPI_File_close(&file);
}

int main(int argc, char **argv)
{
    int rank, sum;
    MPI_Comm comm;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int size = 1; size <= LONGEST; size *= 16)
        for (int round = 0; round < 8; round++)
            exchange(rank, size);
    MPI_Comm_split(MPI_COMM_WORLD, 0, rank, &comm);
    for (int round = 0; round < COLLECTIVES; round++) {
        MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, comm);
        CHECK_EQUAL(sum, 1);
    }
    use_window(rank, comm);
    use_file(rank, comm);
    /* Rank 0 leaves first, so it has to keep the communicator's shared memory for the other. */
    if (rank == 1)
        MPI_Recv(NULL, 0, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Comm_free(&comm);
    if (rank == 0)
        MPI_Send(NULL, 0, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
    MPI_Finalize();
    if (argc > 1 && rank == 1) {
        volatile char *block = check_allocate(argc);
        printf("%d\n", block[argc]);
        free((void *)block);
    }
    return 0;
}
