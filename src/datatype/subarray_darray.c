/* The type maps of subarrays and distributed arrays, which select indices in each dimension of a
 * whole array. */
#include "base/error.h"
#include "datatype/contents.h"
#include "datatype/typemap_builder.h"

#include <inttypes.h>

/* Of `size` indices, blocks of `block` from `first` on, `period` apart. The last may be shorter. */
struct index_selection {
    int64_t size, first, block, period;
};

/* Adds a dimension whose indices are `*step` bytes apart, and sets the step of the next. */
static void add_dimension(struct typemap_builder *builder, struct typemap *typemap, int64_t *step,
                          struct index_selection selection)
{
    int64_t left = MAX(selection.size - selection.first, 0);
    int64_t blocks = left / selection.period, rest = left % selection.period;
    if (rest >= selection.block) {
        blocks++;
        rest = 0;
    }
    struct typemap whole_blocks = *typemap, last_block = *typemap;
    typemap_repeat(builder, &whole_blocks, blocks ? selection.block : 0, *step);
    typemap_repeat(builder, &whole_blocks, blocks,
                   blocks > 1 ? checked_multiply(builder, selection.period, *step) : 0);
    *typemap = whole_blocks;
    if (rest > 0) {
        typemap_repeat(builder, &last_block, rest, *step);
        typemap_shift(builder, &last_block, checked_multiply(builder, left - rest, *step));
        struct typemap_concat concat = typemap_concat_begin(builder, 2);
        typemap_concat_append(&concat, &whole_blocks);
        typemap_concat_append(&concat, &last_block);
        *typemap = typemap_concat_end(&concat);
    }
    if (left > 0)
        typemap_shift(builder, typemap, checked_multiply(builder, selection.first, *step));
    *step = checked_multiply(builder, *step, selection.size);
}

static int check_dimensions(int64_t dimensions)
{
    if (dimensions == 0)
        return fail(WEFT_ERR_DIMS, "ndims is 0; an array needs at least one dimension");
    return 0;
}

/* The dimension at a `level` of the memory layout, where level 0 varies fastest. */
static int64_t dimension_at(int64_t level, int64_t dimensions, int64_t order)
{
    return order == WEFT_ORDER_FORTRAN ? level : dimensions - 1 - level;
}

int typemap_of_subarray(struct typemap_builder *builder, const struct datatype_contents *contents,
                        struct typemap *typemap)
{
    int64_t dimensions = contents->numbers[0], step = contents->types[0]->extent;
    const int64_t *sizes = contents->numbers + 1, *subsizes = sizes + dimensions;
    const int64_t *starts = subsizes + dimensions, order = starts[dimensions];
    TRY(check_dimensions(dimensions));
    for (int64_t level = 0; level < dimensions; level++) {
        int64_t at = dimension_at(level, dimensions, order);
        if (sizes[at] < 0 || subsizes[at] < 0 || starts[at] < 0 ||
            starts[at] > sizes[at] - subsizes[at])
            return fail(WEFT_ERR_ARG,
                        "dimension %" PRId64 " has size %" PRId64 ", subsize %" PRId64
                        " and start %" PRId64 "; the subarray must lie within the array",
                        at, sizes[at], subsizes[at], starts[at]);
        typemap_repeat(builder, typemap, subsizes[at], step);
        typemap_shift(builder, typemap, checked_multiply(builder, starts[at], step));
        step = checked_multiply(builder, step, sizes[at]);
    }
    typemap_resize(builder, typemap, 0, step);
    return 0;
}

struct darray_dimension {
    int64_t dimension, size, kind, block, processes;
};

static int select_indices(struct typemap_builder *builder, struct darray_dimension given,
                          int64_t coordinate, struct index_selection *selection)
{
    int64_t block = given.block;
    if (given.kind == WEFT_DISTRIBUTE_NONE) {
        block = MAX(given.size, 1);
    } else if (block == WEFT_DISTRIBUTE_DFLT_DARG) {
        bool cyclic = given.kind == WEFT_DISTRIBUTE_CYCLIC;
        block = cyclic || given.size == 0 ? 1 : (given.size - 1) / given.processes + 1;
    } else if (block < 1) {
        return fail(WEFT_ERR_ARG,
                    "array_of_dargs[%" PRId64 "] is %" PRId64 "; it must be positive or "
                    "MPI_DISTRIBUTE_DFLT_DARG",
                    given.dimension, block);
    }
    int64_t period = checked_multiply(builder, block, given.processes);
    if (builder->overflowed)
        return 0;
    if (given.kind == WEFT_DISTRIBUTE_BLOCK && period < given.size)
        return fail(WEFT_ERR_ARG,
                    "in dimension %" PRId64 ", %" PRId64 " blocks of %" PRId64
                    " do not cover %" PRId64 " indices; make the blocks larger",
                    given.dimension, given.processes, block, given.size);
    *selection = (struct index_selection){given.size, coordinate * block, block, period};
    return 0;
}

static int check_grid(int64_t size, int64_t rank, int64_t dimensions, const int64_t *global_sizes,
                      const int64_t *grid)
{
    if (rank < 0 || rank >= size)
        return fail(WEFT_ERR_RANK, "rank is %" PRId64 "; it must be from 0 to below size, %" PRId64,
                    rank, size);
    int64_t processes = 1;
    for (int64_t at = 0; at < dimensions; at++) {
        if (global_sizes[at] < 0 || grid[at] < 1)
            return fail(WEFT_ERR_ARG,
                        "dimension %" PRId64 " has %" PRId64 " indices on %" PRId64
                        " processes; both must be positive",
                        at, global_sizes[at], grid[at]);
        if (__builtin_mul_overflow(processes, grid[at], &processes))
            processes = 0;
    }
    if (processes != size)
        return fail(WEFT_ERR_ARG, "the product of array_of_psizes must equal size, %" PRId64, size);
    return 0;
}

int typemap_of_darray(struct typemap_builder *builder, const struct datatype_contents *contents,
                      struct typemap *typemap)
{
    int64_t size = contents->numbers[0], process = contents->numbers[1];
    int64_t dimensions = contents->numbers[2], step = contents->types[0]->extent;
    const int64_t *global_sizes = contents->numbers + 3, *kinds = global_sizes + dimensions;
    const int64_t *blocks = kinds + dimensions, *grid = blocks + dimensions;
    int64_t order = grid[dimensions];
    TRY(check_dimensions(dimensions));
    TRY(check_grid(size, process, dimensions, global_sizes, grid));

    /* The grid of processes is in C order, whatever the order of the array. */
    int64_t passed = 1;
    for (int64_t level = 0; level < dimensions; level++) {
        int64_t at = dimension_at(level, dimensions, order);
        int64_t neighbour = order == WEFT_ORDER_FORTRAN ? size / passed / grid[at] : passed;
        struct darray_dimension given = {at, global_sizes[at], kinds[at], blocks[at], grid[at]};
        struct index_selection selection;
        TRY(select_indices(builder, given, process / neighbour % grid[at], &selection));
        if (builder->overflowed)
            return 0;
        add_dimension(builder, typemap, &step, selection);
        passed *= grid[at];
    }
    typemap_resize(builder, typemap, 0, step);
    return 0;
}
