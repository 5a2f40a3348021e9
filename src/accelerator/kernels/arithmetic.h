/* The predefined ops on a chunk of packed elements, with the bits that op/arithmetic.h prescribes.
 * A GPU makes its own NaNs, so reals stay integers except while they are computed or compared. */
#pragma once

#include "accelerator/kernels/target.h"
#include "datatype/number_format.h"
#include "op/arithmetic.h"

struct operation {
    enum op_arithmetic arithmetic;
    enum number_format format;
    enum number_format index_format; /* NUMBER_NONE unless the element is a pair */
    uint32_t nan_is_negative;        /* the one that the host's CPU makes */
};

static ALWAYS_INLINE unsigned width_of(enum number_format format)
{
    switch (format) {
    case NUMBER_INT8:
    case NUMBER_UINT8:
        return 8;
    case NUMBER_INT16:
    case NUMBER_UINT16:
    case NUMBER_HALF:
    case NUMBER_BFLOAT:
        return 16;
    case NUMBER_INT32:
    case NUMBER_UINT32:
    case NUMBER_FLOAT:
        return 32;
    default:
        return 64;
    }
}

static ALWAYS_INLINE uint64_t low_bits(uint64_t word, unsigned width)
{
    return word & UINT64_MAX >> (64 - width);
}

static ALWAYS_INLINE uint64_t sign_of(enum number_format format)
{
    return (uint64_t)1 << (width_of(format) - 1);
}

/* Of a format that has them: the quiet bit is the highest digit. */
static ALWAYS_INLINE uint64_t quiet_bit_of(enum number_format format)
{
    return (uint64_t)1 << (format == NUMBER_HALF     ? 9
                           : format == NUMBER_BFLOAT ? 6
                           : format == NUMBER_FLOAT  ? 22
                                                     : 51);
}

static ALWAYS_INLINE uint64_t infinity_of(enum number_format format)
{
    return sign_of(format) - 2 * quiet_bit_of(format);
}

static ALWAYS_INLINE bool is_nan(enum number_format format, uint64_t bits)
{
    return (bits & (sign_of(format) - 1)) > infinity_of(format);
}

static ALWAYS_INLINE uint64_t first_nan(enum number_format format, uint64_t bits,
                                        uint64_t otherwise)
{
    return is_nan(format, bits) ? bits | quiet_bit_of(format) : otherwise;
}

static ALWAYS_INLINE uint64_t nan_of_host(struct operation operation)
{
    return infinity_of(operation.format) | quiet_bit_of(operation.format) |
           (operation.nan_is_negative ? sign_of(operation.format) : 0);
}

static ALWAYS_INLINE double as_double(uint64_t bits)
{
    double value;
    __builtin_memcpy(&value, &bits, sizeof value);
    return value;
}

static ALWAYS_INLINE uint64_t from_double(double value)
{
    uint64_t bits;
    __builtin_memcpy(&bits, &value, sizeof bits);
    return bits;
}

static ALWAYS_INLINE float as_float(enum number_format format, uint64_t bits)
{
    return format == NUMBER_HALF     ? widen_half((uint16_t)bits)
           : format == NUMBER_BFLOAT ? float_of_bfloat((uint16_t)bits)
                                     : float_of_bits((uint32_t)bits);
}

static ALWAYS_INLINE uint64_t from_float(enum number_format format, float value)
{
    return format == NUMBER_HALF     ? narrow_to_half(value)
           : format == NUMBER_BFLOAT ? bfloat_of_float(value)
                                     : bits_of_float(value);
}

/* Whether a < b. */
static ALWAYS_INLINE bool is_less(enum number_format format, uint64_t a, uint64_t b)
{
    if (format == NUMBER_DOUBLE)
        return as_double(a) < as_double(b);
    if (format >= NUMBER_HALF)
        return as_float(format, a) < as_float(format, b);
    uint64_t sign = format < NUMBER_UINT8 ? sign_of(format) : 0;
    return (a ^ sign) < (b ^ sign);
}

