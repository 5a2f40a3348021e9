/* The calls on datatypes: predefined types, decoding, bounds, huge and deep types, counting
 * elements, packing, and wrong arguments.
 * ranks: 1
 * errs: freed */
#include "errors.h"

#include <limits.h>
#include <wchar.h>

#define SELF MPI_COMM_SELF

static void check_shape(MPI_Datatype type, MPI_Count size, MPI_Count lower, MPI_Count extent)
{
    MPI_Count values[3];
    MPI_Type_size_x(type, &values[0]);
    MPI_Type_get_extent_x(type, &values[1], &values[2]);
    CHECK_EQUAL(values[0], size);
    CHECK_EQUAL(values[1], lower);
    CHECK_EQUAL(values[2], extent);
}

static void check_name(MPI_Datatype type, const char *expected)
{
    char name[MPI_MAX_OBJECT_NAME];
    int length;
    MPI_Type_get_name(type, name, &length);
    CHECK_TEXT(name, expected);
    CHECK_EQUAL(length, strlen(expected));
}

static void test_predefined(void)
{
    check_shape(MPI_SHORT_INT, 6, 0, 8);
    check_shape(MPI_LONG_DOUBLE_INT, 20, 0, 32);
    check_name(MPI_2DOUBLE_PRECISION, "MPI_2DOUBLE_PRECISION");
    check_name(MPI_DATATYPE_NULL, "MPI_DATATYPE_NULL");

    MPI_Datatype type, again;
    MPI_Type_match_size(MPI_TYPECLASS_COMPLEX, 16, &type);
    CHECK(type == MPI_COMPLEX16);
    CHECK_FAILS(MPI_Type_match_size(MPI_TYPECLASS_REAL, 3, &type), MPI_ERR_ARG);
    MPI_Type_create_f90_integer(10, &type);
    check_shape(type, 8, 0, 8);
    MPI_Type_create_f90_complex(MPI_UNDEFINED, 37, &type);
    check_shape(type, 8, 0, 8);
    MPI_Type_create_f90_real(7, MPI_UNDEFINED, &type);
    MPI_Type_create_f90_real(7, MPI_UNDEFINED, &again);
    CHECK(type == again);
    check_shape(type, 8, 0, 8);
    CHECK_FAILS(MPI_Type_free(&type), MPI_ERR_TYPE);
    CHECK_FAILS(MPI_Type_create_f90_real(34, 1, &type), MPI_ERR_ARG);

    MPI_Type_get_value_index(MPI_DOUBLE, MPI_INT, &type);
    CHECK(type == MPI_DOUBLE_INT);
    MPI_Type_get_value_index(MPI_FLOAT, MPI_INT64_T, &type);
    CHECK(type == MPI_DATATYPE_NULL);
}

#define INTS(...)                                                                                  \
    sizeof((int[]){__VA_ARGS__}) / sizeof(int), (int[])                                            \
    {                                                                                              \
        __VA_ARGS__                                                                                \
    }
#define ADDRESSES(...)                                                                             \
    sizeof((MPI_Aint[]){__VA_ARGS__}) / sizeof(MPI_Aint), (MPI_Aint[])                             \
    {                                                                                              \
        __VA_ARGS__                                                                                \
    }
#define NONE 0, NULL

/* Frees the type, whose constituents are all MPI_INT. */
static void check_decoded(MPI_Datatype type, int combiner, int integer_count, const int *integers,
                          int address_count, const MPI_Aint *addresses)
{
    int counts[3], found_combiner, found_integers[16];
    MPI_Aint found_addresses[4];
    MPI_Datatype types[2];
    MPI_Type_get_envelope(type, &counts[0], &counts[1], &counts[2], &found_combiner);
    CHECK_EQUAL(found_combiner, combiner);
    CHECK_EQUAL(counts[0], integer_count);
    CHECK_EQUAL(counts[1], address_count);
    CHECK_WORKS(MPI_Type_get_contents(type, 16, 4, 2, found_integers, found_addresses, types));
    for (int at = 0; at < integer_count; at++)
        CHECK_EQUAL(found_integers[at], integers[at]);
    for (int at = 0; at < address_count; at++)
        CHECK_EQUAL(found_addresses[at], addresses[at]);
    CHECK(types[0] == MPI_INT && types[counts[2] - 1] == MPI_INT);
    CHECK_WORKS(MPI_Type_free(&type));
}

