/* Reduction operations. */
#pragma once

#include "base/callback.h"
#include "datatype/datatype.h"

struct op {
    struct object object; /* a predefined op is known by its index, such as WEFT_SUM */
    bool commutative;
    struct reduce_callback user; /* no function in a predefined op */
};

struct op *op_predefined(uint32_t index);
void op_retain(struct op *op);
void op_release(struct op *op);

/* Refuses an op that is not defined on the type, with a message that names both. */
int op_check(const struct op *op, const struct datatype *type);

/* Whether every order and grouping of the operands gives the same bits. */
bool op_is_exact(const struct op *op, const struct datatype *type);

/* result[i] = left[i] op right[i], for `count` elements laid out as `type` says. `result` may be
 * either operand. A user's op runs without the lane's lock, and only it can cause an error (no
 * memory for a copy, which it needs when `result` is `left`). */
int op_apply(const struct op *op, struct datatype *type, const void *left, const void *right,
             void *result, int64_t count);
