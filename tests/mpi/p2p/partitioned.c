/* Partitioned messages, cut differently on the two sides, even inside the receiver's elements.
 * ranks: 1 2 */
#include "messages.h"

enum { TAG = 3, SEND_PARTS = 6 };

static void fill(int *words, int count, int round)
{
    for (int i = 0; i < count; i++)
        words[i] = i + 1000 * rank + round;
}

/* The receiver has `parts` partitions of elements that hold `width` ints each. */
static void exchange(int total, int parts, int width)
{
    int *out = check_allocate(sizeof(int) * (size_t)total);
    int *in = check_allocate(sizeof(int) * (size_t)total), share = total / parts, flag;
    MPI_Request send, receive;
    MPI_Datatype element;
    MPI_Status status;
    MPI_Type_contiguous(width, MPI_INT, &element);
    MPI_Type_commit(&element);
    MPI_Precv_init(in, parts, share / width, element, left, TAG, WORLD, MPI_INFO_NULL, &receive);
    MPI_Psend_init(out, SEND_PARTS, total / SEND_PARTS, MPI_INT, right, TAG, WORLD, MPI_INFO_NULL,
                   &send);
    MPI_Type_free(&element);
    for (int round = 0; round < 3; round++) {
        fill(out, total, round);
        MPI_Start(&receive);
        MPI_Start(&send);
        MPI_Pready_range(1, 3, send);
        MPI_Pready_list(2, (int[]){5, 4}, send);
        CHECK_EQUAL(MPI_Pready(4, send), MPI_ERR_ARG);
        CHECK_EQUAL(MPI_Pready(SEND_PARTS, send), MPI_ERR_ARG);
        for (flag = parts == 1; !flag;)
            MPI_Parrived(receive, parts - 1, &flag);
        CHECK(parts == 1 || in[total - 1] == total - 1 + 1000 * left + round);
        MPI_Parrived(receive, 0, &flag);
        CHECK(!flag);
        MPI_Iprobe(left, MPI_ANY_TAG, WORLD, &flag, MPI_STATUS_IGNORE);
        CHECK(!flag);
        MPI_Barrier(WORLD);
        MPI_Pready(0, send);
        MPI_Wait(&receive, &status);
        MPI_Wait(&send, MPI_STATUS_IGNORE);
        check_status(&status, left, TAG, total * (int)sizeof(int));
        for (int i = 0; i < total; i++)
            CHECK_EQUAL(in[i], i + 1000 * left + round);
    }
    MPI_Request_free(&send);
    MPI_Request_free(&receive);
    free(in);
    free(out);
}

int main(void)
{
    join_ring(MPI_THREAD_SINGLE);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    exchange(6, 6, 1);
    exchange(6, 1, 1);
    exchange(60, 5, 4);
    exchange(240000, 4, 1);
    exchange(6 * 20001 * 2, 3, 4);
    return MPI_Finalize();
}
