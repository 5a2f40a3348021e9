/* Prints how often collectives set a thread's affinity. */
#include <mpi.h>
#include <sched.h>
#include <stdio.h>

static int watching, calls;

int sched_setaffinity(pid_t thread, size_t size, const cpu_set_t *set)
{
    (void)thread, (void)size, (void)set;
    calls += watching;
    return 0;
}

int main(void)
{
    MPI_Init(NULL, NULL);
    watching = 1;
    for (int round = 0; round < 1100; round++)
        MPI_Barrier(MPI_COMM_WORLD);
    printf("%d\n", calls);
    return MPI_Finalize();
}
