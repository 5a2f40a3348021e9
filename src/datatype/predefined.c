/* The predefined types that have names. Fortran's have the sizes that gfortran gives them. */
#include "datatype/predefined.h"

#include "datatype/typemap_builder.h"

#include <limits.h>
#include <wchar.h>

_Static_assert(sizeof(int) == 4 && sizeof(long) == 8 && sizeof(long double) == 16 &&
                   sizeof(wchar_t) == 4,
               "the table of basic types is for 64-bit Linux");

struct datatype datatype_table[OBJECT_FIRST_DYNAMIC];

/* The names are arrays so that loading the library has no pointers to relocate here. */
static const struct basic_row {
    uint8_t index, family, format, size, external_size;
    char name[32];
} basic_rows[] = {
#define ROW(name, family, format, size, external_size)                                             \
    {                                                                                              \
        WEFT_##name, FAMILY_##family, NUMBER_##format, size, external_size, "MPI_" #name           \
    }
    ROW(BYTE, BYTE, UINT8, 1, 1),
    ROW(PACKED, NONE, UINT8, 1, 1),
    ROW(LB, NONE, NONE, 0, 0),
    ROW(UB, NONE, NONE, 0, 0),
    ROW(AINT, INTEGER, INT64, 8, 8),
    ROW(COUNT, INTEGER, INT64, 8, 8),
    ROW(OFFSET, INTEGER, INT64, 8, 8),
/* The standard defines no op on characters, but programs count on them as small integers. */
#if CHAR_MIN < 0
    ROW(CHAR, INTEGER, INT8, 1, 1),
#else
    ROW(CHAR, INTEGER, UINT8, 1, 1),
#endif
    ROW(CHARACTER, INTEGER, UINT8, 1, 1),
    ROW(WCHAR, NONE, UINT32, 4, 2),
    ROW(SIGNED_CHAR, INTEGER, INT8, 1, 1),
    ROW(SHORT, INTEGER, INT16, 2, 2),
    ROW(INT, INTEGER, INT32, 4, 4),
    ROW(LONG, INTEGER, INT64, 8, 4),
    {WEFT_LONG_LONG, FAMILY_INTEGER, NUMBER_INT64, 8, 8, "MPI_LONG_LONG_INT"},
    ROW(UNSIGNED_CHAR, INTEGER, UINT8, 1, 1),
    ROW(UNSIGNED_SHORT, INTEGER, UINT16, 2, 2),
    ROW(UNSIGNED, INTEGER, UINT32, 4, 4),
    ROW(UNSIGNED_LONG, INTEGER, UINT64, 8, 4),
    ROW(UNSIGNED_LONG_LONG, INTEGER, UINT64, 8, 8),
    ROW(INT8_T, INTEGER, INT8, 1, 1),
    ROW(INT16_T, INTEGER, INT16, 2, 2),
    ROW(INT32_T, INTEGER, INT32, 4, 4),
    ROW(INT64_T, INTEGER, INT64, 8, 8),
    ROW(UINT8_T, INTEGER, UINT8, 1, 1),
    ROW(UINT16_T, INTEGER, UINT16, 2, 2),
    ROW(UINT32_T, INTEGER, UINT32, 4, 4),
    ROW(UINT64_T, INTEGER, UINT64, 8, 8),
    {WEFT_C_FLOAT16, FAMILY_REAL, NUMBER_HALF, 2, 2, "MPIX_C_FLOAT16"},
    {WEFT_BFLOAT16, FAMILY_REAL, NUMBER_BFLOAT, 2, 2, "MPIX_BFLOAT16"},
    {WEFT_C_SHORT_FLOAT_COMPLEX, FAMILY_COMPLEX, NUMBER_HALF, 4, 4, "MPIX_C_SHORT_FLOAT_COMPLEX"},
    {WEFT_CXX_SHORT_FLOAT_COMPLEX, FAMILY_COMPLEX, NUMBER_HALF, 4, 4,
     "MPIX_CXX_SHORT_FLOAT_COMPLEX"},
    ROW(FLOAT, REAL, FLOAT, 4, 4),
    ROW(DOUBLE, REAL, DOUBLE, 8, 8),
    ROW(LONG_DOUBLE, REAL, LONG_DOUBLE, 16, 16),
    ROW(C_BOOL, LOGICAL, UINT8, 1, 1),
    {WEFT_C_FLOAT_COMPLEX, FAMILY_COMPLEX, NUMBER_FLOAT, 8, 8, "MPI_C_COMPLEX"},
    ROW(C_DOUBLE_COMPLEX, COMPLEX, DOUBLE, 16, 16),
    ROW(C_LONG_DOUBLE_COMPLEX, COMPLEX, LONG_DOUBLE, 32, 32),
    ROW(CXX_BOOL, LOGICAL, UINT8, 1, 1),
    ROW(CXX_FLOAT_COMPLEX, COMPLEX, FLOAT, 8, 8),
    ROW(CXX_DOUBLE_COMPLEX, COMPLEX, DOUBLE, 16, 16),
    ROW(CXX_LONG_DOUBLE_COMPLEX, COMPLEX, LONG_DOUBLE, 32, 32),
    ROW(LOGICAL, LOGICAL, INT32, 4, 4),
    ROW(LOGICAL1, LOGICAL, INT8, 1, 1),
    ROW(LOGICAL2, LOGICAL, INT16, 2, 2),
    ROW(LOGICAL4, LOGICAL, INT32, 4, 4),
    ROW(LOGICAL8, LOGICAL, INT64, 8, 8),
    ROW(LOGICAL16, LOGICAL, INT128, 16, 16),
    ROW(INTEGER, INTEGER, INT32, 4, 4),
    ROW(INTEGER1, INTEGER, INT8, 1, 1),
    ROW(INTEGER2, INTEGER, INT16, 2, 2),
    ROW(INTEGER4, INTEGER, INT32, 4, 4),
    ROW(INTEGER8, INTEGER, INT64, 8, 8),
    ROW(INTEGER16, INTEGER, INT128, 16, 16),
    ROW(REAL, REAL, FLOAT, 4, 4),
    ROW(DOUBLE_PRECISION, REAL, DOUBLE, 8, 8),
    ROW(REAL2, REAL, HALF, 2, 2),
    ROW(REAL4, REAL, FLOAT, 4, 4),
    ROW(REAL8, REAL, DOUBLE, 8, 8),
    ROW(REAL16, REAL, QUAD, 16, 16),
    ROW(COMPLEX, COMPLEX, FLOAT, 8, 8),
    ROW(DOUBLE_COMPLEX, COMPLEX, DOUBLE, 16, 16),
    ROW(COMPLEX4, COMPLEX, HALF, 4, 4),
    ROW(COMPLEX8, COMPLEX, FLOAT, 8, 8),
    ROW(COMPLEX16, COMPLEX, DOUBLE, 16, 16),
    ROW(COMPLEX32, COMPLEX, QUAD, 32, 32),
#undef ROW
};

