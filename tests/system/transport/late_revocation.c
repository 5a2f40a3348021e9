/* Rank 0 revokes a communicator after all other members have ended their sessions and exited. It
 * has never talked to some of them. */
#include "check.h"

#include <mpi-ext.h>
#include <signal.h>
#include <unistd.h>

enum { MOST_RANKS = 16 };

int main(void)
{
    MPI_Session session;
    MPI_Group group;
    MPI_Comm comm;
    int rank, size, pids[MOST_RANKS] = {0};
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
    MPI_Comm_create_from_group(group, "all", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &size);
    CHECK(size <= MOST_RANKS);
    pids[rank] = getpid();
    MPI_Allreduce(MPI_IN_PLACE, pids, size, MPI_INT, MPI_MAX, comm);
    for (int other = 1; rank == 0 && other < size; other++)
        while (kill(pids[other], 0) == 0)
            usleep(1000);
    if (rank == 0)
        MPIX_Comm_revoke(comm);
    MPI_Group_free(&group);
    MPI_Comm_free(&comm);
    return MPI_Session_finalize(&session);
}
