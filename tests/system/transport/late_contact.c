/* Without an argument, prints a port and accepts a job. Given the port, connects and dies.
 * Until then only the ranks 0 poll, so without a progress thread the others get no connection. */
#include "check.h"

#include <mpi.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

static int rank;

static void expect_death(MPI_Comm client, int source)
{
    int error_class;
    MPI_Comm_set_errhandler(client, MPI_ERRORS_RETURN);
    MPI_Error_class(MPI_Recv(NULL, 0, MPI_INT, source, 0, client, MPI_STATUS_IGNORE), &error_class);
    CHECK_EQUAL(error_class, MPI_ERR_PROC_ABORTED);
}

static void serve(void)
{
    char port[MPI_MAX_PORT_NAME];
    MPI_Comm client;
    if (rank == 0) {
        MPI_Open_port(MPI_INFO_NULL, port);
        puts(port);
        fflush(stdout);
    }
    MPI_Comm_accept(port, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &client);
    if (rank == 0) {
        MPI_Send(NULL, 0, MPI_INT, 0, 0, client);
        expect_death(client, 0);
        CHECK(mkdir("dead", 0700) == 0);
        return;
    }
    while (access("dead", F_OK) != 0)
        usleep(10000);
    expect_death(client, 1);
}

static void die(const char *port)
{
    MPI_Comm server;
    MPI_Comm_connect(port, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &server);
    if (rank == 0) {
        MPI_Recv(NULL, 0, MPI_INT, 0, 0, server, MPI_STATUS_IGNORE);
        raise(SIGKILL);
    }
    pause();
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (argc > 1)
        die(argv[1]);
    else
        serve();
    MPI_Finalize();
}
