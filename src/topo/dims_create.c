/* MPI_Dims_create: of all ways to write a number as a product, finds the one whose largest and
 * smallest factors are closest. Among equals, it prefers the one whose small factors are larger. */
#include "topo/calls.h"

#include <limits.h>
#include <string.h>

enum {
    MAX_DIVISORS = 1600, /* of any int */
    MAX_FACTORS = 31,    /* more than any int has primes, so further ones are all 1 */
};

struct dims_search {
    int divisors[MAX_DIVISORS], divisor_count; /* ascending */
    int factor_count;
    int trial[MAX_FACTORS], best[MAX_FACTORS]; /* descending */
    int best_spread;
};

static void list_divisors(struct dims_search *search, int number)
{
    int count = 0;
    for (int divisor = 1; divisor <= number / divisor; divisor++)
        if (number % divisor == 0)
            search->divisors[count++] = divisor;
    for (int i = count - 1; i >= 0; i--)
        if (number / search->divisors[i] != search->divisors[i])
            search->divisors[count++] = number / search->divisors[i];
    search->divisor_count = count;
}

/* Exact up to INT_MAX, and otherwise some larger number. */
static int64_t power(int base, int exponent)
{
    int64_t result = 1;
    while (exponent-- > 0 && result <= INT_MAX)
        result *= base;
    return result;
}

static int largest_prime_factor(const struct dims_search *search, int number)
{
    int prime = 1;
    for (int i = 1; i < search->divisor_count && number > 1; i++)
        for (prime = search->divisors[i]; number % prime == 0;)
            number /= prime;
    return prime;
}

static void keep_if_better(struct dims_search *search)
{
    int last = search->factor_count - 1, spread = search->trial[0] - search->trial[last];
    while (last > 0 && search->trial[last] == search->best[last])
        last--;
    if (spread < search->best_spread ||
        (spread == search->best_spread && search->trial[last] > search->best[last])) {
        search->best_spread = spread;
        memcpy(search->best, search->trial, sizeof search->best);
    }
}

/* Tries all ways to make `rest` from the factors at `position` and after, none above `limit`. */
static void extend(struct dims_search *search, int position, int rest, int limit)
{
    int slots = search->factor_count - position;
    if (slots == 0) {
        keep_if_better(search);
        return;
    }
    int lowest = largest_prime_factor(search, rest);
    for (int i = 0; i < search->divisor_count && search->divisors[i] <= MIN(limit, rest); i++) {
        int factor = search->trial[position] = search->divisors[i];
        if (factor < lowest || rest % factor != 0 || power(factor, slots) < rest)
            continue;
        /* To equal the best so far, no factor may be smaller than this. */
        int needed = MAX(search->trial[0] - search->best_spread, 1);
        if (factor >= needed && power(needed, slots - 1) <= rest / factor)
            extend(search, position + 1, rest / factor, factor);
    }
}

int weft_dims_create(int nnodes, int ndims, int *dims)
{
    if (nnodes < 1)
        return fail(WEFT_ERR_ARG, "nnodes is %d, but must be at least 1", nnodes);
    if (ndims < 0)
        return fail(WEFT_ERR_DIMS, "ndims is %d, but must not be negative", ndims);
    int rest = nnodes, open = 0;
    for (int i = 0; i < ndims; i++) {
        if (dims[i] < 0)
            return fail(WEFT_ERR_DIMS, "dims[%d] is %d, but must not be negative", i, dims[i]);
        if (dims[i] > 0 && rest % dims[i] != 0)
            return fail(WEFT_ERR_DIMS,
                        "%d nodes are no multiple of the dimensions that are given; set those "
                        "that are to be chosen to 0",
                        nnodes);
        rest /= MAX(dims[i], 1);
        open += dims[i] == 0;
    }
    if (open == 0 && rest == 1)
        return 0;
    if (open == 0)
        return fail(WEFT_ERR_DIMS,
                    "the dimensions make %d nodes, not %d; set those that are to be "
                    "chosen to 0",
                    nnodes / rest, nnodes);

    struct dims_search search = {.factor_count = MIN(open, MAX_FACTORS), .best_spread = INT_MAX};
    list_divisors(&search, rest);
    extend(&search, 0, rest, rest);
    for (int i = 0, next = 0; i < ndims; i++)
        if (dims[i] == 0)
            dims[i] = next < MAX_FACTORS ? search.best[next++] : 1;
    return 0;
}