static void test_decoding(void)
{
    MPI_Datatype type;
    int lengths[] = {1, 2}, places[] = {7, 3};
    MPI_Aint bytes[] = {40, -8};
    MPI_Type_dup(MPI_INT, &type);
    check_decoded(type, MPI_COMBINER_DUP, NONE, NONE);
    MPI_Type_contiguous(3, MPI_INT, &type);
    check_decoded(type, MPI_COMBINER_CONTIGUOUS, INTS(3), NONE);
    MPI_Type_vector(3, 2, -5, MPI_INT, &type);
    check_decoded(type, MPI_COMBINER_VECTOR, INTS(3, 2, -5), NONE);
    MPI_Type_create_hvector(3, 2, 20, MPI_INT, &type);
    check_decoded(type, MPI_COMBINER_HVECTOR, INTS(3, 2), ADDRESSES(20));
    MPI_Type_indexed(2, lengths, places, MPI_INT, &type);
    check_decoded(type, MPI_COMBINER_INDEXED, INTS(2, 1, 2, 7, 3), NONE);
    MPI_Type_create_hindexed(2, lengths, bytes, MPI_INT, &type);
    check_decoded(type, MPI_COMBINER_HINDEXED, INTS(2, 1, 2), ADDRESSES(40, -8));
    MPI_Type_create_indexed_block(2, 4, places, MPI_INT, &type);
    check_decoded(type, MPI_COMBINER_INDEXED_BLOCK, INTS(2, 4, 7, 3), NONE);
    MPI_Type_create_hindexed_block(2, 4, bytes, MPI_INT, &type);
    check_decoded(type, MPI_COMBINER_HINDEXED_BLOCK, INTS(2, 4), ADDRESSES(40, -8));
    MPI_Type_create_struct(2, lengths, bytes, (MPI_Datatype[]){MPI_INT, MPI_INT}, &type);
    check_decoded(type, MPI_COMBINER_STRUCT, INTS(2, 1, 2), ADDRESSES(40, -8));
    MPI_Type_create_resized(MPI_INT, -4, 12, &type);
    check_decoded(type, MPI_COMBINER_RESIZED, NONE, ADDRESSES(-4, 12));
    MPI_Type_create_subarray(2, places, lengths, (int[]){5, 0}, MPI_ORDER_FORTRAN, MPI_INT, &type);
    check_decoded(type, MPI_COMBINER_SUBARRAY, INTS(2, 7, 3, 1, 2, 5, 0, MPI_ORDER_FORTRAN), NONE);
    enum {
        BLOCK = MPI_DISTRIBUTE_BLOCK,
        CYCLIC = MPI_DISTRIBUTE_CYCLIC,
        DEFAULT = MPI_DISTRIBUTE_DFLT_DARG
    };
    MPI_Type_create_darray(2, 1, 2, places, (int[]){BLOCK, CYCLIC}, (int[]){DEFAULT, 2}, lengths,
                           MPI_ORDER_C, MPI_INT, &type);
    check_decoded(type, MPI_COMBINER_DARRAY,
                  INTS(2, 1, 2, 7, 3, BLOCK, CYCLIC, DEFAULT, 2, 1, 2, MPI_ORDER_C), NONE);
}

