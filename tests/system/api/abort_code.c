/* Ends the job with a code of its own. */
#include <mpi.h>

int main(void)
{
    MPI_Init(0, 0);
    MPI_Abort(MPI_COMM_WORLD, 23);
    return 0;
}
