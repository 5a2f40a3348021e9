/* Collectives that outlive their calls: many at once, with their arguments freed, started in
 * different orders, on several threads, and while a rank stays out of MPI.
 * ranks: 2 5
 * with: WEFT_COLL_SHARED_AFTER=0 3
 * labels: threads */
#include "check.h"

#include <fenv.h>
#include <mpi.h>
#include <pthread.h>
#include <unistd.h>

enum { MANY = 60, LONG_COUNT = 100000, THREADS = 3 };

static int rank, size;

static int sum_of_ranks_plus(int term)
{
    return size * (size - 1) / 2 + size * term;
}

/* Blocking collectives in between must not be confused with the pending ones. */
static void many_at_once(MPI_Comm comm)
{
    MPI_Request requests[MANY];
    int words[MANY];
    for (int index = 0; index < MANY; index++) {
        words[index] = rank + index;
        if (index % 5 == 0)
            MPI_Ibcast(&words[index], 1, MPI_INT, index % size, comm, &requests[index]);
        else if (index % 5 == 1)
            MPI_Ibarrier(comm, &requests[index]);
        else
            MPI_Iallreduce(MPI_IN_PLACE, &words[index], 1, MPI_INT, MPI_SUM, comm,
                           &requests[index]);
        if (index % 29 == 0) {
            int highest;
            MPI_Allreduce(&rank, &highest, 1, MPI_INT, MPI_MAX, comm);
            CHECK_EQUAL(highest, size - 1);
        }
    }
    for (int index = MANY - 1; index >= 0; index--) {
        MPI_Wait(&requests[index], MPI_STATUS_IGNORE);
        CHECK_EQUAL(words[index], index % 5 == 0   ? index % size + index
                                  : index % 5 == 1 ? rank + index
                                                   : sum_of_ranks_plus(index));
    }
}

static pthread_t main_thread;

static void add_even_words(void *in, void *inout, int *count, MPI_Datatype *type)
{
    (void)type;
    CHECK(pthread_equal(pthread_self(), main_thread));
    for (int index = 0; index < *count; index++)
        ((int *)inout)[2 * index] += ((int *)in)[2 * index];
}

static void with_arguments_freed(void)
{
    MPI_Comm comm;
    MPI_Datatype spaced;
    MPI_Op op;
    MPI_Request requests[2];
    int *words = check_allocate(2 * sizeof(int) * LONG_COUNT);
    for (int index = 0; index < 2 * LONG_COUNT; index++)
        words[index] = rank + index;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Barrier(comm);
    MPI_Type_create_resized(MPI_INT, 0, 2 * sizeof(int), &spaced);
    MPI_Type_commit(&spaced);
    MPI_Op_create(add_even_words, 1, &op);
    MPI_Iallreduce(MPI_IN_PLACE, words, LONG_COUNT, spaced, op, comm, &requests[0]);
    MPI_Ibarrier(comm, &requests[1]);
    MPI_Comm_free(&comm);
    MPI_Type_free(&spaced);
    MPI_Op_free(&op);
    usleep(20000); /* time for a progress thread to run the op, if it wrongly would */
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    for (int index = 0; index < 2 * LONG_COUNT; index++)
        CHECK_EQUAL(words[index], index % 2 ? rank + index : sum_of_ranks_plus(index));
    free(words);
}

static void persistent_in_any_order(void)
{
    int terms[2], sums[2];
    MPI_Request requests[2];
    for (int index = 0; index < 2; index++)
        MPI_Allreduce_init(&terms[index], &sums[index], 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD,
                           MPI_INFO_NULL, &requests[index]);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    for (int round = 0; round < 10; round++) {
        terms[0] = rank + round;
        terms[1] = rank - round;
        MPI_Start(&requests[rank % 2]);
        MPI_Start(&requests[1 - rank % 2]);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        CHECK_EQUAL(sums[0], sum_of_ranks_plus(round));
        CHECK_EQUAL(sums[1], sum_of_ranks_plus(-round));
    }
    MPI_Request_free(&requests[0]);
    MPI_Request_free(&requests[1]);
}

/* Rank 0 makes no MPI call until rank 1 has finished, and has said so through a file. Its sums
 * are rounded as the program asked all the same. */
static void while_a_rank_computes(void)
{
    int *words = check_allocate(sizeof(int) * LONG_COUNT);
    double sums[2] = {rank ? 1e-30 : 1, 1};
    fesetround(FE_UPWARD);
    MPI_Request requests[3];
    words[LONG_COUNT - 1] = rank;
    if (rank != 0)
        MPI_Recv(NULL, 0, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Iallreduce(MPI_IN_PLACE, words, LONG_COUNT, MPI_INT, MPI_SUM, MPI_COMM_WORLD, requests);
    for (int index = 0; index < 2; index++)
        MPI_Iallreduce(MPI_IN_PLACE, &sums[index], 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD,
                       &requests[1 + index]);
    for (int other = 1; rank == 0 && other < size; other++)
        MPI_Send(NULL, 0, MPI_INT, other, 0, MPI_COMM_WORLD);
    while (rank == 0 && unlink("finished") != 0)
        usleep(1000);
    MPI_Waitall(3, requests, MPI_STATUSES_IGNORE);
    if (rank == 1)
        CHECK_EQUAL(fclose(fopen("finished", "w")), 0);
    CHECK_EQUAL(words[LONG_COUNT - 1], sum_of_ranks_plus(0));
    CHECK(sums[0] > 1 && sums[1] == size);
    fesetround(FE_TONEAREST);
    free(words);
}

static void *run_thread(void *comm)
{
    for (int round = 0; round < 3; round++)
        many_at_once(*(MPI_Comm *)comm);
    return NULL;
}

static void on_several_threads(void)
{
    MPI_Comm comms[THREADS];
    pthread_t threads[THREADS];
    for (int index = 0; index < THREADS; index++) {
        MPI_Comm_dup(MPI_COMM_WORLD, &comms[index]);
        CHECK_EQUAL(pthread_create(&threads[index], NULL, run_thread, &comms[index]), 0);
    }
    for (int index = 0; index < THREADS; index++) {
        pthread_join(threads[index], NULL);
        MPI_Comm_free(&comms[index]);
    }
}

int main(int argc, char **argv)
{
    int provided;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    main_thread = pthread_self();
    many_at_once(MPI_COMM_WORLD);
    with_arguments_freed();
    persistent_in_any_order();
    while_a_rank_computes();
    on_several_threads();
    MPI_Finalize();
    return 0;
}
