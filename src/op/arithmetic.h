/* What the predefined ops compute, in the kernels of the host and of a device alike.
 *
 * Integers wrap around. The minimum or maximum is the left operand unless the right one is less or
 * greater. A sum or product that is a NaN is its first operand that is one, made quiet; without one
 * it is the NaN that the host's CPU makes. 16-bit reals are computed as floats, and rounded.
 * (Only the host has wider reals than doubles, and its CPU chooses among their NaNs.) */
#pragma once

enum op_arithmetic {
    ARITHMETIC_SUM,
    ARITHMETIC_PROD,
    ARITHMETIC_MIN,
    ARITHMETIC_MAX,
    ARITHMETIC_LAND,
    ARITHMETIC_LOR,
    ARITHMETIC_LXOR,
    ARITHMETIC_BAND,
    ARITHMETIC_BOR,
    ARITHMETIC_BXOR,
    ARITHMETIC_COMPLEX_PROD,
    ARITHMETICS
};
