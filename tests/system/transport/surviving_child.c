/* A client forks and dies, and its child lives until there is a file "seen". The server must learn
 * of the death meanwhile. With no argument this is the server, which prints its port. */
#include "check.h"

#include <mpi.h>
#include <signal.h>
#include <unistd.h>

static void die_and_leave_a_child(void)
{
    if (fork() != 0)
        raise(SIGKILL);
    alarm(50);
    while (access("seen", F_OK) != 0)
        usleep(10000);
    _exit(0);
}

int main(int count, char **words)
{
    char port[MPI_MAX_PORT_NAME];
    MPI_Comm inter;
    MPI_Init(NULL, NULL);
    if (count > 1) {
        MPI_Comm_connect(words[1], MPI_INFO_NULL, 0, MPI_COMM_WORLD, &inter);
        MPI_Ssend(NULL, 0, MPI_INT, 0, 0, inter);
        die_and_leave_a_child();
    }
    MPI_Open_port(MPI_INFO_NULL, port);
    puts(port);
    fflush(stdout);
    MPI_Comm_accept(port, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &inter);
    MPI_Recv(NULL, 0, MPI_INT, 0, 0, inter, MPI_STATUS_IGNORE);
    MPI_Comm_set_errhandler(inter, MPI_ERRORS_RETURN);
    int error_class;
    MPI_Error_class(MPI_Recv(NULL, 0, MPI_INT, 0, 0, inter, MPI_STATUS_IGNORE), &error_class);
    CHECK_EQUAL(error_class, MPI_ERR_PROC_ABORTED);
    MPI_Close_port(port);
    MPI_Comm_free(&inter);
    return MPI_Finalize();
}
