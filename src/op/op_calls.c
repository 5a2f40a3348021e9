/* The MPI calls on reduction operations that need no communication. */
#include "op/calls.h"
#include "op/op.h"

#include <stdlib.h>

int weft_op_create(struct reduce_callback user_fn, bool commute, struct op **op)
{
    struct op *new = malloc(sizeof *new);
    if (!new)
        return fail_no_memory("an op");
    *new = (struct op){.commutative = commute, .user = user_fn};
    int error = object_register(OBJECT_OP, &new->object);
    if (error)
        free(new);
    else
        *op = new;
    return error;
}

int weft_op_free(struct op **op)
{
    if (object_is_predefined(&(*op)->object))
        return fail(WEFT_ERR_OP,
                    "a predefined op cannot be freed; free only those from MPI_Op_create");
    if ((*op)->freed)
        return fail(WEFT_ERR_OP, "the op has been freed already; free each one once");
    (*op)->freed = true;
    op_release(*op);
    *op = NULL;
    return 0;
}

int weft_op_commutative(struct op *op, bool *commute)
{
    *commute = op->commutative;
    return 0;
}
