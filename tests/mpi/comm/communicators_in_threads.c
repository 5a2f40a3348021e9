/* Threads make communicators at the same time, from parents of their own and from a shared one.
 * ranks: 2 3 9
 * labels: threads */
#include "check.h"

#include <mpi.h>
#include <pthread.h>

enum { THREADS = 3, ROUNDS = 10 };

static MPI_Comm parents[THREADS];
static MPI_Group world;

static void use_and_free(MPI_Comm comm, int number)
{
    int size, sum;
    MPI_Comm_size(comm, &size);
    MPI_Allreduce(&number, &sum, 1, MPI_INT, MPI_SUM, comm);
    CHECK_EQUAL(sum, number * size);
    MPI_Comm_free(&comm);
}

static void *work(void *argument)
{
    MPI_Comm *parent = argument, comm;
    int number = (int)(parent - parents), is_main;
    char tag[] = {(char)('a' + number), '\0'};
    MPI_Is_thread_main(&is_main);
    CHECK(!is_main);
    for (int round = 0; round < ROUNDS; round++) {
        MPI_Request request;
        MPI_Comm_idup(*parent, &comm, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        use_and_free(comm, number);
        MPI_Comm_split(*parent, 0, 0, &comm);
        use_and_free(comm, number);
        MPI_Comm_create_group(MPI_COMM_WORLD, world, number, &comm);
        use_and_free(comm, number);
        MPI_Comm_create_from_group(world, tag, MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
        use_and_free(comm, number);
    }
    return NULL;
}

int main(void)
{
    int provided;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &provided);
    CHECK_EQUAL(provided, MPI_THREAD_MULTIPLE);
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++) {
        MPI_Comm_dup(MPI_COMM_WORLD, &parents[i]);
        CHECK_EQUAL(pthread_create(&threads[i], NULL, work, &parents[i]), 0);
    }
    for (int i = 0; i < THREADS; i++) {
        pthread_join(threads[i], NULL);
        MPI_Comm_free(&parents[i]);
    }
    MPI_Group_free(&world);
    MPI_Finalize();
}
