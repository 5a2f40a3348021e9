/* One rank polls for request after request, each of which a slow thread completes without a frame.
 * The argument is "generalized", "send" or "receive": what the thread does. */
#include "check.h"

#include <mpi.h>
#include <pthread.h>
#include <unistd.h>

enum { ROUNDS = 80, MICROSECONDS_PER_ROUND = 20000 };

static enum { GENERALIZED, SEND, RECEIVE } way;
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
    if (way == SEND)
        MPI_Send(NULL, 0, MPI_BYTE, 0, 0, MPI_COMM_SELF);
    else if (way == RECEIVE)
        MPI_Recv(NULL, 0, MPI_BYTE, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE);
    else
        MPI_Grequest_complete(served);
    return unused;
}

int main(int count, char **words)
{
    CHECK(count > 1);
    way = *words[1] == 's' ? SEND : *words[1] == 'r' ? RECEIVE : GENERALIZED;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &(int){0});
    MPI_Request requests[ROUNDS];
    for (int round = 0; round < ROUNDS; round++) {
        if (way == SEND)
            MPI_Irecv(NULL, 0, MPI_BYTE, 0, 0, MPI_COMM_SELF, &requests[round]);
        else if (way == RECEIVE)
            MPI_Issend(NULL, 0, MPI_BYTE, 0, 0, MPI_COMM_SELF, &requests[round]);
        else
            MPI_Grequest_start(query, dispose, cancel, NULL, &requests[round]);
    }
    for (int round = 0; round < ROUNDS; round++) {
        served = requests[round];
        pthread_t server;
        CHECK_EQUAL(pthread_create(&server, NULL, serve, NULL), 0);
        for (int done = 0; !done; usleep(1000))
            MPI_Test(&requests[round], &done, MPI_STATUS_IGNORE);
        pthread_join(server, NULL);
    }
    return MPI_Finalize();
}
