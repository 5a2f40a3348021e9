/* A few ranks wait for each other, or seem to, while rank 0 stays away from MPI until it can read a
 * line. The first argument names the case. */
#include "check.h"

#include <mpi-ext.h>
#include <mpi.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD

enum { LONG = 1 << 20 };

static int rank;
static char data[2][LONG];

static int receive(int source, MPI_Comm comm)
{
    return MPI_Recv(data[0], 1, MPI_BYTE, source, 0, comm, MPI_STATUS_IGNORE);
}

static void send(int dest)
{
    MPI_Send(data[0], 1, MPI_BYTE, dest, 0, WORLD);
}

/* Rank 1 waits for a ring of three, in which each waits in another way. */
static void ring(void)
{
    if (rank == 1)
        receive(3, WORLD);
    else if (rank == 2)
        MPI_Send(data[0], LONG, MPI_BYTE, 3, 7, WORLD);
    else if (rank == 3)
        MPI_Probe(4, 0, WORLD, MPI_STATUS_IGNORE);
    else if (rank == 4)
        receive(2, WORLD);
}

/* When rank 1 first asks, rank 2 is still waiting for rank 3, which sleeps. */
static void late(void)
{
    if (rank == 1) {
        receive(2, WORLD);
    } else if (rank == 2) {
        receive(3, WORLD);
        receive(1, WORLD);
    } else if (rank == 3) {
        sleep(4);
        send(2);
    }
}

static void alone(void)
{
    if (rank == 2)
        receive(2, WORLD);
}

/* Each pair waits for each other, but rank 0 can still free the first of them. */
static void look_alikes(void)
{
    MPI_Comm revocable;
    MPI_Request requests[2];
    MPI_Comm_dup(WORLD, &revocable);
    MPI_Comm_set_errhandler(revocable, MPI_ERRORS_RETURN);
    int partner = rank % 2 ? rank + 1 : rank - 1;
    if (rank == 0) {
        getchar();
        for (int first = 1; first <= 5; first += 2)
            send(first);
        MPIX_Comm_revoke(revocable);
    } else if (rank == 1) {
        receive(MPI_ANY_SOURCE, WORLD);
        send(partner);
    } else if (rank == 3) {
        MPI_Irecv(data[0], 1, MPI_BYTE, partner, 0, WORLD, &requests[0]);
        MPI_Irecv(data[1], 1, MPI_BYTE, 0, 0, WORLD, &requests[1]);
        MPI_Waitany(2, requests, &(int){0}, MPI_STATUS_IGNORE);
        MPI_Cancel(&requests[0]);
        MPI_Wait(&requests[0], MPI_STATUS_IGNORE);
        send(partner);
    } else if (rank == 5) {
        receive(0, WORLD);
        send(partner);
    } else {
        int error = receive(partner, rank <= 6 ? WORLD : revocable);
        CHECK_EQUAL(error, rank <= 6 ? MPI_SUCCESS : MPIX_ERR_REVOKED);
    }
    MPI_Comm_free(&revocable);
}

int main(int count, char **words)
{
    CHECK(count > 1);
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(WORLD, &rank);
    if (strcmp(words[1], "look_alikes") == 0)
        look_alikes();
    else if (rank == 0)
        puts(getchar() == '\n' ? "rank 0 has done its work" : "rank 0 was cut short");
    else if (strcmp(words[1], "ring") == 0)
        ring();
    else if (strcmp(words[1], "late") == 0)
        late();
    else
        alone();
    return MPI_Finalize();
}