static void test_large_decoding(void)
{
    MPI_Datatype inner, type, found;
    MPI_Type_contiguous(2, MPI_INT, &inner);
    MPI_Type_create_subarray_c(1, (MPI_Count[]){1LL << 40}, (MPI_Count[]){5}, (MPI_Count[]){6},
                               MPI_ORDER_C, inner, &type);
    MPI_Type_free(&inner);
    int combiner, integers[2];
    MPI_Count counts[4], large[3];
    MPI_Type_get_envelope_c(type, &counts[0], &counts[1], &counts[2], &counts[3], &combiner);
    CHECK(counts[0] == 2 && counts[1] == 0 && counts[2] == 3 && counts[3] == 1);
    CHECK_FAILS(MPI_Type_get_envelope(type, integers, integers, integers, &combiner), MPI_ERR_TYPE);
    CHECK_FAILS(MPI_Type_get_contents_c(type, 2, 0, 2, 1, integers, NULL, large, &found),
                MPI_ERR_ARG);
    CHECK_WORKS(MPI_Type_get_contents_c(type, 2, 0, 3, 1, integers, NULL, large, &found));
    CHECK(integers[0] == 1 && integers[1] == MPI_ORDER_C);
    CHECK(large[0] == 1LL << 40 && large[1] == 5 && large[2] == 6);
    MPI_Type_free(&type);
    check_name(found, "");
    MPI_Type_set_name(found, " two ints  ");
    check_name(found, " two ints");
    check_decoded(found, MPI_COMBINER_CONTIGUOUS, INTS(2), NONE);
}

#if defined(ABI_MPICH)
#define BY_ABI(standard, mpich, openmpi) (mpich)
#elif defined(ABI_OPENMPI)
#define BY_ABI(standard, mpich, openmpi) (openmpi)
#else
#define BY_ABI(standard, mpich, openmpi) (standard)
#endif

static void test_padding(void)
{
    MPI_Datatype type;
    MPI_Type_create_hvector(2, 1, 12, MPI_DOUBLE, &type);
    check_shape(type, 16, 0, BY_ABI(24, 20, 24));
    MPI_Type_free(&type);

    /* The pair's data ends at 13, and its padding at 17. */
    MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, 1},
                           (MPI_Datatype[]){MPI_CHAR, MPI_DOUBLE_INT}, &type);
    check_shape(type, 13, 0, 24);
    MPI_Type_free(&type);
}

static void test_bounds(void)
{
    MPI_Datatype resized, type;
    MPI_Aint lower, extent;
    MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, 8},
                           (MPI_Datatype[]){MPI_DOUBLE, MPI_CHAR}, &type);
    check_shape(type, 9, 0, 16);
    MPI_Type_get_true_extent(type, &lower, &extent);
    CHECK(lower == 0 && extent == 9);
    MPI_Type_free(&type);

    /* Explicit bounds stick, whatever data lies beyond them, but not in MPICH. */
    MPI_Type_create_resized(MPI_INT, -3, 9, &resized);
    MPI_Type_create_struct(2, (int[]){2, 1}, (MPI_Aint[]){0, 64},
                           (MPI_Datatype[]){resized, MPI_DOUBLE}, &type);
    MPI_Type_get_extent(type, &lower, &extent);
    CHECK(lower == -3 && extent == BY_ABI(18, 80, 18));
    MPI_Type_free(&type);
    MPI_Type_free(&resized);

    /* A block of no elements has no place. */
    MPI_Type_create_hindexed(2, (int[]){0, 1}, (MPI_Aint[]){LONG_MAX, 8}, MPI_INT, &type);
    check_shape(type, 4, 8, 4);
    MPI_Type_free(&type);
}

/* Frees the type. */
static void check_old_bounds(MPI_Datatype type, MPI_Aint lower, MPI_Aint upper)
{
    MPI_Aint values[3];
    MPI_Type_lb(type, &values[0]);
    MPI_Type_ub(type, &values[1]);
    MPI_Type_extent(type, &values[2]);
    CHECK(values[0] == lower && values[1] == upper && values[2] == upper - lower);
    MPI_Type_free(&type);
}

