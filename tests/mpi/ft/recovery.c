/* Revoking, agreeing and shrinking while nobody dies. test_recovery.py has the deaths.
 * ranks: 1 2 7
 * with: WEFT_COLL_SHARED_AFTER=0 4
 * with: WEFT_FAULT_TOLERANCE=on 5 */
#include "recovery.h"

enum { LONG = 1 << 20 };

static int rank, size;
static char data[LONG];

/* Nobody revokes it before all have it. */
static MPI_Comm fresh_copy(MPI_Comm comm)
{
    MPI_Comm copy;
    OK(MPI_Comm_dup(comm, &copy));
    for (int round = 0; round < 3; round++)
        OK(MPI_Barrier(copy));
    OK(MPI_Barrier(MPI_COMM_WORLD));
    return copy;
}

static void nobody_has_failed(void)
{
    int acknowledged = -1, flag = -1;
    MPI_Group group;
    CHECK_EQUAL(failed_in(MPI_COMM_WORLD), 0);
    OK(MPIX_Comm_ack_failed(MPI_COMM_WORLD, size, &acknowledged));
    CHECK_EQUAL(acknowledged, 0);
    OK(MPIX_Comm_failure_ack(MPI_COMM_WORLD));
    OK(MPIX_Comm_failure_get_acked(MPI_COMM_WORLD, &group));
    CHECK(group == MPI_GROUP_EMPTY);
    OK(MPIX_Comm_is_revoked(MPI_COMM_WORLD, &flag));
    CHECK_EQUAL(flag, 0);
#ifndef ABI_MPICH /* which lacks this attribute */
    int *tolerant = NULL;
    OK(MPI_Comm_get_attr(MPI_COMM_WORLD, MPIX_FT, &tolerant, &flag));
    CHECK(flag && *tolerant == (getenv("WEFT_FAULT_TOLERANCE") != NULL));
#endif
    CHECK_CLASS(MPIX_Comm_ack_failed(MPI_COMM_WORLD, -1, &acknowledged), MPI_ERR_ARG);
}

static void overlapping_agreements(void)
{
    enum { COUNT = 5 };
    MPI_Request requests[COUNT];
    int flags[COUNT], all = (1 << size) - 1;
    for (int i = 0; i < COUNT; i++) {
        flags[i] = ~(1 << (rank + i));
        OK(MPIX_Comm_iagree(MPI_COMM_WORLD, &flags[i], &requests[i]));
    }
    OK(MPI_Waitall(COUNT, requests, MPI_STATUSES_IGNORE));
    for (int i = 0; i < COUNT; i++)
        CHECK_EQUAL(flags[i], ~(all << i));
}

static void all_is_refused(MPI_Comm comm)
{
    int flag = 0, value = 0, sum = 0;
    MPI_Request request;
    MPI_Comm other;
    OK(MPIX_Comm_is_revoked(comm, &flag));
    CHECK(flag);
    CHECK_CLASS(MPI_Send(data, 1, MPI_CHAR, 0, 0, comm), MPIX_ERR_REVOKED);
    CHECK_CLASS(MPI_Recv(data, 1, MPI_CHAR, 0, 0, comm, MPI_STATUS_IGNORE), MPIX_ERR_REVOKED);
    CHECK_CLASS(MPI_Probe(MPI_ANY_SOURCE, 0, comm, MPI_STATUS_IGNORE), MPIX_ERR_REVOKED);
    CHECK_CLASS(MPI_Barrier(comm), MPIX_ERR_REVOKED);
    CHECK_CLASS(MPI_Allreduce(&value, &sum, 1, MPI_INT, MPI_SUM, comm), MPIX_ERR_REVOKED);
    CHECK_CLASS(MPI_Comm_dup(comm, &other), MPIX_ERR_REVOKED);

    OK(MPI_Isend(data, 1, MPI_CHAR, 0, 0, comm, &request));
    CHECK_CLASS(MPI_Wait(&request, MPI_STATUS_IGNORE), MPIX_ERR_REVOKED);
    OK(MPI_Ibarrier(comm, &request));
    CHECK_CLASS(MPI_Wait(&request, MPI_STATUS_IGNORE), MPIX_ERR_REVOKED);
    OK(MPI_Recv_init(data, 1, MPI_CHAR, 0, 0, comm, &request));
    OK(MPI_Start(&request));
    CHECK_CLASS(MPI_Wait(&request, MPI_STATUS_IGNORE), MPIX_ERR_REVOKED);
    OK(MPI_Request_free(&request));
}

