/* The kernels that work on one element at a time. Each exists once, so its bits never vary. */
#include "datatype/load_store.h"
#include "datatype/predefined.h"
#include "op/kernel.h"

#define KERNEL(name, number, type, bytes, expression)                                              \
    static void name##_##number(const char *left, const char *right, char *result, size_t size)    \
    {                                                                                              \
        for (size_t at = 0; at < size; at += (bytes)) {                                            \
            type a = load_##number(left + at), b = load_##number(right + at);                      \
            store_##number(result + at, expression);                                               \
        }                                                                                          \
    }

#define COMPLEX_PRODUCT(number, type, bytes)                                                       \
    static void complex_prod_##number(const char *left, const char *right, char *result,           \
                                      size_t size)                                                 \
    {                                                                                              \
        for (size_t at = 0; at < size; at += 2 * (size_t)(bytes)) {                                \
            type a = load_##number(left + at), b = load_##number(left + at + (bytes));             \
            type c = load_##number(right + at), d = load_##number(right + at + (bytes));           \
            store_##number(result + at, (a * c) - (b * d));                                        \
            store_##number(result + at + (bytes), (a * d) + (b * c));                              \
        }                                                                                          \
    }

#define REAL_KERNELS(number, type, bytes)                                                          \
    KERNEL(sum, number, type, bytes, a + b)                                                        \
    KERNEL(prod, number, type, bytes, (a) * (b))                                                   \
    KERNEL(min, number, type, bytes, b < a ? b : a)                                                \
    KERNEL(max, number, type, bytes, b > a ? b : a)                                                \
    COMPLEX_PRODUCT(number, type, bytes)

REAL_KERNELS(half, float, 2)
REAL_KERNELS(long_double, long double, 16)
REAL_KERNELS(quad, quad, 16)
COMPLEX_PRODUCT(float, float, 4)
COMPLEX_PRODUCT(double, double, 8)
KERNEL(sum, uint128, uint128, 16, a + b)
KERNEL(prod, uint128, uint128, 16, (a) * (b))
KERNEL(min, int128, int128, 16, b < a ? b : a)
KERNEL(max, int128, int128, 16, b > a ? b : a)
KERNEL(land, uint128, uint128, 16, a != 0 && b != 0)
KERNEL(lor, uint128, uint128, 16, a != 0 || b != 0)
KERNEL(lxor, uint128, uint128, 16, (a != 0) != (b != 0))
KERNEL(band, uint128, uint128, 16, (a) & (b))
KERNEL(bor, uint128, uint128, 16, a | b)
KERNEL(bxor, uint128, uint128, 16, a ^ b)

/* Rows are in the order of enum op_arithmetic. */
#define REAL_ROW(number)                                                                           \
    {                                                                                              \
        sum_##number, prod_##number, min_##number,                                                 \
            max_##number, [ARITHMETIC_COMPLEX_PROD] = complex_prod_##number                        \
    }

op_kernel *op_kernel_scalar(enum op_arithmetic arithmetic, enum number_format format)
{
    static op_kernel *const kernels[NUMBER_FORMATS][ARITHMETICS] = {
        [NUMBER_INT128] = {sum_uint128, prod_uint128, min_int128, max_int128, land_uint128,
                           lor_uint128, lxor_uint128, band_uint128, bor_uint128, bxor_uint128},
        [NUMBER_HALF] = REAL_ROW(half),
        [NUMBER_FLOAT] = {[ARITHMETIC_COMPLEX_PROD] = complex_prod_float},
        [NUMBER_DOUBLE] = {[ARITHMETIC_COMPLEX_PROD] = complex_prod_double},
        [NUMBER_LONG_DOUBLE] = REAL_ROW(long_double),
        [NUMBER_QUAD] = REAL_ROW(quad),
    };
    return kernels[format][arithmetic];
}

enum comparison { LESS = -1, SAME = 0, GREATER = 1, UNORDERED = 2 };

#define ORDER(load)                                                                                \
    (load(a) < load(b) ? LESS : load(a) > load(b) ? GREATER : load(a) == load(b) ? SAME : UNORDERED)

static ALWAYS_INLINE enum comparison compare(enum number_format format, const char *a,
                                             const char *b)
{
    switch (format) {
    case NUMBER_INT16:
        return ORDER(load_int16);
    case NUMBER_INT32:
        return ORDER(load_int32);
    case NUMBER_INT64:
        return ORDER(load_int64);
    case NUMBER_FLOAT:
        return ORDER(load_float);
    case NUMBER_DOUBLE:
        return ORDER(load_double);
    case NUMBER_QUAD:
        return ORDER(load_quad);
    default:
        return ORDER(load_long_double);
    }
}

/* The value or the index of a pair. The commonest pairs pass constants, and so get their own
 * loops. */
struct pair_field {
    enum number_format format;
    size_t size;
};

struct pair_operands {
    const char *left, *right;
    char *result;
    int64_t count, stride, index_offset;
    enum comparison better;
};

static ALWAYS_INLINE void locate(struct pair_operands pairs, struct pair_field value,
                                 struct pair_field index)
{
    for (int64_t at = 0; at < pairs.count * pairs.stride; at += pairs.stride) {
        const char *left = pairs.left + at, *right = pairs.right + at;
        enum comparison order = compare(value.format, right, left);
        bool right_wins = order == pairs.better ||
                          (order == SAME && compare(index.format, right + pairs.index_offset,
                                                    left + pairs.index_offset) == LESS);
        const char *winner = right_wins ? right : left;
        memmove(pairs.result + at, winner, value.size);
        memmove(pairs.result + at + pairs.index_offset, winner + pairs.index_offset, index.size);
    }
}

void op_kernel_minloc_maxloc(const struct datatype *pair, bool minimum, bool packed,
                             const char *left, const char *right, char *result, int64_t count)
{
    const struct datatype *value = pair->contents.types[0], *index = pair->contents.types[1];
    struct pair_operands pairs = {.left = left,
                                  .right = right,
                                  .count = count,
                                  .stride = packed ? pair->size : pair->extent,
                                  .index_offset = packed ? value->size : pair_index_offset(pair),
                                  .better = minimum ? LESS : GREATER};
    pairs.result = result;
    const struct pair_field int32 = {NUMBER_INT32, 4};
    if (index->format == NUMBER_INT32 && value->format == NUMBER_DOUBLE)
        locate(pairs, (struct pair_field){NUMBER_DOUBLE, 8}, int32);
    else if (index->format == NUMBER_INT32 && value->format == NUMBER_FLOAT)
        locate(pairs, (struct pair_field){NUMBER_FLOAT, 4}, int32);
    else if (index->format == NUMBER_INT32 && value->format == NUMBER_INT32)
        locate(pairs, int32, int32);
    else
        locate(pairs, (struct pair_field){value->format, value->size},
               (struct pair_field){index->format, index->size});
}