static void test_removed_calls(void)
{
    MPI_Datatype marked, type, members[] = {MPI_LB, MPI_INT, MPI_UB};
    int ones[] = {1, 1, 1};
    MPI_Aint places[] = {-3, 0, 6};
    MPI_Type_struct(3, ones, places, members, &marked);
    MPI_Type_hvector(2, 2, 100, marked, &type);
    check_old_bounds(type, -3, 115);
    MPI_Type_hindexed(2, ones, places, marked, &type);
    check_old_bounds(type, -6, 6);
    check_old_bounds(marked, -3, 6);
    MPI_Type_struct(2, ones, places, members, &type);
    check_old_bounds(type, -3, BY_ABI(5, 4, 5));
    MPI_Type_struct(2, ones, places + 1, members + 1, &type);
    check_old_bounds(type, 0, 6);
}

static void test_limits(void)
{
    MPI_Datatype plane, space, beyond;
    MPI_Type_vector(1 << 28, 1, 2, MPI_CHAR, &plane);
    MPI_Type_vector(1 << 28, 1, 2, plane, &space);
    CHECK_WORKS(MPI_Type_commit(&space));
    int size;
    MPI_Count lower, extent;
    MPI_Type_size(space, &size);
    CHECK_EQUAL(size, MPI_UNDEFINED);
    MPI_Type_get_true_extent_x(space, &lower, &extent);
    CHECK_EQUAL(extent, ((1LL << 29) - 1) * ((1LL << 29) - 1));
    CHECK_FAILS(MPI_Type_contiguous(64, space, &beyond), MPI_ERR_VALUE_TOO_LARGE);
    CHECK_FAILS(MPI_Pack_size(128, space, SELF, &size), MPI_ERR_COUNT);
    MPI_Type_free(&space);
    MPI_Type_free(&plane);

    enum { DEPTH = 2048 };
    static char spread[3 * DEPTH + 1], packed[DEPTH + 1];
    MPI_Datatype type = MPI_CHAR, outer;
    for (int depth = 1; depth <= DEPTH; depth++) {
        spread[3 * depth - depth % 2] = (char)depth;
        CHECK_WORKS(MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, 3 * depth - depth % 2},
                                           (MPI_Datatype[]){type, MPI_CHAR}, &outer));
        if (depth > 1)
            MPI_Type_free(&type);
        type = outer;
    }
    CHECK_FAILS(MPI_Type_dup(type, &outer), MPI_ERR_TYPE);
    MPI_Type_commit(&type);
    CHECK_WORKS(MPI_Pack(spread, 1, type, packed, sizeof packed, &(int){0}, SELF));
    for (int depth = 0; depth <= DEPTH; depth++)
        CHECK_EQUAL(packed[depth], (char)depth);
    MPI_Type_free(&type);
}

static void test_elements(void)
{
    MPI_Datatype type;
    MPI_Status status;
    int count;
    MPI_Count large;
    MPI_Type_contiguous(2, MPI_DOUBLE_INT, &type);
    MPI_Status_set_elements(&status, type, 7);
    MPI_Get_count(&status, MPI_BYTE, &count);
    CHECK_EQUAL(count, 3 * 12 + 8);
    MPI_Get_count(&status, type, &count);
    CHECK_EQUAL(count, MPI_UNDEFINED);
    MPI_Get_elements(&status, type, &count);
    CHECK_EQUAL(count, 7);
    MPI_Status_set_elements_x(&status, type, 1LL << 32);
    MPI_Get_elements(&status, type, &count);
    CHECK_EQUAL(count, MPI_UNDEFINED);
    MPI_Get_elements_x(&status, type, &large);
    CHECK_EQUAL(large, 1LL << 32);
    MPI_Type_free(&type);
}