static ALWAYS_INLINE uint64_t real_sum_or_product(struct operation operation, uint64_t a,
                                                  uint64_t b)
{
    enum number_format format = operation.format;
    bool is_sum = operation.arithmetic == ARITHMETIC_SUM;
    uint64_t result;
    if (format == NUMBER_DOUBLE)
        result = from_double(is_sum ? as_double(a) + as_double(b) : as_double(a) * as_double(b));
    else
        result = from_float(format, is_sum ? as_float(format, a) + as_float(format, b)
                                           : as_float(format, a) * as_float(format, b));
    if (UNLIKELY(is_nan(format, result)))
        return first_nan(format, a, first_nan(format, b, nan_of_host(operation)));
    return result;
}

/* Takes numbers with nothing above their width, but may leave something there. */
static ALWAYS_INLINE uint64_t combine_numbers(struct operation operation, uint64_t a, uint64_t b)
{
    bool is_real = operation.format >= NUMBER_HALF;
    switch (operation.arithmetic) {
    case ARITHMETIC_SUM:
        return is_real ? real_sum_or_product(operation, a, b) : a + b;
    case ARITHMETIC_PROD:
        return is_real ? real_sum_or_product(operation, a, b) : a * b;
    case ARITHMETIC_MIN:
        return is_less(operation.format, b, a) ? b : a;
    case ARITHMETIC_MAX:
        return is_less(operation.format, a, b) ? b : a;
    case ARITHMETIC_LAND:
        return (a != 0) & (b != 0);
    case ARITHMETIC_LOR:
        return (a | b) != 0;
    default:
        return (a != 0) ^ (b != 0);
    }
}

/* (a + bi)(c + di), with the real part in `low`. */
static ALWAYS_INLINE struct chunk complex_product(struct operation operation, uint64_t a,
                                                  uint64_t b, uint64_t c, uint64_t d)
{
    enum number_format format = operation.format;
    struct chunk result;
    if (format == NUMBER_DOUBLE) {
        result.low = from_double(as_double(a) * as_double(c) - as_double(b) * as_double(d));
        result.high = from_double(as_double(a) * as_double(d) + as_double(b) * as_double(c));
    } else {
        float w = as_float(format, a), x = as_float(format, b);
        float y = as_float(format, c), z = as_float(format, d);
        result.low = from_float(format, w * y - x * z);
        result.high = from_float(format, w * z + x * y);
    }
    uint64_t nan = first_nan(format, c, first_nan(format, d, nan_of_host(operation)));
    nan = first_nan(format, a, first_nan(format, b, nan));
    result.low = is_nan(format, result.low) ? nan : result.low;
    result.high = is_nan(format, result.high) ? nan : result.high;
    return result;
}

/* Each caller passes a constant format and arithmetic, and so gets code that tests neither. */
static ALWAYS_INLINE uint64_t combine_lanes(struct operation operation,
                                            enum op_arithmetic arithmetic, uint64_t left,
                                            uint64_t right)
{
    operation.arithmetic = arithmetic;
    unsigned width = width_of(operation.format);
    uint64_t result = 0;
    UNROLLED
    for (unsigned at = 0; at < 64; at += width) {
        uint64_t a = low_bits(left >> at, width), b = low_bits(right >> at, width);
        result |= low_bits(combine_numbers(operation, a, b), width) << at;
    }
    return result;
}

static ALWAYS_INLINE uint64_t multiply_complex_lanes(struct operation operation,
                                                     enum number_format format, uint64_t left,
                                                     uint64_t right)
{
    operation.format = format;
    unsigned width = width_of(format);
    uint64_t result = 0;
    UNROLLED
    for (unsigned at = 0; at < 64; at += 2 * width) {
        struct chunk product = complex_product(
            operation, low_bits(left >> at, width), low_bits(left >> at >> width, width),
            low_bits(right >> at, width), low_bits(right >> at >> width, width));
        result |= (product.low | product.high << width) << at;
    }
    return result;
}

