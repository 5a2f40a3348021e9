/* Each rank talks to every other, and then prints its /proc/self/status. Scattered data goes
 * through the buffers of all rails, some of which libfabric pins only at their first use. */
#include "check.h"

#include <mpi.h>

enum { COUNT = 1 << 17 };

int main(void)
{
    static int words[COUNT][2];
    int rank, size;
    MPI_Datatype spaced;
    MPI_Init(NULL, NULL);
    MPI_Type_create_resized(MPI_INT, 0, sizeof *words, &spaced);
    MPI_Type_commit(&spaced);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    for (int step = 1; step < size; step++)
        MPI_Sendrecv(&words[0][0], COUNT, spaced, (rank + step) % size, 0, &words[0][1], COUNT,
                     spaced, (rank + size - step) % size, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Type_free(&spaced);
    FILE *status = fopen("/proc/self/status", "r");
    CHECK(status);
    for (char line[256]; fgets(line, sizeof line, status);)
        fputs(line, stdout);
    fclose(status);
    return MPI_Finalize();
}
