/* A server finalizes after it has dropped one dead client, and still has the other in a group. */
#include <mpi.h>
#include <signal.h>
#include <stdio.h>

static void connect_and_die(const char *port)
{
    MPI_Comm server;
    MPI_Comm_connect(port, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &server);
    MPI_Recv(NULL, 0, MPI_INT, 0, 0, server, MPI_STATUS_IGNORE);
    MPI_Barrier(MPI_COMM_WORLD);
    raise(SIGKILL);
}

int main(int argc, char **argv)
{
    char port[MPI_MAX_PORT_NAME];
    MPI_Comm clients, self;
    MPI_Group both, first;
    MPI_Init(NULL, NULL);
    if (argc > 1)
        connect_and_die(argv[1]);
    MPI_Open_port(MPI_INFO_NULL, port);
    puts(port);
    fflush(stdout);
    MPI_Comm_accept(port, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &clients);
    MPI_Comm_set_errhandler(clients, MPI_ERRORS_RETURN);
    MPI_Comm_remote_group(clients, &both);
    MPI_Group_incl(both, 1, (int[]){0}, &first);
    MPI_Group_free(&both);
    for (int rank = 0; rank < 2; rank++)
        MPI_Send(NULL, 0, MPI_INT, rank, 0, clients);
    for (int rank = 0; rank < 2; rank++)
        if (MPI_Recv(NULL, 0, MPI_INT, rank, 0, clients, MPI_STATUS_IGNORE) == MPI_SUCCESS)
            return 1;
    MPI_Comm_free(&clients);
    MPI_Comm_dup(MPI_COMM_SELF, &self);
    MPI_Comm_disconnect(&self); /* which drops the processes that nothing refers to */
    MPI_Group_free(&first);
    return MPI_Finalize();
}