static void test_packing(void)
{
    int values[] = {1, 2, 3}, restored[3] = {0}, position = 1, size;
    char packed[14] = {0};
    MPI_Pack_size(3, MPI_INT, SELF, &size);
    CHECK_EQUAL(size, 12);
    CHECK_FAILS(MPI_Pack(values, 3, MPI_INT, packed, 12, &position, SELF), MPI_ERR_TRUNCATE);
    CHECK(position == 1 && packed[1] == 0);
    CHECK_FAILS(MPI_Pack(values, 1, MPI_INT, packed, 12, &(int){-1}, SELF), MPI_ERR_ARG);

    MPI_Datatype absolute;
    MPI_Aint address;
    MPI_Get_address(values, &address);
    MPI_Type_create_hindexed_block(1, 3, &address, MPI_INT, &absolute);
    MPI_Type_commit(&absolute);
    CHECK_WORKS(MPI_Pack(MPI_BOTTOM, 1, absolute, packed, 13, &position, SELF));
    CHECK_EQUAL(position, 13);
    MPI_Type_free(&absolute);
    CHECK_FAILS(MPI_Unpack(packed, 13, &(int){2}, restored, 3, MPI_INT, SELF), MPI_ERR_TRUNCATE);
    CHECK_WORKS(MPI_Unpack(packed, 13, &(int){1}, restored, 3, MPI_INT, SELF));
    CHECK(memcmp(values, restored, sizeof values) == 0);
}

static void check_external(const void *value, MPI_Datatype type, const char *expected,
                           MPI_Aint size)
{
    char packed[32], restored[32];
    MPI_Aint found, position = 0;
    int native_size;
    MPI_Type_size(type, &native_size);
    MPI_Pack_external_size("external32", 1, type, &found);
    CHECK_EQUAL(found, size);
    CHECK_FAILS(MPI_Pack_external("external32", value, 1, type, packed, size - 1, &position),
                MPI_ERR_TRUNCATE);
    CHECK_WORKS(MPI_Pack_external("external32", value, 1, type, packed, size, &position));
    CHECK(position == size && memcmp(packed, expected, size) == 0);
    CHECK_WORKS(MPI_Unpack_external("external32", packed, size, &(MPI_Aint){0}, restored, 1, type));
    CHECK(memcmp(restored, value, native_size) == 0);
}

static void test_external32(void)
{
    static const long double wide = -2.5L;
    check_external(&(long){-2}, MPI_LONG, "\xff\xff\xff\xfe", 4);
    check_external(&(unsigned long){0x80000001}, MPI_UNSIGNED_LONG, "\x80\0\0\x01", 4);
    check_external(&(wchar_t){0x9876}, MPI_WCHAR, "\x98\x76", 2);
    check_external((float[]){1, -2}, MPI_C_FLOAT_COMPLEX, "\x3f\x80\0\0\xc0\0\0\0", 8);
    check_external(&wide, MPI_LONG_DOUBLE, "\xc0\0\x40\0\0\0\0\0\0\0\0\0\0\0\0\0", 16);
    CHECK_FAILS(MPI_Pack_external_size("native", 1, MPI_INT, &(MPI_Aint){0}),
                MPI_ERR_UNSUPPORTED_DATAREP);
}

static void test_wrong_arguments(void)
{
    MPI_Datatype type = MPI_INT, holder, copy;
    int one[] = {1}, two[] = {2}, five[] = {5}, block[] = {MPI_DISTRIBUTE_BLOCK};
    CHECK_FAILS(MPI_Type_free(&type), MPI_ERR_TYPE);
    CHECK_FAILS(MPI_Type_indexed(1, (int[]){-1}, one, MPI_INT, &type), MPI_ERR_COUNT);
    CHECK_FAILS(MPI_Type_create_subarray(1, two, two, one, MPI_ORDER_C, MPI_INT, &type),
                MPI_ERR_ARG);
    CHECK_FAILS(MPI_Type_create_darray(2, 0, 1, five, block, two, two, MPI_ORDER_C, MPI_INT, &type),
                MPI_ERR_ARG);
    CHECK_FAILS(
        MPI_Type_create_darray(3, 0, 1, five, block, five, two, MPI_ORDER_C, MPI_INT, &type),
        MPI_ERR_ARG);
    MPI_Type_contiguous(2, MPI_INT, &type);
    MPI_Type_dup(type, &holder);
    copy = type;
    MPI_Type_free(&type);
    CHECK_FAILS(MPI_Type_free(&copy), MPI_ERR_TYPE);
    check_shape(holder, 8, 0, 8);
    MPI_Type_free(&holder);
}