static const struct pair_row {
    uint8_t index, value_type, index_type;
    char name[24];
} pair_rows[] = {
    {WEFT_FLOAT_INT, WEFT_FLOAT, WEFT_INT, "MPI_FLOAT_INT"},
    {WEFT_DOUBLE_INT, WEFT_DOUBLE, WEFT_INT, "MPI_DOUBLE_INT"},
    {WEFT_LONG_INT, WEFT_LONG, WEFT_INT, "MPI_LONG_INT"},
    {WEFT_2INT, WEFT_INT, WEFT_INT, "MPI_2INT"},
    {WEFT_SHORT_INT, WEFT_SHORT, WEFT_INT, "MPI_SHORT_INT"},
    {WEFT_LONG_DOUBLE_INT, WEFT_LONG_DOUBLE, WEFT_INT, "MPI_LONG_DOUBLE_INT"},
    {WEFT_2REAL, WEFT_REAL, WEFT_REAL, "MPI_2REAL"},
    {WEFT_2DOUBLE_PRECISION, WEFT_DOUBLE_PRECISION, WEFT_DOUBLE_PRECISION, "MPI_2DOUBLE_PRECISION"},
    {WEFT_2INTEGER, WEFT_INTEGER, WEFT_INTEGER, "MPI_2INTEGER"},
    {WEFT_2INTEGER8, WEFT_INTEGER8, WEFT_INTEGER8, "MPI_2INTEGER8"},
    {WEFT_2REAL16, WEFT_REAL16, WEFT_REAL16, "MPI_2REAL16"},
};

