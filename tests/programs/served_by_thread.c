/* One rank polls for request after request, each of which a slow thread completes without a frame.
 * The argument is "generalized" or "message". */
#include "check.h"

#include <mpi.h>
#include <pthread.h>
#include <string.h>
#include <unistd.h>

enum { ROUNDS = 80, MICROSECONDS_PER_ROUND = 20000 };

static bool by_message;
static MPI_Request served;

static int query(void *state, MPI_Status *status)
{
    (void)state, (void)status;
    return MPI_SUCCESS;
}

static int dispose(void *state)
{
    (void)state;
    return MPI_SUCCESS;
}

static int cancel(void *state, int complete)
{
    (void)state, (void)complete;
    return MPI_SUCCESS;
}

static void *serve(void *unused)
{
    usleep(MICROSECONDS_PER_ROUND);
    if (by_message)
        MPI_Send(NULL, 0, MPI_BYTE, 0, 0, MPI_COMM_SELF);
    else
        MPI_Grequest_complete(served);
    return unused;
}

int main(int count, char **words)
{
    by_message = count > 1 && strcmp(words[1], "message") == 0;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &(int){0});
    for (int round = 0; round < ROUNDS; round++) {
        if (by_message)
            MPI_Irecv(NULL, 0, MPI_BYTE, 0, 0, MPI_COMM_SELF, &served);
        else
            MPI_Grequest_start(query, dispose, cancel, NULL, &served);
        MPI_Request request = served;
        pthread_t server;
        CHECK_EQUAL(pthread_create(&server, NULL, serve, NULL), 0);
        for (int done = 0; !done; usleep(1000))
            MPI_Test(&request, &done, MPI_STATUS_IGNORE);
        pthread_join(server, NULL);
    }
    return MPI_Finalize();
}
