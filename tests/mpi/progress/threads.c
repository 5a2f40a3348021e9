/* Threads send, receive, probe and sleep at once, and wake each other.
 * ranks: 1 2
 * with: WEFT_SPIN_TIME=0 2
 * labels: threads */
#include "messages.h"

#include <pthread.h>
#include <unistd.h>

enum { THREADS = 4, ROUNDS = 150, SHARED_TAG = 100, LATE_TAG = 101 };

static _Atomic int seen[THREADS * ROUNDS];

static void exchange_on_own_tag(int thread, int round)
{
    int bytes = round % 10 == 0 ? 100000 : round;
    unsigned char *out = pattern_make(thread + round, bytes), *in = check_allocate((size_t)bytes);
    MPI_Request request;
    MPI_Issend(out, bytes, MPI_BYTE, right, thread, WORLD, &request);
    MPI_Recv(in, bytes, MPI_BYTE, left, thread, WORLD, MPI_STATUS_IGNORE);
    for (int done = 0; !done;)
        MPI_Test(&request, &done, MPI_STATUS_IGNORE);
    pattern_check(in, thread + round, bytes);
    free(in);
    free(out);
}

/* Whichever thread probes a message is the one that gets it. */
static void exchange_on_shared_tag(int number)
{
    MPI_Request request;
    MPI_Message message;
    int got;
    MPI_Isend(&number, 1, MPI_INT, right, SHARED_TAG, WORLD, &request);
    MPI_Mprobe(left, SHARED_TAG, WORLD, &message, MPI_STATUS_IGNORE);
    MPI_Mrecv(&got, 1, MPI_INT, &message, MPI_STATUS_IGNORE);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    seen[got]++;
}

static void *work(void *argument)
{
    int thread = *(int *)argument;
    for (int round = 0; round < ROUNDS; round++) {
        exchange_on_own_tag(thread, round);
        exchange_on_shared_tag(thread * ROUNDS + round);
    }
    return NULL;
}

static void *sleep_in_receive(void *source)
{
    MPI_Recv(NULL, 0, MPI_BYTE, *(int *)source, LATE_TAG + (source == &left), WORLD,
             MPI_STATUS_IGNORE);
    return NULL;
}

int main(void)
{
    pthread_t workers[THREADS], sleepers[2];
    int numbers[THREADS];
    join_ring(MPI_THREAD_MULTIPLE);
    pthread_create(&sleepers[0], NULL, sleep_in_receive, &rank);
    pthread_create(&sleepers[1], NULL, sleep_in_receive, &left);
    for (int i = 0; i < THREADS; i++) {
        numbers[i] = i;
        pthread_create(&workers[i], NULL, work, &numbers[i]);
    }
    for (int i = 0; i < THREADS; i++)
        pthread_join(workers[i], NULL);
    for (int i = 0; i < THREADS * ROUNDS; i++)
        CHECK_EQUAL(seen[i], 1);

    /* One sleeper is woken from this process, and then the other from the neighbour. */
    for (int i = 0; i < 2; i++) {
        usleep(30000);
        MPI_Send(NULL, 0, MPI_BYTE, i == 0 ? rank : right, LATE_TAG + i, WORLD);
        pthread_join(sleepers[i], NULL);
    }
    return MPI_Finalize();
}