/* For the dataloop of a pair that has a hole. */
struct pair_dataloop {
    struct dataloop_sequence sequence;
    int64_t displacements[2], starts[3];
};

/* Makes a pair, whose contents hold the types of a value and an index, the C struct of the two. */
static void pair_lay_out(struct datatype *pair, struct pair_dataloop *dataloop)
{
    const struct datatype *value = pair->contents.types[0], *index = pair->contents.types[1];
    int64_t index_offset = (int64_t)round_up(value->size, index->alignment);
    pair->family = FAMILY_PAIR;
    pair->basic = pair;
    pair->size = value->size + index->size;
    pair->external_size = value->external_size + index->external_size;
    pair->elements = 2;
    pair->alignment = MAX(value->alignment, index->alignment);
    pair->true_extent = index_offset + index->size;
    pair->extent = (int64_t)round_up(pair->true_extent, pair->alignment);
    pair->runs = 1;
    pair->element_loop = dataloop_of_run(0, pair->size);
    if (index_offset > value->size) {
        *dataloop = (struct pair_dataloop){.sequence = {.count = 2,
                                                        .displacements = dataloop->displacements,
                                                        .starts = dataloop->starts},
                                           .displacements = {0, index_offset},
                                           .starts = {0, value->size, pair->size}};
        sequence_set_mask(&dataloop->sequence);
        pair->runs = 2;
        pair->element_loop.body = &dataloop->sequence;
    }
    pair->buffer_loop = pair->element_loop;
    pair->buffer_loop.stride = pair->extent;
    datatype_set_contiguity(pair);
}

static struct datatype *predefine(uint32_t index, const char *name)
{
    struct datatype *type = &datatype_table[index];
    object_predefine(OBJECT_DATATYPE, &type->object, index);
    type->name = name;
    type->committed = type->permanent = true;
    type->contents.combiner = WEFT_COMBINER_NAMED;
    return type;
}

static void predefine_basic(const struct basic_row *row)
{
    struct datatype *type = predefine(row->index, row->name);
    type->family = row->family;
    type->format = row->format;
    type->basic = row->size ? type : NULL;
    type->size = type->extent = type->true_extent = row->size;
    type->external_size = row->external_size;
    type->elements = type->runs = row->size > 0;
    type->alignment = row->family == FAMILY_COMPLEX ? row->size / 2 : MAX(row->size, 1);
    type->buffer_loop = type->element_loop = dataloop_of_run(0, row->size);
    type->buffer_loop.stride = row->size;
    datatype_set_contiguity(type);
}

__attribute__((constructor)) static void predefine_types(void)
{
    for (size_t row = 0; row < COUNT_OF(basic_rows); row++)
        predefine_basic(&basic_rows[row]);
    datatype_table[WEFT_LB].has_lower_marker = true;
    datatype_table[WEFT_UB].has_upper_marker = true;

    static struct datatype *members[COUNT_OF(pair_rows)][2];
    static struct pair_dataloop dataloops[COUNT_OF(pair_rows)];
    for (size_t row = 0; row < COUNT_OF(pair_rows); row++) {
        struct datatype *pair = predefine(pair_rows[row].index, pair_rows[row].name);
        members[row][0] = &datatype_table[pair_rows[row].value_type];
        members[row][1] = &datatype_table[pair_rows[row].index_type];
        pair->contents.types = members[row];
        pair_lay_out(pair, &dataloops[row]);
    }
}
