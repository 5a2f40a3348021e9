#include "op/op.h"

#include "base/error.h"

#include <assert.h>
#include <stdlib.h>

enum {
    INTEGERS = 1 << FAMILY_INTEGER,
    ORDERED = INTEGERS | 1 << FAMILY_REAL,
    NUMBERS = ORDERED | 1 << FAMILY_BYTE | 1 << FAMILY_COMPLEX,
    LOGICALS = INTEGERS | 1 << FAMILY_LOGICAL,
    BITS = INTEGERS | 1 << FAMILY_BYTE,
    PAIRS = 1 << FAMILY_PAIR
};

enum { PIECE_SIZE = 4 * KIB, STACK_COPY_SIZE = 512 };

static const struct op_row {
    char name[12];
    int families; /* those that it is defined on; none for the two that do no arithmetic */
    enum op_arithmetic arithmetic;
} op_rows[] = {
    [WEFT_SUM] = {"MPI_SUM", NUMBERS, ARITHMETIC_SUM},
    [WEFT_PROD] = {"MPI_PROD", NUMBERS, ARITHMETIC_PROD},
    [WEFT_MIN] = {"MPI_MIN", ORDERED, ARITHMETIC_MIN},
    [WEFT_MAX] = {"MPI_MAX", ORDERED, ARITHMETIC_MAX},
    [WEFT_LAND] = {"MPI_LAND", LOGICALS, ARITHMETIC_LAND},
    [WEFT_LOR] = {"MPI_LOR", LOGICALS, ARITHMETIC_LOR},
    [WEFT_LXOR] = {"MPI_LXOR", LOGICALS, ARITHMETIC_LXOR},
    [WEFT_BAND] = {"MPI_BAND", BITS, ARITHMETIC_BAND},
    [WEFT_BOR] = {"MPI_BOR", BITS, ARITHMETIC_BOR},
    [WEFT_BXOR] = {"MPI_BXOR", BITS, ARITHMETIC_BXOR},
    [WEFT_MINLOC] = {"MPI_MINLOC", PAIRS, ARITHMETIC_MIN},
    [WEFT_MAXLOC] = {"MPI_MAXLOC", PAIRS, ARITHMETIC_MAX},
    [WEFT_REPLACE] = {"MPI_REPLACE", 0, ARITHMETICS},
    [WEFT_NO_OP] = {"MPI_NO_OP", 0, ARITHMETICS},
};

static struct op op_table[COUNT_OF(op_rows)];

__attribute__((constructor)) static void predefine_ops(void)
{
    for (uint32_t index = 1; index < COUNT_OF(op_rows); index++) {
        object_predefine(OBJECT_OP, &op_table[index].object, index);
        op_table[index].commutative = op_rows[index].families != 0;
    }
}

const char *op_label(uint32_t index)
{
    return index > 0 && index < COUNT_OF(op_rows) ? op_rows[index].name : "a user-defined op";
}

struct op *op_predefined(uint32_t index)
{
    assert(index > 0 && index < COUNT_OF(op_rows));
    return &op_table[index];
}

void op_destroy(struct object *object)
{
    object_unregister(OBJECT_OP, object);
    free(object);
}

static COLD int undefined_op_error(const struct op_row *row, const struct datatype *type)
{
    if (!row->families)
        return fail(WEFT_ERR_OP, "%s is for one-sided calls only; choose another op", row->name);
    if (!type->basic)
        return fail(WEFT_ERR_OP,
                    "%s is not defined on %s, which mixes basic types; make an op for it with "
                    "MPI_Op_create",
                    row->name, datatype_label(type));
    return fail(WEFT_ERR_OP, "%s is not defined on %s; %s", row->name, datatype_label(type->basic),
                row->families == PAIRS ? "use a pair type such as MPI_DOUBLE_INT"
                                       : "use another type, or make an op with MPI_Op_create");
}

bool op_takes_bytes_as_integers;

int op_check(const struct op *op, const struct datatype *type)
{
    if (op->user.function)
        return 0;
    const struct op_row *row = &op_rows[op->object.index];
    if (LIKELY(type->basic ? row->families >> type->basic->family & 1
                           : row->families && type->size == 0))
        return 0;
    bool is_byte = type->basic && type->basic->family == FAMILY_BYTE;
    if (op_takes_bytes_as_integers && is_byte && (row->families & INTEGERS))
        return 0;
    return undefined_op_error(row, type);
}

int op_check_one_sided(const struct op *op, const struct datatype *type)
{
    if (op->user.function)
        return fail(WEFT_ERR_OP, "one-sided calls cannot use an op from MPI_Op_create; choose a "
                                 "predefined one");
    return op_rows[op->object.index].families ? op_check(op, type) : 0;
}

bool op_is_exact(const struct op *op, const struct datatype *type)
{
    const struct datatype *basic = type->basic;
    if (op->user.function || !basic)
        return false;
    if (basic->family == FAMILY_PAIR)
        basic = basic->contents.types[0];
    /* Even the maximum of reals depends on the order, if they are NaNs or zeros of both signs. */
    return basic->family != FAMILY_REAL && basic->family != FAMILY_COMPLEX;
}

static op_kernel *widest_kernel(enum op_arithmetic arithmetic, enum number_format format)
{
#if defined(__x86_64__)
    enum vector_unit unit = vector_unit_widest();
    if (unit == VECTORS_AVX512)
        return op_kernel_avx512(arithmetic, format);
    if (unit == VECTORS_AVX2)
        return op_kernel_avx2(arithmetic, format);
#endif
    return op_kernel_baseline(arithmetic, format);
}

enum op_arithmetic op_arithmetic_of(const struct op *op, const struct datatype *basic)
{
    enum op_arithmetic arithmetic = op_rows[op->object.index].arithmetic;
    if (arithmetic == ARITHMETIC_PROD && basic->family == FAMILY_COMPLEX)
        return ARITHMETIC_COMPLEX_PROD;
    return arithmetic;
}

