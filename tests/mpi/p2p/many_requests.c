/* Calls give the right answers among many live requests and buffers, and a loop of MPI_Testall
 * reads only the part of its array where requests are finishing.
 * ranks: 1 2 */
#include "messages.h"

#include <sys/mman.h>

enum { PART = 64 * 1024, LONG_ARRAY = 300, COMMS = 100 };

static bool test_all(int count, MPI_Request *requests)
{
    int inspected, flag;
    MPI_Request_get_status_all(count, requests, &inspected, MPI_STATUSES_IGNORE);
    MPI_Testall(count, requests, &flag, MPI_STATUSES_IGNORE);
    CHECK_EQUAL(inspected, flag);
    return flag;
}

static void shuffle(int *order, int count)
{
    for (int i = 0; i < count; i++) {
        int other = (int)random_below(i + 1);
        order[i] = other == i ? i : order[other];
        order[other] = i;
    }
}

/* The two outer parts of the array cannot be read while the middle one finishes. */
static void test_all_reads_little(void)
{
    enum { EACH = PART / sizeof(MPI_Request), COUNT = 3 * EACH, BYTES = 3 * PART };
    MPI_Request *requests =
        mmap(NULL, BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(requests != MAP_FAILED);
    for (int i = 0; i < COUNT; i++)
        requests[i] = MPI_REQUEST_NULL;
    for (int i = EACH; i < EACH + LONG_ARRAY; i++)
        MPI_Irecv(NULL, 0, MPI_BYTE, rank, i, WORLD, &requests[i]);
    CHECK(!test_all(COUNT, requests));
    int protection = getenv("WEFT_CHECK") || getenv("WEFT_PROFILE") ? PROT_READ | PROT_WRITE : 0;
    CHECK_EQUAL(mprotect(requests, PART, protection), 0);
    CHECK_EQUAL(mprotect(&requests[COUNT - EACH], PART, protection), 0);
    for (int i = EACH; i < EACH + LONG_ARRAY; i++) {
        CHECK(!test_all(COUNT, requests));
        MPI_Send(NULL, 0, MPI_BYTE, rank, i, WORLD);
    }
    CHECK_EQUAL(mprotect(requests, BYTES, PROT_READ | PROT_WRITE), 0);
    CHECK(test_all(COUNT, requests));
    munmap(requests, BYTES);
}

/* Requests finish in any order, and the program puts new ones where it has had finished ones. */
static void test_all_in_any_order(void)
{
    MPI_Request requests[LONG_ARRAY];
    int order[LONG_ARRAY], count = (int)random_between(1, LONG_ARRAY);
    for (int i = 0; i < count; i++)
        MPI_Irecv(NULL, 0, MPI_BYTE, rank, i, WORLD, &requests[i]);
    shuffle(order, count);
    for (int i = 0; i < count;) {
        int tag = order[i];
        CHECK(!test_all(count, requests) && requests[tag] != MPI_REQUEST_NULL);
        MPI_Send(NULL, 0, MPI_BYTE, rank, tag, WORLD);
        if (random_below(4) == 0) {
            MPI_Wait(&requests[tag], MPI_STATUS_IGNORE);
            CHECK_EQUAL(i + 1 < count && test_all(count, requests), false);
            MPI_Irecv(NULL, 0, MPI_BYTE, rank, tag, WORLD, &requests[tag]);
        } else {
            i++;
        }
    }
    CHECK(test_all(count, requests));
    for (int i = 0; i < count; i++)
        CHECK(requests[i] == MPI_REQUEST_NULL);
}

/* Every third send is cancelled, in any order, and exactly the others arrive. */
static void cancel_in_any_order(void)
{
    MPI_Request requests[LONG_ARRAY];
    int values[LONG_ARRAY], order[LONG_ARRAY];
    for (int i = 0; i < LONG_ARRAY; i++) {
        values[i] = i;
        MPI_Issend(&values[i], 1, MPI_INT, right, 0, WORLD, &requests[i]);
    }
    shuffle(order, LONG_ARRAY);
    for (int i = 0; i < LONG_ARRAY; i++)
        if (order[i] % 3 == 0)
            MPI_Cancel(&requests[order[i]]);
    for (int i = 0; i < LONG_ARRAY; i += 3) {
        MPI_Status status;
        MPI_Wait(&requests[i], &status);
        CHECK(was_cancelled(&status));
    }
    MPI_Barrier(WORLD);
    for (int i = 0, value; i < LONG_ARRAY; i++) {
        if (i % 3 == 0)
            continue;
        MPI_Recv(&value, 1, MPI_INT, left, 0, WORLD, MPI_STATUS_IGNORE);
        CHECK_EQUAL(value, i);
    }
    MPI_Waitall(LONG_ARRAY, requests, MPI_STATUSES_IGNORE);
}

static void each_communicator_has_its_buffer(void)
{
    static char buffers[COMMS][8];
    MPI_Comm comms[COMMS];
    int order[COMMS];
    for (int i = 0; i < COMMS; i++) {
        MPI_Comm_dup(MPI_COMM_SELF, &comms[i]);
        MPI_Comm_attach_buffer(comms[i], buffers[i], sizeof buffers[i]);
    }
    shuffle(order, COMMS);
    for (int i = 0, bytes; i < COMMS; i++) {
        void *buffer;
        MPI_Comm_detach_buffer(comms[order[i]], &buffer, &bytes);
        CHECK(buffer == buffers[order[i]]);
        MPI_Comm_free(&comms[order[i]]);
    }
}

int main(void)
{
    join_ring(MPI_THREAD_SINGLE);
    test_all_reads_little();
    for (int round = 0; round < 10; round++)
        test_all_in_any_order();
    cancel_in_any_order();
    each_communicator_has_its_buffer();
    return MPI_Finalize();
}
