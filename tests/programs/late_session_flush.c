/* Two ranks keep a session beyond MPI_Finalize. Rank 0 ends it, and stays away from MPI until rank
 * 1, whose last message it never waited to confirm, has ended its own. */
#include "check.h"

#include <fcntl.h>
#include <mpi.h>
#include <unistd.h>

static void await_file(const char *name)
{
    while (access(name, F_OK) != 0)
        usleep(1000);
}

int main(void)
{
    MPI_Session session;
    MPI_Group group;
    MPI_Comm comm;
    int rank;
    MPI_Init(NULL, NULL);
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
    MPI_Comm_create_from_group(group, "all", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    MPI_Comm_rank(comm, &rank);
    MPI_Finalize();

    MPI_Barrier(comm);
    MPI_Group_free(&group);
    MPI_Comm_free(&comm);
    if (rank == 1)
        await_file("first");
    MPI_Session_finalize(&session);
    close(creat(rank == 0 ? "first" : "second", 0600));
    await_file("second");
    return 0;
}