/* Each of these waits for the last rank, which never comes. */
static int wait_until_revoked(MPI_Comm comm, int way)
{
    MPI_Request request;
    switch (way) {
    case 0:
        return MPI_Recv(data, 1, MPI_CHAR, MPI_ANY_SOURCE, 0, comm, MPI_STATUS_IGNORE);
    case 1:
        return MPI_Send(data, LONG, MPI_CHAR, size - 1, 0, comm);
    case 2:
        return MPI_Ssend(data, 1, MPI_CHAR, size - 1, 0, comm);
    case 3:
        return MPI_Probe(size - 1, 0, comm, MPI_STATUS_IGNORE);
    case 4:
        return MPI_Barrier(comm);
    default:
        OK(MPI_Ibarrier(comm, &request));
        return MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
}

static void revocation_ends_every_wait(void)
{
    for (int way = 0; way < 6; way++) {
        MPI_Comm comm = fresh_copy(MPI_COMM_WORLD), shrunken;
        if (rank == size - 1)
            OK(MPIX_Comm_revoke(comm));
        else
            CHECK_CLASS(wait_until_revoked(comm, way), MPIX_ERR_REVOKED);
        all_is_refused(comm);
        int flags = ~(1 << rank);
        OK(MPIX_Comm_agree(comm, &flags));
        CHECK_EQUAL(flags, ~((1 << size) - 1));
        OK(MPIX_Comm_shrink(comm, &shrunken));
        CHECK_EQUAL(rank_in(shrunken), rank);
        OK(MPI_Barrier(shrunken));
        OK(MPI_Comm_free(&shrunken));
        OK(MPI_Comm_free(&comm));
    }
}

/* Whether or not the revoker keeps the communicator. */
static void revocation_passes_those_who_have_freed(void)
{
    for (int listener = 1; listener < size; listener++) {
        MPI_Comm comm = fresh_copy(MPI_COMM_WORLD);
        if (rank != 0 && rank != listener)
            OK(MPI_Comm_free(&comm));
        OK(MPI_Barrier(MPI_COMM_WORLD));
        if (rank == 0)
            OK(MPIX_Comm_revoke(comm));
        if (rank == 0 && listener % 2 == 0)
            OK(MPI_Comm_free(&comm));
        for (int flag = 0; rank == listener && !flag;)
            OK(MPIX_Comm_is_revoked(comm, &flag));
        OK(MPI_Barrier(MPI_COMM_WORLD));
        if (comm != MPI_COMM_NULL)
            OK(MPI_Comm_free(&comm));
    }
}

static void intercommunicator(void)
{
    MPI_Comm inter = between_halves(MPI_COMM_WORLD), shrunken, merged;
    MPI_Request request;
    OK(MPI_Barrier(MPI_COMM_WORLD));
    if (rank == 0)
        OK(MPIX_Comm_revoke(inter));
    CHECK_CLASS(MPI_Barrier(inter), MPIX_ERR_REVOKED);
    all_is_refused(inter);
    int flags = ~(1 << rank);
    OK(MPIX_Comm_agree(inter, &flags));
    CHECK_EQUAL(flags, (int)~remote_members_of(inter));
    OK(MPIX_Comm_ishrink(inter, &shrunken, &request));
    OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
    CHECK_EQUAL(members_of(shrunken), members_of(inter));
    CHECK_EQUAL(remote_members_of(shrunken), remote_members_of(inter));
    OK(MPI_Intercomm_merge(shrunken, 0, &merged));
    OK(MPI_Barrier(merged));
    OK(MPI_Comm_free(&merged));
    OK(MPI_Comm_free(&shrunken));
    OK(MPI_Comm_free(&inter));
}

static void calls_that_differ_are_refused(void)
{
    MPI_Comm shrunken;
    CHECK_CLASS(rank == 1 ? MPIX_Comm_shrink(MPI_COMM_WORLD, &shrunken)
                          : MPIX_Comm_agree(MPI_COMM_WORLD, &(int){0}),
                MPI_ERR_NOT_SAME);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    rank = rank_in(MPI_COMM_WORLD);
    size = size_of(MPI_COMM_WORLD);
    nobody_has_failed();
    overlapping_agreements();
    revocation_ends_every_wait();
    revocation_passes_those_who_have_freed();
    if (size > 1) {
        intercommunicator();
        calls_that_differ_are_refused();
    }
    OK(MPIX_Comm_revoke(MPI_COMM_WORLD));
    /* Where the job outlives its ranks, this makes one rank's failed check fail all. */
    OK(MPIX_Comm_agree(MPI_COMM_WORLD, &(int){0}));
    OK(MPI_Finalize());
    return 0;
}
