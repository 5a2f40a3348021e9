/* Correct programs that look like the mistakes which `--check` finds. A finding fails the job.
 * ranks: 2
 * with: WEFT_CHECK=1 1 2 3
 * with: WEFT_CHECK=1 WEFT_EAGER_BUDGET=1K
 * seconds: 300 */
#include "check.h"

#include <mpi.h>

#define WORLD MPI_COMM_WORLD
#define IGNORE MPI_STATUS_IGNORE

static int rank, size, next, previous;

static void shift(const void *out, int count, MPI_Datatype type, void *in, int room,
                  MPI_Datatype taken_as)
{
    MPI_Sendrecv(out, count, type, next, 0, in, room, taken_as, previous, 0, WORLD, IGNORE);
}

static MPI_Datatype int_and_double(int ints)
{
    MPI_Datatype type;
    MPI_Type_create_struct(2, (int[]){ints, 1}, (MPI_Aint[]){8, 0},
                           (MPI_Datatype[]){MPI_INT, MPI_DOUBLE}, &type);
    MPI_Type_commit(&type);
    return type;
}

static void types_that_match(void)
{
    uint64_t out[512] = {5}, in[512]; /* which counts as memory without a type */
    int position = 0;
    char packed[64];
    MPI_Datatype mixed = int_and_double(2);
    shift(out, 1, MPI_INT, in, 3, mixed);
    shift(out, 2, mixed, in, 3, mixed);
    shift(out, 2, MPI_2INT, in, 9, MPI_INT);
    shift(out, 0, MPI_FLOAT, in, 1, MPI_INT);
    shift(out, 1, MPI_INT64_T, in, 1, MPI_LONG);
    shift(out, 8, MPI_BYTE, in, 1, MPI_DOUBLE);
    shift(out, 1, mixed, packed, sizeof packed, MPI_PACKED);
    MPI_Pack(out, 1, MPI_INT64_T, packed, sizeof packed, &position, WORLD);
    shift(packed, position, MPI_PACKED, in, 1, MPI_INT64_T);
    CHECK_EQUAL(in[0], 5);
    MPI_Allgather(out, 2, MPI_INT, in, 1, MPI_2INT, WORLD);
    MPI_Bcast(out, rank ? 8 : 1, rank ? MPI_BYTE : MPI_DOUBLE, 0, WORLD);
    MPI_Type_free(&mixed);
    for (int ints = 1; ints < 400; ints++) { /* more than one call site remembers */
        mixed = int_and_double(ints);
        shift(out, 1, mixed, in, 1, mixed);
        MPI_Type_free(&mixed);
    }
}

/* The columns of a matrix interleave, and a send's gaps may change. */
static void columns(void)
{
    enum { SIDE = 6 };
    int out[SIDE][2], in[SIDE][SIDE];
    MPI_Request receives[SIDE], send;
    MPI_Datatype column, pairs;
    MPI_Type_vector(SIDE, 1, SIDE, MPI_INT, &column);
    MPI_Type_vector(SIDE, 1, 2, MPI_INT, &pairs);
    MPI_Type_commit(&column);
    MPI_Type_commit(&pairs);
    for (int x = 0; x < SIDE; x++)
        MPI_Irecv(&in[0][x], 1, column, previous, x, WORLD, &receives[x]);
    MPI_Type_free(&column);
    for (int x = 0; x < SIDE; x++) {
        for (int y = 0; y < SIDE; y++)
            out[y][0] = x + y;
        MPI_Isend(out, 1, pairs, next, x, WORLD, &send);
        out[x][1] = x;
        MPI_Wait(&send, IGNORE);
    }
    MPI_Waitall(SIDE, receives, MPI_STATUSES_IGNORE);
    CHECK_EQUAL(in[3][4], 7);
    MPI_Type_free(&pairs);
}

/* Each of these gives the buffer back. */
static void ends_of_a_flight(void)
{
    int out = 0, in, done = 0;
    MPI_Request receive, other, send;
    MPI_Irecv(&in, 1, MPI_INT, previous, 1, WORLD, &receive);
    MPI_Irecv(&in, 1, MPI_INT, MPI_PROC_NULL, 1, WORLD, &other);
    MPI_Cancel(&receive);
    MPI_Wait(&receive, IGNORE);
    MPI_Wait(&other, IGNORE);

    MPI_Recv_init(&in, 1, MPI_INT, previous, 2, WORLD, &receive);
    MPI_Send_init(&out, 1, MPI_INT, next, 2, WORLD, &send);
    for (out = 0; out < 3; out++) {
        MPI_Start(&receive);
        MPI_Start(&send);
        MPI_Wait(&receive, IGNORE);
        MPI_Wait(&send, IGNORE);
        CHECK_EQUAL(in, out);
    }
    MPI_Request_free(&send);

    MPI_Start(&receive);
    MPI_Isend(&out, 1, MPI_INT, next, 2, WORLD, &send);
    while (!done)
        MPI_Request_get_status(send, &done, IGNORE);
    out++;
    MPI_Wait(&send, IGNORE);
    MPI_Wait(&receive, IGNORE);
    MPI_Request_free(&receive);

    MPI_Isend(&rank, 1, MPI_INT, next, 3, WORLD, &send);
    MPI_Request_free(&send);
    MPI_Recv(&in, 1, MPI_INT, previous, 3, WORLD, IGNORE);
    CHECK_EQUAL(in, previous);
}

/* Receipts come in another order than the sends left in, and request handles go all the way round.
 */
static void many_messages(void)
{
    enum { DEPTH = 512, ROUNDS = 70 };
    int out[DEPTH], in[DEPTH];
    MPI_Request requests[2 * DEPTH];
    for (int round = 0; round < ROUNDS; round++) {
        int step = 2 * (int)random_below(DEPTH) + 1;
        for (int tag = 0; tag < DEPTH; tag++) {
            out[tag] = round + tag;
            MPI_Isend(&out[tag], 1, MPI_INT, next, tag, WORLD, &requests[tag]);
        }
        for (int i = 0; i < DEPTH; i++) {
            int tag = i * step % DEPTH;
            MPI_Irecv(&in[tag], 1, MPI_INT, previous, tag, WORLD, &requests[DEPTH + i]);
        }
        MPI_Waitall(2 * DEPTH, requests, MPI_STATUSES_IGNORE);
        CHECK(memcmp(in, out, sizeof in) == 0);
    }
}

static void handles_of_one_object(void)
{
    MPI_Group one, other;
    int members;
    MPI_Comm_group(WORLD, &one);
    MPI_Comm_group(WORLD, &other);
    MPI_Group_free(&one);
    MPI_Group_size(other, &members);
    CHECK_EQUAL(members, size);
    MPI_Group_free(&other);

    MPI_Datatype inner = int_and_double(1), outer;
    int count, bytes;
    MPI_Type_contiguous(2, inner, &outer);
    MPI_Type_free(&inner);
    MPI_Type_get_contents(outer, 1, 0, 1, &count, NULL, &inner);
    MPI_Type_size(inner, &bytes);
    CHECK_EQUAL(bytes, 12);
    MPI_Type_free(&inner);
    MPI_Type_free(&outer);
}

int main(void)
{
    MPI_Info info;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    next = (rank + 1) % size;
    previous = (rank + size - 1) % size;
    types_that_match();
    columns();
    ends_of_a_flight();
    many_messages();
    handles_of_one_object();
    MPI_Info_create(&info);
    MPI_Finalize();
    MPI_Info_free(&info);
    return 0;
}
