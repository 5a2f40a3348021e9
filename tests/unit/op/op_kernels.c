/* Every reduction kernel that this CPU can run, against plain arithmetic on one element at a time,
 * with odd lengths and alignments, results in place, NaNs and signed zeros. */
#include "check.h"
#include "datatype/load_store.h"
#include "op/kernel.h"
#include "op/op.h"
#include "special_numbers.h"

enum { MAX_SIZE = 400, ROUNDS = 40 };

static const int sizes[NUMBER_FORMATS] = {0, 1, 2, 4, 8, 16, 1, 2, 4, 8, 2, 2, 4, 8, 16, 16};

static int128 load_integer(enum number_format format, const char *from)
{
    bool negative = format <= NUMBER_INT128 && from[sizes[format] - 1] & 0x80;
    int128 value = negative ? -1 : 0;
    memcpy(&value, from, sizes[format]);
    return value;
}

static uint128 integer_model(enum op_arithmetic arithmetic, int128 a, int128 b)
{
    uint128 x = a, y = b;
    uint128 results[] = {x + y,  x * y,    MIN(a, b), MAX(a, b), a && b,
                         a || b, !a != !b, x & y,     x | y,     x ^ y};
    return results[arithmetic];
}

static void store_real(enum number_format format, char *to, double value)
{
    if (format == NUMBER_HALF)
        store_half(to, (float)value);
    else if (format == NUMBER_BFLOAT)
        store_uint16(to, bfloat_of_float((float)value));
    else if (format == NUMBER_FLOAT)
        store_float(to, (float)value);
    else if (format == NUMBER_DOUBLE)
        store_double(to, value);
    else if (format == NUMBER_LONG_DOUBLE)
        store_long_double(to, value);
    else
        store_quad(to, value);
}

/* Their sums and products are exact in a float. NaNs differ in their bits, to show which is kept.
 */
static double random_real(enum number_format format, bool with_nans)
{
    uint64_t nan = UINT64_C(0x7ff8) << 48 | (random_next() & UINT64_C(0x8007ffff00000000));
    double specials[] = {0.0, -0.0, load_double((char *)&nan)};
    int most = format == NUMBER_BFLOAT ? 250 : 900;
    return random_below(2) ? specials[random_below(2 + with_nans)]
                           : (double)random_between(-most, most) / 8;
}

static double real_model(enum op_arithmetic arithmetic, double a, double b)
{
    if (arithmetic == ARITHMETIC_MIN || arithmetic == ARITHMETIC_MAX)
        return (arithmetic == ARITHMETIC_MIN ? b < a : b > a) ? b : a;
    if (isnan(a) || isnan(b))
        return isnan(a) ? a : b;
    return arithmetic == ARITHMETIC_SUM ? a + b : a * b;
}

/* Makes the operands of one element, and the result that they should give. */
static void make_case(enum op_arithmetic arithmetic, enum number_format format, char *left,
                      char *right, char *expected)
{
    int size = sizes[format];
    if (format < NUMBER_HALF) {
        for (int side = 0; side < 2; side++) {
            uint128 value = random_below(4) ? ((uint128)random_next() << 64 | random_next())
                                                  << random_below(2) * (8 * size - 2)
                                            : 0;
            memcpy(side ? right : left, &value, size);
        }
        uint128 result =
            integer_model(arithmetic, load_integer(format, left), load_integer(format, right));
        memcpy(expected, &result, size);
    } else if (arithmetic == ARITHMETIC_COMPLEX_PROD) {
        double a = random_real(format, false), b = random_real(format, false),
               c = random_real(format, false), d = random_real(format, false);
        const double values[] = {a, b, c, d, a * c - b * d, a * d + b * c};
        for (int at = 0; at < 6; at++)
            store_real(format, (char *[]){left, right, expected}[at / 2] + at % 2 * size,
                       values[at]);
    } else {
        bool with_nans = format == NUMBER_FLOAT || format == NUMBER_DOUBLE;
        double a = random_real(format, with_nans), b = random_real(format, with_nans);
        store_real(format, left, a);
        store_real(format, right, b);
        store_real(format, expected, real_model(arithmetic, a, b));
    }
}

static void check_kernel(op_kernel *kernel, enum op_arithmetic arithmetic,
                         enum number_format format)
{
    int step = sizes[format] * (arithmetic == ARITHMETIC_COMPLEX_PROD ? 2 : 1);
    for (int round = 0; kernel && round < ROUNDS; round++) {
        int64_t size = random_below(MAX_SIZE / step) * step, skew = random_below(CACHE_LINE);
        char *memory[3], expected[MAX_SIZE];
        for (int side = 0; side < 3; side++)
            memory[side] = check_allocate(skew + size);
        char *left = memory[0] + skew, *right = memory[1] + skew,
             *result = memory[round % 3] + skew;
        for (int64_t at = 0; at < size; at += step)
            make_case(arithmetic, format, left + at, right + at, expected + at);
        kernel(left, right, result, size);
        if (memcmp(result, expected, size) != 0)
            CHECK_FAIL("arithmetic %d is wrong on format %d", arithmetic, format);
        for (int side = 0; side < 3; side++)
            free(memory[side]);
    }
}