/* Appends digits, so the order of the operands shows. */
static void append(void *in, void *inout, int *count, MPI_Datatype *type)
{
    CHECK(*type == MPI_INT);
    for (int at = 0; at < *count; at++)
        ((int *)inout)[at] += 10 * ((int *)in)[at];
}

static void test_ops(void)
{
    int in[] = {1, 2, 3}, inout[] = {4, 5, 6}, commutes;
    MPI_Op op, sum = MPI_SUM;
    MPI_Op_create(append, 0, &op);
    MPI_Op_commutative(op, &commutes);
    CHECK(!commutes);
    MPI_Reduce_local(in, inout, 3, MPI_INT, op);
    CHECK(inout[0] == 14 && inout[2] == 36);
    MPI_Op_free(&op);
    CHECK(op == MPI_OP_NULL);
    CHECK_FAILS(MPI_Op_free(&sum), MPI_ERR_OP);

    MPI_Datatype ends;
    MPI_Type_vector(2, 1, 2, MPI_INT, &ends);
    MPI_Type_commit(&ends);
    CHECK_WORKS(MPI_Reduce_local(in, inout, 1, ends, MPI_PROD));
    CHECK(inout[0] == 14 && inout[1] == 25 && inout[2] == 108);
    MPI_Type_free(&ends);

    unsigned char bytes[] = {200, 1};
    CHECK_WORKS(MPI_Reduce_local((unsigned char[]){100, 2}, bytes, 2, MPI_BYTE, MPI_SUM));
#ifndef ABI_OPENMPI /* which orders bytes */
    CHECK_FAILS(MPI_Reduce_local((unsigned char[]){1, 200}, bytes, 2, MPI_BYTE, MPI_MAX),
                MPI_ERR_OP);
#endif
    CHECK(bytes[0] == 44 && bytes[1] == 3);

    float product[] = {3, 4};
    MPI_Reduce_local((float[]){1, 2}, product, 1, MPI_COMPLEX, MPI_PROD);
    CHECK(product[0] == -5 && product[1] == 10);
    CHECK_FAILS(MPI_Reduce_local(in, inout, 1, MPI_FLOAT, MPI_BAND), MPI_ERR_OP);
    CHECK_FAILS(MPI_Reduce_local(in, inout, 1, MPI_COMPLEX, MPI_MAX), MPI_ERR_OP);
    CHECK_FAILS(MPI_Reduce_local(in, inout, 1, MPI_INT, MPI_MAXLOC), MPI_ERR_OP);
    CHECK_FAILS(MPI_Reduce_local(in, inout, 1, MPI_INT, MPI_REPLACE), MPI_ERR_OP);
}

/* 66 bytes of data, padded to 68 but in MPICH, three times from byte 273 on. */
static void test_misaligned_nesting(void)
{
    MPI_Datatype inner, outer;
    MPI_Aint lower, extent;
    MPI_Type_create_hvector(3, 4, 25, MPI_INT, &inner);
    MPI_Type_create_hvector(2, 3, 273, inner, &outer);
    MPI_Type_get_extent(outer, &lower, &extent);
    CHECK_EQUAL(extent, BY_ABI(480, 471, 480));
    MPI_Type_free(&inner);
    MPI_Type_free(&outer);
}

int main(void)
{
    MPI_Init(NULL, NULL);
    MPI_Comm_set_errhandler(SELF, MPI_ERRORS_RETURN);
    test_misaligned_nesting();
    test_predefined();
    test_decoding();
    test_large_decoding();
    test_padding();
    test_bounds();
    test_removed_calls();
    test_limits();
    test_elements();
    test_packing();
    test_external32();
    test_wrong_arguments();
    test_ops();
    return MPI_Finalize();
}