static ALWAYS_INLINE uint64_t combine_in_format(struct operation operation,
                                                enum number_format format, uint64_t left,
                                                uint64_t right)
{
    enum op_arithmetic arithmetic = operation.arithmetic;
    operation.format = format;
    if (arithmetic == ARITHMETIC_SUM)
        return combine_lanes(operation, ARITHMETIC_SUM, left, right);
    if (arithmetic == ARITHMETIC_PROD)
        return combine_lanes(operation, ARITHMETIC_PROD, left, right);
    if (arithmetic == ARITHMETIC_MIN)
        return combine_lanes(operation, ARITHMETIC_MIN, left, right);
    if (arithmetic == ARITHMETIC_MAX || format >= NUMBER_HALF)
        return combine_lanes(operation, ARITHMETIC_MAX, left, right);
    if (arithmetic == ARITHMETIC_LAND)
        return combine_lanes(operation, ARITHMETIC_LAND, left, right);
    if (arithmetic == ARITHMETIC_LOR)
        return combine_lanes(operation, ARITHMETIC_LOR, left, right);
    return combine_lanes(operation, ARITHMETIC_LXOR, left, right);
}

/* Signed integers share the code of unsigned ones, whose order they have with the sign flipped. */
static ALWAYS_INLINE uint64_t combine_integers(struct operation operation,
                                               enum number_format unsigned_format, uint64_t left,
                                               uint64_t right)
{
    bool orders = operation.arithmetic == ARITHMETIC_MIN || operation.arithmetic == ARITHMETIC_MAX;
    uint64_t ones = UINT64_MAX / low_bits(UINT64_MAX, width_of(unsigned_format));
    uint64_t signs =
        orders && operation.format != unsigned_format ? ones * sign_of(unsigned_format) : 0;
    return combine_in_format(operation, unsigned_format, left ^ signs, right ^ signs) ^ signs;
}

/* For elements of up to 8 bytes. */
static ALWAYS_INLINE uint64_t combine_words(struct operation operation, uint64_t left,
                                            uint64_t right)
{
    bool is_complex = operation.arithmetic == ARITHMETIC_COMPLEX_PROD;
    switch (operation.format) {
    case NUMBER_INT8:
    case NUMBER_UINT8:
        return combine_integers(operation, NUMBER_UINT8, left, right);
    case NUMBER_INT16:
    case NUMBER_UINT16:
        return combine_integers(operation, NUMBER_UINT16, left, right);
    case NUMBER_INT32:
    case NUMBER_UINT32:
        return combine_integers(operation, NUMBER_UINT32, left, right);
    case NUMBER_HALF:
        return is_complex ? multiply_complex_lanes(operation, NUMBER_HALF, left, right)
                          : combine_in_format(operation, NUMBER_HALF, left, right);
    case NUMBER_BFLOAT:
        return combine_in_format(operation, NUMBER_BFLOAT, left, right);
    case NUMBER_FLOAT:
        return is_complex ? multiply_complex_lanes(operation, NUMBER_FLOAT, left, right)
                          : combine_in_format(operation, NUMBER_FLOAT, left, right);
    case NUMBER_DOUBLE:
        return combine_in_format(operation, NUMBER_DOUBLE, left, right);
    default:
        return combine_integers(operation, NUMBER_UINT64, left, right);
    }
}

static ALWAYS_INLINE struct chunk combine_bits(enum op_arithmetic arithmetic, struct chunk left,
                                               struct chunk right)
{
    /* An OR is the XOR and the AND together. */
    uint64_t both = arithmetic == ARITHMETIC_BXOR ? 0 : UINT64_MAX;
    uint64_t one = arithmetic == ARITHMETIC_BAND ? 0 : UINT64_MAX;
    struct chunk result = {(left.low & right.low & both) | ((left.low ^ right.low) & one),
                           (left.high & right.high & both) | ((left.high ^ right.high) & one)};
    return result;
}

