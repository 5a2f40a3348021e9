/* Seeded random traffic between all ranks arrives whole and in order, and a flood is held back
 * without being lost. Twelve ranks make receivers drop and pick up rings.
 * ranks: 2 5
 * with: WEFT_SPIN_TIME=0 WEFT_SHM_RING_CELLS=4 WEFT_SHM_FRAGMENTS_MAX=2 12
 * with: WEFT_EAGER_BUDGET=4K WEFT_UNEXPECTED_LIMIT=20K 3 */
#include "messages.h"

enum { MESSAGES = 1500, ROUNDS = 3, FLOOD = 20000, LONGEST = 1 << 17 };

struct planned {
    int from, to, bytes;
    bool synchronous;
};

/* Every rank draws the same plan. A message's tag is its place in it. */
static void draw(struct planned *plan)
{
    for (int i = 0; i < MESSAGES; i++)
        plan[i] =
            (struct planned){(int)random_below(size), (int)random_below(size),
                             (int)random_below(LONGEST >> random_below(18)), random_below(8) == 0};
}

static void play(const struct planned *plan)
{
    static MPI_Request sends[MESSAGES];
    static unsigned char *data[MESSAGES], in[LONGEST];
    int *latest = check_allocate(sizeof(int) * (size_t)size), expected = 0;
    for (int i = 0; i < MESSAGES; i++) {
        sends[i] = MPI_REQUEST_NULL;
        data[i] = plan[i].from == rank ? pattern_make(i, plan[i].bytes) : NULL;
        if (data[i])
            (plan[i].synchronous ? MPI_Issend : MPI_Isend)(data[i], plan[i].bytes, MPI_BYTE,
                                                           plan[i].to, i + 1, WORLD, &sends[i]);
        expected += plan[i].to == rank;
    }
    while (expected-- > 0) {
        MPI_Status status;
        MPI_Recv(in, LONGEST, MPI_BYTE, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &status);
        const struct planned *message = &plan[status.MPI_TAG - 1];
        CHECK(message->to == rank && status.MPI_TAG > latest[message->from]);
        latest[message->from] = status.MPI_TAG;
        check_status(&status, message->from, status.MPI_TAG, message->bytes);
        pattern_check(in, status.MPI_TAG - 1, message->bytes);
    }
    MPI_Waitall(MESSAGES, sends, MPI_STATUSES_IGNORE);
    for (int i = 0; i < MESSAGES; i++)
        free(data[i]);
    free(latest);
    MPI_Barrier(WORLD);
}

static void flood(void)
{
    int message[64] = {0};
    for (int i = 0; i < FLOOD && rank < 2; i++) {
        message[63] = rank == 0 ? i : -1;
        if (rank == 0)
            MPI_Send(message, 64, MPI_INT, 1, 0, WORLD);
        else
            MPI_Recv(message, 64, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
        CHECK_EQUAL(message[63], i);
    }
}

int main(void)
{
    static struct planned plan[MESSAGES];
    join_ring(MPI_THREAD_SINGLE);
    for (int round = 0; round < ROUNDS; round++) {
        draw(plan);
        play(plan);
    }
    if (size <= 3)
        flood();
    return MPI_Finalize();
}
