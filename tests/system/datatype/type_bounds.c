/* Prints the bounds of random nested datatypes, to compare one library with another. Each line is
 * a round's constructors, innermost first. The arguments are the rounds, and words that let in the
 * odd cases: "empty" types, "negative" extents, and the "markers" MPI_LB and MPI_UB. */
#include "check.h"

#include <mpi.h>

enum { MOST = 3 };

static bool empty, negative, markers;

static int draw(int lowest, int highest)
{
    return (int)random_between(lowest, highest);
}

static MPI_Datatype shown(MPI_Datatype type)
{
    MPI_Aint lower, extent;
    MPI_Type_get_extent(type, &lower, &extent);
    printf("=%ld+%ld ", (long)lower, (long)extent);
    return type;
}

static MPI_Datatype random_basic(void)
{
    MPI_Datatype basics[] = {MPI_CHAR,       MPI_SHORT,           MPI_INT,
                             MPI_DOUBLE,     MPI_LONG_DOUBLE,     MPI_SHORT_INT,
                             MPI_DOUBLE_INT, MPI_C_FLOAT_COMPLEX, MPI_C_DOUBLE_COMPLEX,
                             MPI_2INT,       MPI_LONG_DOUBLE_INT, MPI_FLOAT_INT};
    int index = draw(0, sizeof basics / sizeof(MPI_Datatype) - 1);
    printf("basic%d", index);
    return basics[index];
}

static MPI_Datatype random_type(int depth);

static MPI_Datatype random_member(int depth, MPI_Datatype first)
{
#ifndef OPEN_MPI
    if (markers && draw(0, 3) == 0) {
        bool upper = draw(0, 1);
        printf(upper ? "UB " : "LB ");
        return upper ? MPI_UB : MPI_LB;
    }
#endif
    if (draw(0, 2))
        return random_type(draw(0, depth - 1));
    printf("first ");
    return first;
}

static MPI_Datatype random_derived(int depth)
{
    MPI_Datatype old = random_type(depth - 1), types[MOST] = {old}, type;
    int kind = draw(0, 12), count = draw(!empty, MOST), lengths[MOST], steps[MOST];
    MPI_Aint places[MOST];
    for (int at = 0; at < MOST; at++) {
        lengths[at] = draw(at == 0 && !empty, 3);
        steps[at] = draw(-3, 6);
        places[at] = draw(-20, 60);
        /* Open MPI mistakes a stride of -1 byte for the old type's extent. */
        places[at] -= places[at] == -1;
        steps[at] -= steps[at] == -1;
        if (kind >= 10 && at > 0 && at < count)
            types[at] = random_member(depth, old);
    }
    printf("kind%d(%d;%d,%d,%d;%d,%d,%d;%ld,%ld,%ld)", kind, count, lengths[0], lengths[1],
           lengths[2], steps[0], steps[1], steps[2], (long)places[0], (long)places[1],
           (long)places[2]);
    switch (kind) {
    case 0:
        MPI_Type_contiguous(count, old, &type);
        break;
    case 1:
        MPI_Type_vector(count, lengths[0], steps[0], old, &type);
        break;
    case 2:
        MPI_Type_create_hvector(count, lengths[0], places[0], old, &type);
        break;
    case 3:
        MPI_Type_indexed(count, lengths, steps, old, &type);
        break;
    case 4:
        MPI_Type_create_hindexed(count, lengths, places, old, &type);
        break;
    case 5:
        MPI_Type_create_indexed_block(count, lengths[0], steps, old, &type);
        break;
    case 6:
        MPI_Type_create_hindexed_block(count, lengths[0], places, old, &type);
        break;
    case 7:
        MPI_Type_create_resized(old, steps[0], negative ? places[0] : labs(places[0]), &type);
        break;
    case 8:
        if (count == MOST)
            MPI_Type_dup(old, &type);
        else
            MPI_Type_create_subarray(2, (int[]){4, 5}, (int[]){2, count + 1}, (int[]){1, count},
                                     MPI_ORDER_C, old, &type);
        break;
    case 9:
        MPI_Type_size(old, lengths);
        if (lengths[0] == 0) /* Open MPI divides by it */
            return old;
        MPI_Type_create_darray(2, count % 2, 1, (int[]){5}, (int[]){MPI_DISTRIBUTE_CYCLIC},
                               (int[]){count + 1}, (int[]){2}, MPI_ORDER_C, old, &type);
        break;
    default:
        MPI_Type_create_struct(count, lengths, places, types, &type);
    }
    return type;
}

static MPI_Datatype random_type(int depth)
{
    return shown(depth == 0 ? random_basic() : random_derived(depth));
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    for (int at = 2; at < argc; at++) {
        empty |= strcmp(argv[at], "empty") == 0;
        negative |= strcmp(argv[at], "negative") == 0;
        markers |= strcmp(argv[at], "markers") == 0;
    }
    for (long round = 0; round < strtol(argv[1], NULL, 10); round++) {
        random_seed(round);
        random_type(draw(1, 3));
        puts("");
    }
    return MPI_Finalize();
}
