/* A broadcast from rank 0 to ranks 3 and 6 of eight, which exchange no message with each other. So
 * either may exit before the other begins. */
#include <mpi.h>

int main(void)
{
    int rank, word = 0;
    MPI_Session session;
    MPI_Group group;
    MPI_Comm all, few;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
    MPI_Group_rank(group, &rank);
    MPI_Comm_create_from_group(group, "all", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &all);
    MPI_Comm_split(all, rank % 3 == 0 ? 0 : MPI_UNDEFINED, rank, &few);
    if (few != MPI_COMM_NULL) {
        MPI_Bcast(&word, 1, MPI_INT, 0, few);
        MPI_Comm_free(&few);
    }
    MPI_Comm_free(&all);
    MPI_Group_free(&group);
    MPI_Session_finalize(&session);
    return 0;
}
