/* A user's op may assign whole structs although the datatype covers only one of their fields.
 * ranks: 4 5
 * with: WEFT_COLL_REDUCE_SCATTER=halving WEFT_COLL_ALLREDUCE=linear 5 */
#include "check.h"

#include <mpi.h>
#include <stddef.h>

enum { MOST_RANKS = 8 };

struct record {
    char before[96];
    double value;
    char after[120];
};

static void add(void *in, void *inout, int *count, MPI_Datatype *type)
{
    (void)type;
    const struct record *left = in;
    struct record *right = inout;
    for (int index = 0; index < *count; index++)
        right[index] = (struct record){.value = left[index].value + right[index].value};
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    int rank, size;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Aint place = offsetof(struct record, value);
    MPI_Datatype field, type;
    MPI_Op op;
    MPI_Type_create_hindexed_block(1, 1, &place, MPI_DOUBLE, &field);
    MPI_Type_create_resized(field, 0, sizeof(struct record), &type);
    MPI_Type_commit(&type);
    MPI_Op_create(add, 1, &op);

    static struct record in[MOST_RANKS], out[MOST_RANKS];
    for (int index = 0; index < size; index++)
        in[index].value = 1 << rank;
    MPI_Reduce_scatter_block(in, out, 1, type, op, MPI_COMM_WORLD);
    CHECK_EQUAL(out[0].value, (1 << size) - 1);
    MPI_Allreduce(in, out, size, type, op, MPI_COMM_WORLD);
    for (int index = 0; index < size; index++)
        CHECK_EQUAL(out[index].value, (1 << size) - 1);

    MPI_Op_free(&op);
    MPI_Type_free(&type);
    MPI_Type_free(&field);
    MPI_Finalize();
    return 0;
}
