/* Rank 0 waits long for rank 1. Rank 2 has nothing to do with them: it ends its session at once,
 * and stays outside MPI until rank 0 has ended its own. */
#include "check.h"

#include <mpi.h>
#include <unistd.h>

static void keep_first_waiting(MPI_Group all, int rank)
{
    MPI_Group group;
    MPI_Comm pair;
    MPI_Group_incl(all, 2, (int[]){0, 1}, &group);
    MPI_Comm_create_from_group(group, "pair", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &pair);
    if (rank == 1)
        usleep(300000);
    MPI_Barrier(pair);
    MPI_Comm_free(&pair);
    MPI_Group_free(&group);
}

int main(void)
{
    int rank;
    MPI_Session session;
    MPI_Group all;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &all);
    MPI_Group_rank(all, &rank);
    if (rank < 2)
        keep_first_waiting(all, rank);
    MPI_Group_free(&all);
    MPI_Session_finalize(&session);
    if (rank == 0)
        CHECK(fclose(fopen("ended", "w")) == 0);
    while (rank == 2 && access("ended", F_OK) != 0)
        usleep(10000);
    return 0;
}