static inline op_kernel *kernel_for(const struct op *op, const struct datatype *basic, int64_t size)
{
    enum op_arithmetic arithmetic = op_arithmetic_of(op, basic);
    op_kernel *kernel = size < WIDE_FROM ? op_kernel_baseline(arithmetic, basic->format)
                                         : widest_kernel(arithmetic, basic->format);
    return LIKELY(kernel) ? kernel : op_kernel_scalar(arithmetic, basic->format);
}

op_kernel *op_direct_kernel(const struct op *op, const struct datatype *type, int64_t size)
{
    return op->user.function || type->basic != type || type->family == FAMILY_PAIR
               ? NULL
               : kernel_for(op, type, size);
}

/* On `size` bytes of packed elements of a basic type. */
static inline void apply_packed(const struct op *op, const struct datatype *basic, const char *left,
                                const char *right, char *result, int64_t size)
{
    if (UNLIKELY(basic->family == FAMILY_PAIR))
        op_kernel_minloc_maxloc(basic, op->object.index == WEFT_MINLOC, true, left, right, result,
                                size / basic->size);
    else
        kernel_for(op, basic, size)(left, right, result, size);
}

void op_accumulate(const struct op *op, const struct datatype *type, void *buffer, int64_t offset,
                   const void *packed, int64_t size)
{
    assert(!op->user.function);
    if (size == 0 || op->object.index == WEFT_NO_OP)
        return;
    if (op->object.index == WEFT_REPLACE) {
        datatype_unpack(type, buffer, offset, packed, size);
    } else if (datatype_is_contiguous(type, offset + size)) {
        char *data = datatype_start(type, buffer) + offset;
        apply_packed(op, type->basic, data, packed, data, size);
    } else {
        char data[PIECE_SIZE];
        int64_t step = PIECE_SIZE - PIECE_SIZE % type->basic->size;
        for (int64_t done = 0; done < size; done += step) {
            int64_t piece = MIN(step, size - done);
            datatype_pack(type, buffer, offset + done, data, piece);
            apply_packed(op, type->basic, data, (const char *)packed + done, data, piece);
            datatype_unpack(type, buffer, offset + done, data, piece);
        }
    }
}

static NOINLINE void apply_noncontiguous(const struct op *op, const struct datatype *type,
                                         const void *left, const void *right, void *result,
                                         int64_t count)
{
    if (type->family == FAMILY_PAIR) {
        op_kernel_minloc_maxloc(type, op->object.index == WEFT_MINLOC, false, left, right, result,
                                count);
        return;
    }
    char left_data[PIECE_SIZE], right_data[PIECE_SIZE];
    int64_t size = count * type->size, step = PIECE_SIZE - PIECE_SIZE % type->basic->size;
    for (int64_t done = 0; done < size; done += step) {
        int64_t piece = MIN(step, size - done);
        datatype_pack(type, left, done, left_data, piece);
        datatype_pack(type, right, done, right_data, piece);
        apply_packed(op, type->basic, left_data, right_data, left_data, piece);
        datatype_unpack(type, result, done, left_data, piece);
    }
}

/* How far a user's function that assigns whole structs may reach beyond an element's data, at
 * either end. The limit is more than any allocation gets, and keeps sums from overflowing. */
static size_t padding_of(const struct datatype *type)
{
    uint64_t extent = type->extent < 0 ? -(uint64_t)type->extent : (uint64_t)type->extent;
    uint64_t padding = extent - MIN(extent, (uint64_t)type->true_extent);
    return MIN(MAX(padding, (uint64_t)type->alignment), UINT64_C(1) << 60);
}

/* A user's function overwrites its right operand, so here it gets a copy of that. */
static int apply_user_onto_left(const struct op *op, struct datatype *type, void *left,
                                const void *right, int64_t count)
{
    /* The extra cache line lets the copy be aligned as the original is. */
    int64_t low, span;
    size_t margin = padding_of(type) + CACHE_LINE;
    char on_stack[STACK_COPY_SIZE], *memory = NULL;
    if (datatype_span(type, count, &low, &span))
        memory = span + 2 * margin <= sizeof on_stack ? on_stack : malloc(span + 2 * margin);
    if (!memory)
        return fail_no_memory("a copy of an operand of a user's op");
    uintptr_t copy = (uintptr_t)memory + margin - low;
    copy -= (copy - (uintptr_t)right) % CACHE_LINE;

    datatype_copy(type, right, type, (void *)copy, 0, count * type->size);
    op->user.invoke(op->user.function, left, (void *)copy, count, type);
    datatype_copy(type, (void *)copy, type, left, 0, count * type->size);
    if (memory != on_stack)
        free(memory);
    return 0;
}

static NOINLINE int apply_user(const struct op *op, struct datatype *type, const void *left,
                               const void *right, void *result, int64_t count)
{
    if (result == left)
        return apply_user_onto_left(op, type, result, right, count);
    datatype_copy(type, right, type, result, 0, count * type->size);
    op->user.invoke(op->user.function, left, result, count, type);
    return 0;
}

int op_apply(const struct op *op, struct datatype *type, const void *left, const void *right,
             void *result, int64_t count)
{
    int64_t size = count * type->size;
    if (UNLIKELY(size == 0))
        return 0;
    if (op->user.function)
        return apply_user(op, type, left, right, result, count);
    if (LIKELY(datatype_is_contiguous(type, size)))
        apply_packed(op, type->basic, datatype_start(type, left), datatype_start(type, right),
                     datatype_start(type, result), size);
    else
        apply_noncontiguous(op, type, left, right, result, count);
    return 0;
}
