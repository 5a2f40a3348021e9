/* Subarrays and distributed arrays: a choice of indices in each dimension of a whole array. */
#include "base/error.h"
#include "datatype/outline.h"
#include "datatype/recipe.h"

#include <inttypes.h>

/* Of `size` indices, blocks of `block` from `first` on, `period` apart. The last may be cut. */
struct autotuner {
    int64_t size, first, block, period;
};

/* Adds a dimension whose indices are `*step` bytes apart, and sets the step of the next. */
static void add_dimension(struct workshop *shop, struct outline *outline, int64_t *step,
                          struct autotuner choice)
{
    int64_t left = MAX(choice.size - choice.first, 0);
    int64_t blocks = left / choice.period, rest = left % choice.period;
    if (rest >= choice.block) {
        blocks++;
        rest = 0;
    }
    struct outline whole_blocks = *outline, cut_block = *outline;
    outline_repeat(shop, &whole_blocks, blocks ? choice.block : 0, *step);
    outline_repeat(shop, &whole_blocks, blocks,
                   blocks > 1 ? checked_multiply(shop, choice.period, *step) : 0);
    *outline = whole_blocks;
    if (rest > 0) {
        outline_repeat(shop, &cut_block, rest, *step);
        outline_shift(shop, &cut_block, checked_multiply(shop, left - rest, *step));
        struct chain chain = chain_begin(shop, 2);
        chain_append(&chain, &whole_blocks);
        chain_append(&chain, &cut_block);
        *outline = chain_end(&chain);
    }
    if (left > 0)
        outline_shift(shop, outline, checked_multiply(shop, choice.first, *step));
    *step = checked_multiply(shop, *step, choice.size);
}

static int check_dimensions(int64_t dimensions)
{
    if (dimensions == 0)
        return fail(WEFT_ERR_DIMS, "ndims is 0; an array needs at least one dimension");
    return 0;
}

/* The dimension that varies `rank`-fastest in memory. */
static int64_t dimension_at(int64_t rank, int64_t dimensions, int64_t order)
{
    return order == WEFT_ORDER_FORTRAN ? rank : dimensions - 1 - rank;
}

int subarray_outline(struct workshop *shop, const struct recipe *recipe, struct outline *outline)
{
    int64_t dimensions = recipe->numbers[0], step = recipe->types[0]->extent;
    const int64_t *sizes = recipe->numbers + 1, *subsizes = sizes + dimensions;
    const int64_t *starts = subsizes + dimensions, order = starts[dimensions];
    TRY(check_dimensions(dimensions));
    for (int64_t rank = 0; rank < dimensions; rank++) {
        int64_t at = dimension_at(rank, dimensions, order);
        if (sizes[at] < 0 || subsizes[at] < 0 || starts[at] < 0 ||
            starts[at] > sizes[at] - subsizes[at])
            return fail(WEFT_ERR_ARG,
                        "dimension %" PRId64 " has size %" PRId64 ", subsize %" PRId64
                        " and start %" PRId64 "; the subarray must lie within the array",
                        at, sizes[at], subsizes[at], starts[at]);
        outline_repeat(shop, outline, subsizes[at], step);
        outline_shift(shop, outline, checked_multiply(shop, starts[at], step));
        step = checked_multiply(shop, step, sizes[at]);
    }
    outline_resize(shop, outline, 0, step);
    return 0;
}

struct distribution {
    int64_t dimension, size, kind, block, processes;
};

static int choose_indices(struct workshop *shop, struct distribution given, int64_t coordinate,
                          struct autotuner *choice)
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
    int64_t period = checked_multiply(shop, block, given.processes);
    if (shop->overflowed)
        return 0;
    if (given.kind == WEFT_DISTRIBUTE_BLOCK && period < given.size)
        return fail(WEFT_ERR_ARG,
                    "in dimension %" PRId64 ", %" PRId64 " blocks of %" PRId64
                    " do not cover %" PRId64 " indices; make the blocks larger",
                    given.dimension, given.processes, block, given.size);
    *choice = (struct autotuner){given.size, coordinate * block, block, period};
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

int darray_outline(struct workshop *shop, const struct recipe *recipe, struct outline *outline)
{
    int64_t size = recipe->numbers[0], process = recipe->numbers[1];
    int64_t dimensions = recipe->numbers[2], step = recipe->types[0]->extent;
    const int64_t *global_sizes = recipe->numbers + 3, *kinds = global_sizes + dimensions;
    const int64_t *blocks = kinds + dimensions, *grid = blocks + dimensions;
    int64_t order = grid[dimensions];
    TRY(check_dimensions(dimensions));
    TRY(check_grid(size, process, dimensions, global_sizes, grid));

    /* The grid of processes is in C order, whatever the order of the array. */
    int64_t passed = 1;
    for (int64_t rank = 0; rank < dimensions; rank++) {
        int64_t at = dimension_at(rank, dimensions, order);
        int64_t neighbour = order == WEFT_ORDER_FORTRAN ? size / passed / grid[at] : passed;
        struct distribution given = {at, global_sizes[at], kinds[at], blocks[at], grid[at]};
        struct autotuner choice;
        TRY(choose_indices(shop, given, process / neighbour % grid[at], &choice));
        if (shop->overflowed)
            return 0;
        add_dimension(shop, outline, &step, choice);
        passed *= grid[at];
    }
    outline_resize(shop, outline, 0, step);
    return 0;
}
