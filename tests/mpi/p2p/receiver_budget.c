/* In a job too large for every sender to start with a whole eager_budget, a few can still send that
 * much ahead, and a flood from all arrives in order.
 * ranks: 40
 * with: WEFT_EAGER_BUDGET=8K WEFT_UNEXPECTED_LIMIT=0 */
#include "messages.h"

#include <sys/stat.h>
#include <unistd.h>

enum { BYTES = 896, FLOOD = 60 };

static int messages_in_budget(void)
{
    return getenv("WEFT_EAGER_BUDGET") ? 8 : 1024;
}

static void send_ahead(int to, int count)
{
    for (int i = 0; i < count; i++) {
        unsigned char *data = pattern_make(rank + i, BYTES);
        MPI_Send(data, BYTES, MPI_BYTE, to, 0, WORLD);
        free(data);
    }
}

static void receive_from(int from, int count)
{
    unsigned char data[BYTES];
    for (int i = 0; i < count; i++) {
        MPI_Recv(data, BYTES, MPI_BYTE, from, 0, WORLD, MPI_STATUS_IGNORE);
        pattern_check(data, from + i, BYTES);
    }
}

static void both_send_first(int other)
{
    send_ahead(other, messages_in_budget());
    receive_from(other, messages_in_budget());
}

static void receiver_stays_outside_mpi(void)
{
    if (rank == 2) {
        send_ahead(3, messages_in_budget());
        CHECK_EQUAL(mkdir("sent", 0700), 0);
    } else if (rank == 3) {
        while (rmdir("sent") != 0)
            usleep(10000);
        receive_from(2, messages_in_budget());
    }
}

int main(void)
{
    join_ring(MPI_THREAD_SINGLE);
    /* The checker holds standard sends until they are received. */
    if (!getenv("WEFT_CHECK")) {
        if (rank < 2)
            both_send_first(1 - rank);
        receiver_stays_outside_mpi();
    }
    if (rank > 0)
        send_ahead(0, FLOOD);
    for (int from = size - 1; rank == 0 && from > 0; from--)
        receive_from(from, FLOOD);
    return MPI_Finalize();
}
