/* Rank 0 sends its first message to a rank that stays stopped for longer than UCX waits by
 * default, as in a debugger. */
#include "check.h"

#include <mpi.h>
#include <signal.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

enum { STOPPED_SECONDS = 50, VALUE = 42 };

static void stop_for_a_while(void)
{
    timer_t timer;
    struct sigevent wake = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGCONT};
    CHECK_EQUAL(timer_create(CLOCK_MONOTONIC, &wake, &timer), 0);
    struct itimerspec when = {.it_value.tv_sec = STOPPED_SECONDS};
    CHECK_EQUAL(timer_settime(timer, 0, &when, NULL), 0);
    CHECK_EQUAL(mkdir("stopping", 0700), 0);
    raise(SIGSTOP);
}

int main(void)
{
    int rank, value = VALUE;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (rank == 0) {
        do
            sleep(1);
        while (rmdir("stopping") != 0);
        sleep(1);
        MPI_Ssend(&value, 1, MPI_INT, 1, 0, MPI_COMM_WORLD);
    } else {
        stop_for_a_while();
        value = 0;
        MPI_Recv(&value, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    CHECK_EQUAL(value, VALUE);
    return MPI_Finalize();
}
