/* Two ranks keep a session beyond MPI_Finalize. Rank 0 ends it when rank 1 has long been away from
 * MPI, and then stays away itself until rank 1 has ended its own. Each has to confirm the other's
 * last message meanwhile. */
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
    if (rank == 0) {
        usleep(300000);
        MPI_Send(NULL, 0, MPI_BYTE, 1, 0, comm);
    }
    if (rank == 1) {
        await_file("first");
        MPI_Recv(NULL, 0, MPI_BYTE, 0, 0, comm, MPI_STATUS_IGNORE);
    }
    MPI_Group_free(&group);
    MPI_Comm_free(&comm);
    MPI_Session_finalize(&session);
    close(creat(rank == 0 ? "first" : "second", 0600));
    await_file("second");
    return 0;
}
