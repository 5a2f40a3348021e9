/* The large-count forms of the datatype calls give what the int forms give.
 * ranks: 1 */
#include "check.h"

#include <mpi.h>

enum { LENGTH = 64 };

static int data[LENGTH];
static MPI_Datatype small_type, large_type;

static void compare_packing(void)
{
    char small[sizeof data], large[sizeof data];
    int unpacked[2][LENGTH] = {{0}}, size, position = 0;
    MPI_Count large_size, large_position = 0;
    MPI_Pack_size(1, small_type, MPI_COMM_SELF, &size);
    MPI_Pack_size_c(1, large_type, MPI_COMM_SELF, &large_size);
    MPI_Pack(data, 1, small_type, small, size, &position, MPI_COMM_SELF);
    MPI_Pack_c(data, 1, large_type, large, large_size, &large_position, MPI_COMM_SELF);
    CHECK(position > 0 && position == large_position && memcmp(small, large, position) == 0);
    position = large_position = 0;
    MPI_Unpack(small, size, &position, unpacked[0], 1, small_type, MPI_COMM_SELF);
    MPI_Unpack_c(large, size, &large_position, unpacked[1], 1, large_type, MPI_COMM_SELF);
    CHECK(memcmp(unpacked[0], unpacked[1], sizeof data) == 0);

    memset(unpacked[1], 0, sizeof data);
    MPI_Pack_external_size_c("external32", 1, large_type, &large_size);
    large_position = 0;
    MPI_Pack_external_c("external32", data, 1, large_type, large, large_size, &large_position);
    CHECK_EQUAL(large_position, size);
    large_position = 0;
    MPI_Unpack_external_c("external32", large, size, &large_position, unpacked[1], 1, large_type);
    CHECK(memcmp(unpacked[0], unpacked[1], sizeof data) == 0);
}

static void compare_types(void)
{
    MPI_Aint small[4];
    MPI_Count large[4];
    MPI_Type_get_extent(small_type, &small[0], &small[1]);
    MPI_Type_get_true_extent(small_type, &small[2], &small[3]);
    MPI_Type_get_extent_c(large_type, &large[0], &large[1]);
    MPI_Type_get_true_extent_c(large_type, &large[2], &large[3]);
    CHECK(memcmp(small, large, sizeof small) == 0);
    MPI_Type_commit(&small_type);
    MPI_Type_commit(&large_type);
    compare_packing();
    MPI_Type_free(&small_type);
    MPI_Type_free(&large_type);
}

static const struct {
    int lengths[2], places[2], sizes[2];
    MPI_Aint bytes[2];
} small = {{2, 3}, {4, 1}, {7, 6}, {40, 8}};
static const struct {
    MPI_Count lengths[2], places[2], sizes[2], bytes[2];
} large = {{2, 3}, {4, 1}, {7, 6}, {40, 8}};

/* `arguments` is a macro that takes `small` or `large`. */
#define BOTH_FORMS(name, arguments)                                                                \
    MPI_Type_##name(arguments(small), &small_type);                                                \
    MPI_Type_##name##_c(arguments(large), &large_type);                                            \
    compare_types()

#define CONTIGUOUS(arrays) 3, MPI_INT
#define VECTOR(arrays) 3, 1, 8, MPI_INT
#define INDEXED(arrays) 2, arrays.lengths, arrays.places, MPI_INT
#define HINDEXED(arrays) 2, arrays.lengths, arrays.bytes, MPI_INT
#define INDEXED_BLOCK(arrays) 2, 3, arrays.places, MPI_INT
#define HINDEXED_BLOCK(arrays) 2, 3, arrays.bytes, MPI_INT
#define STRUCT(arrays)                                                                             \
    2, arrays.lengths, arrays.bytes, (MPI_Datatype[])                                              \
    {                                                                                              \
        MPI_INT, MPI_INT32_T                                                                       \
    }
#define SUBARRAY(arrays) 2, arrays.sizes, arrays.lengths, arrays.places, MPI_ORDER_C, MPI_INT
#define DARRAY(arrays)                                                                             \
    4, 3, 2, arrays.sizes, (int[]){MPI_DISTRIBUTE_CYCLIC, MPI_DISTRIBUTE_CYCLIC}, (int[]){1, 2},   \
        (int[]){2, 2}, MPI_ORDER_C, MPI_INT
#define RESIZED(arrays) MPI_INT, -4, 12

static void test_decoding(void)
{
    MPI_Count integers, addresses, counts, types, count;
    MPI_Datatype inner;
    int combiner;
    MPI_Type_contiguous_c(INT64_C(1) << 33, MPI_INT, &large_type);
    MPI_Type_get_envelope_c(large_type, &integers, &addresses, &counts, &types, &combiner);
    CHECK(integers == 0 && addresses == 0 && counts == 1 && types == 1);
    CHECK_EQUAL(combiner, MPI_COMBINER_CONTIGUOUS);
    MPI_Type_get_contents_c(large_type, 0, 0, 1, 1, NULL, NULL, &count, &inner);
    CHECK(count == INT64_C(1) << 33 && inner == MPI_INT);
    MPI_Type_free(&large_type);
}

static void subtract(void *in, void *inout, MPI_Count *length, MPI_Datatype *type)
{
    CHECK(*type == MPI_INT);
    for (MPI_Count i = 0; i < *length; i++)
        ((int *)inout)[i] -= ((int *)in)[i];
}

static void test_operation(void)
{
    MPI_Op op;
    int values[] = {10, 20};
    MPI_Op_create_c(subtract, false, &op);
    MPI_Reduce_local_c(data, values, 2, MPI_INT, op);
    CHECK(values[0] == 9 && values[1] == 18);
    MPI_Op_free(&op);
}

int main(void)
{
    MPI_Init(NULL, NULL);
    for (int i = 0; i < LENGTH; i++)
        data[i] = i + 1;
    BOTH_FORMS(contiguous, CONTIGUOUS);
    BOTH_FORMS(vector, VECTOR);
    BOTH_FORMS(create_hvector, VECTOR);
    BOTH_FORMS(indexed, INDEXED);
    BOTH_FORMS(create_hindexed, HINDEXED);
    BOTH_FORMS(create_indexed_block, INDEXED_BLOCK);
    BOTH_FORMS(create_hindexed_block, HINDEXED_BLOCK);
    BOTH_FORMS(create_struct, STRUCT);
    BOTH_FORMS(create_subarray, SUBARRAY);
    BOTH_FORMS(create_darray, DARRAY);
    BOTH_FORMS(create_resized, RESIZED);
    test_decoding();
    test_operation();
    MPI_Finalize();
}