/* Choosing between whole structs would put them in memory. */
static ALWAYS_INLINE struct chunk choose(bool takes_right, struct chunk left, struct chunk right)
{
    struct chunk chosen = {takes_right ? right.low : left.low,
                           takes_right ? right.high : left.high};
    return chosen;
}

static ALWAYS_INLINE bool is_less_int128(struct chunk a, struct chunk b)
{
    return a.high == b.high ? a.low < b.low : is_less(NUMBER_INT64, a.high, b.high);
}

static ALWAYS_INLINE struct chunk combine_int128(struct operation operation, struct chunk a,
                                                 struct chunk b)
{
    struct chunk result = {0, 0};
    switch (operation.arithmetic) {
    case ARITHMETIC_SUM:
        result.low = a.low + b.low;
        result.high = a.high + b.high + (result.low < a.low);
        return result;
    case ARITHMETIC_PROD:
        result.low = a.low * b.low;
        result.high = multiply_high(a.low, b.low) + a.low * b.high + a.high * b.low;
        return result;
    case ARITHMETIC_MIN:
        return choose(is_less_int128(b, a), a, b);
    case ARITHMETIC_MAX:
        return choose(is_less_int128(a, b), a, b);
    default:
        operation.format = NUMBER_UINT64;
        result.low = combine_numbers(operation, a.low | a.high, b.low | b.high);
        return result;
    }
}

/* As is_less, for the formats that pairs have, with something above their width. */
static ALWAYS_INLINE bool is_less_in_pair(enum number_format format, uint64_t a, uint64_t b)
{
    if (format == NUMBER_DOUBLE)
        return is_less(NUMBER_DOUBLE, a, b);
    if (format == NUMBER_FLOAT)
        return is_less(NUMBER_FLOAT, a, b);
    unsigned above = 64 - width_of(format);
    return is_less(NUMBER_INT64, a << above, b << above);
}

/* MINLOC or MAXLOC on one packed pair. */
static ALWAYS_INLINE struct chunk combine_pairs(struct operation operation, struct chunk left,
                                                struct chunk right)
{
    enum number_format format = operation.format;
    unsigned width = width_of(format);
    bool is_lower = is_less_in_pair(format, right.low, left.low);
    bool is_higher = is_less_in_pair(format, left.low, right.low);
    if (is_lower || is_higher)
        return choose(is_lower == (operation.arithmetic == ARITHMETIC_MIN), left, right);
    if (format >= NUMBER_HALF && (is_nan(format, left.low) || is_nan(format, right.low)))
        return left;
    uint64_t left_index = width == 64 ? left.high : left.low >> width;
    uint64_t right_index = width == 64 ? right.high : right.low >> width;
    return choose(is_less_in_pair(operation.index_format, right_index, left_index), left, right);
}

/* Only the first `size` bytes of the result count. */
static ALWAYS_INLINE struct chunk combine(struct operation operation, struct chunk left,
                                          struct chunk right, unsigned size)
{
    if (operation.index_format != NUMBER_NONE)
        return combine_pairs(operation, left, right);
    if (operation.arithmetic >= ARITHMETIC_BAND && operation.arithmetic <= ARITHMETIC_BXOR)
        return combine_bits(operation.arithmetic, left, right);
    if (operation.format == NUMBER_INT128)
        return combine_int128(operation, left, right);
    if (operation.format == NUMBER_DOUBLE && operation.arithmetic == ARITHMETIC_COMPLEX_PROD)
        return complex_product(operation, left.low, left.high, right.low, right.high);
    struct chunk result = {0, 0};
    NOT_UNROLLED
    for (unsigned at = 0; at < size; at += sizeof(uint64_t)) {
        result.high =
            combine_words(operation, at ? left.high : left.low, at ? right.high : right.low);
        result.low = at ? result.low : result.high;
    }
    return result;
}