static void check_kernels(enum op_arithmetic arithmetic, enum number_format format)
{
    bool defined = format < NUMBER_HALF
                       ? arithmetic != ARITHMETIC_COMPLEX_PROD
                       : arithmetic <= ARITHMETIC_MAX ||
                             (arithmetic == ARITHMETIC_COMPLEX_PROD && format != NUMBER_BFLOAT);
    CHECK_EQUAL(op_kernel_baseline(arithmetic, format) || op_kernel_scalar(arithmetic, format),
                defined);
    check_kernel(op_kernel_baseline(arithmetic, format), arithmetic, format);
    check_kernel(op_kernel_scalar(arithmetic, format), arithmetic, format);
#if defined(__x86_64__)
    if (vector_unit_widest() >= VECTORS_AVX2)
        check_kernel(op_kernel_avx2(arithmetic, format), arithmetic, format);
    if (vector_unit_widest() >= VECTORS_AVX512)
        check_kernel(op_kernel_avx512(arithmetic, format), arithmetic, format);
#endif
}

/* The vector kernels give the scalar one's bits also where NaNs and infinities meet. */
static inline void check_special_products(op_kernel *kernel, enum number_format format)
{
    enum { SIZE = 64 * KIB };
    static char left[SIZE], right[SIZE], expected[SIZE];
    fill_with_special_numbers(left, SIZE, sizes[format]);
    fill_with_special_numbers(right, SIZE, sizes[format]);
    op_kernel_scalar(ARITHMETIC_COMPLEX_PROD, format)(left, right, expected, SIZE);
    kernel(left, right, left, SIZE);
    CHECK(memcmp(left, expected, SIZE) == 0);
}

static int half_bits(float value)
{
    char bytes[2];
    store_half(bytes, value);
    return load_uint16(bytes);
}

static void check_halves(void)
{
    CHECK_EQUAL(half_bits(1), 0x3c00);
    CHECK_EQUAL(half_bits(-0x1p-24F), 0x8001);
    CHECK_EQUAL(half_bits(65519), 0x7bff);
    CHECK_EQUAL(half_bits(65520), HALF_INFINITY);
    CHECK_EQUAL(half_bits(NAN), HALF_NAN);
    for (int next = 1; next < HALF_INFINITY; next++) {
        int bits = next - 1;
        float value = load_half((char *)&bits), above = load_half((char *)&next);
        CHECK_EQUAL(half_bits(value), bits);
        CHECK_EQUAL(half_bits((value + above) / 2), bits % 2 ? next : bits);
    }
}

static void store_number(const struct datatype *type, char *to, double value)
{
    if (type->family == FAMILY_REAL)
        store_real(type->format, to, value);
    else
        memcpy(to, &(int128){(int64_t)value}, type->size);
}

/* With few values, so that ties are common. */
static void make_pairs(const struct datatype *pair, bool minimum, char *sides[3])
{
    const struct datatype *value = pair->contents.types[0], *index = pair->contents.types[1];
    double values[3], indices[3];
    for (int side = 0; side < 2; side++) {
        bool is_nan = value->family == FAMILY_REAL && random_below(8) == 0;
        values[side] = is_nan ? NAN : (double)random_between(-1, 1);
        indices[side] = (double)random_between(-1, 1);
    }
    int winner = values[0] == values[1] ? indices[1] < indices[0]
                 : minimum              ? values[1] < values[0]
                                        : values[1] > values[0];
    values[2] = values[winner];
    indices[2] = indices[winner];
    for (int side = 0; side < 3; side++) {
        store_number(value, sides[side], values[side]);
        store_number(index, sides[side] + value->size, indices[side]);
    }
}

/* Few and many pairs, whose padding must stay as it is. */
static void check_locations(struct datatype *pair)
{
    enum { MOST = 40, ROOM = MOST * 32 };
    int64_t count = random_between(1, MOST), size = count * pair->size;
    char packed[3][ROOM], laid_out[2][ROOM], expected[2][ROOM];
    bool minimum = random_below(2);
    for (int64_t at = 0; at < size; at += pair->size)
        make_pairs(pair, minimum, (char *[]){packed[0] + at, packed[1] + at, packed[2] + at});
    for (int side = 0; side < 2; side++) {
        for (int at = 0; at < ROOM; at++)
            expected[side][at] = laid_out[side][at] = (char)random_next();
        datatype_unpack(pair, laid_out[side], 0, packed[side], size);
        datatype_unpack(pair, expected[side], 0, packed[2], size);
    }
    const struct op *op = op_predefined(minimum ? WEFT_MINLOC : WEFT_MAXLOC);
    CHECK_EQUAL(op_apply(op, pair, laid_out[0], laid_out[1], laid_out[1], count), 0);
    op_accumulate(op, pair, laid_out[0], 0, packed[1], size);
    CHECK(memcmp(laid_out, expected, sizeof expected) == 0);
}

int main(void)
{
    for (int format = NUMBER_INT8; format < NUMBER_FORMATS; format++)
        for (int arithmetic = 0; arithmetic < ARITHMETICS; arithmetic++)
            check_kernels(arithmetic, format);
    check_halves();
#if defined(__x86_64__)
    for (int format = NUMBER_FLOAT; format <= NUMBER_DOUBLE; format++) {
        if (vector_unit_widest() >= VECTORS_AVX2)
            check_special_products(op_kernel_avx2(ARITHMETIC_COMPLEX_PROD, format), format);
        if (vector_unit_widest() >= VECTORS_AVX512)
            check_special_products(op_kernel_avx512(ARITHMETIC_COMPLEX_PROD, format), format);
    }
#endif
    for (uint32_t index = 1; index < OBJECT_FIRST_DYNAMIC; index++)
        for (int round = 0; datatype_predefined(index)->family == FAMILY_PAIR && round < ROUNDS;
             round++)
            check_locations(datatype_predefined(index));
    return 0;
}
