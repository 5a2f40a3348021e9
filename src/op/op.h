/* Reduction operations (MPI_Op): which types each is defined on, and applying one to typed data. */
#pragma once

#include "base/callback.h"
#include "datatype/datatype.h"
#include "op/kernel.h"

struct op {
    struct object object; /* a predefined op is known by its index, such as WEFT_SUM */
    bool commutative;
    bool freed;                  /* by the program; pending operations may still hold it */
    struct reduce_callback user; /* no function in a predefined op */
};

struct op *op_predefined(uint32_t index);

/* For messages: "MPI_SUM" for its index, and for any that is not predefined "a user-defined op". */
const char *op_label(uint32_t index);

void op_destroy(struct object *object);

static inline void op_retain(struct op *op)
{
    object_retain(&op->object, op_destroy);
}

static inline void op_release(struct op *op)
{
    object_release(&op->object, op_destroy);
}

/* Whether MPI_MIN, MPI_MAX and the logical ops take MPI_BYTE, as unsigned char. */
extern bool op_takes_bytes_as_integers;

/* Refuses an op that is not defined on the type, with a message that names both. */
int op_check(const struct op *op, const struct datatype *type);

/* The same for one-sided calls, which also take WEFT_REPLACE and WEFT_NO_OP, but no user's op. */
int op_check_one_sided(const struct op *op, const struct datatype *type);

/* Whether every order and grouping of the operands gives the same bits. */
bool op_is_exact(const struct op *op, const struct datatype *type);

/* What a predefined op computes on a basic type. ARITHMETICS if it does no arithmetic. */
enum op_arithmetic op_arithmetic_of(const struct op *op, const struct datatype *basic);

/* result[i] = left[i] op right[i], for `count` elements laid out as `type` says. `result` may be
 * either operand. A user's op runs without the global lock, and only it can cause an error (no
 * memory for a copy, which it needs when `result` is `left`). */
int op_apply(const struct op *op, struct datatype *type, const void *left, const void *right,
             void *result, int64_t count);

/* The kernel that does all of op_apply for `size` bytes of the type, or NULL if none does. */
op_kernel *op_direct_kernel(const struct op *op, const struct datatype *type, int64_t size);

/* buffer = buffer op packed, for an op that op_check_one_sided allows. `offset` and `size` are as
 * in datatype_unpack, but multiples of type->basic->size. */
void op_accumulate(const struct op *op, const struct datatype *type, void *buffer, int64_t offset,
                   const void *packed, int64_t size);
