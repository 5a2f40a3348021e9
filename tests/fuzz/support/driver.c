/* Usage: fuzz_NAME COUNT
 * Gives a target its seeds, which it must accept, and then COUNT seeded mutations of them. */
#include "fuzz/support/fuzz.h"

enum { SEED_LIMIT = 64, MOST_MUTATIONS = 4, LONGEST_STRETCH = 64 };

static struct draft seeds[SEED_LIMIT];
static int seed_count;

void fuzz_seed(const void *bytes, size_t size)
{
    CHECK(seed_count < SEED_LIMIT && size > 0);
    draft_add(&seeds[seed_count++], bytes, size);
}

static void overwrite(struct draft *input, size_t at, const void *bytes, size_t size)
{
    memcpy(input->bytes + at, bytes, MIN(size, input->size - at));
}

/* Lengths and indices go wrong next to powers of two. */
static void put_awkward_number(struct draft *input, size_t at)
{
    size_t width = (size_t)1 << random_below(4);
    uint64_t number = (UINT64_C(1) << random_below(8 * (int64_t)width)) - random_below(3);
    number = random_below(4) ? number : -number;
    overwrite(input, at, &number, width);
}

static void replace_stretch(struct draft *input, size_t at)
{
    const struct draft *other = &seeds[random_below(seed_count)];
    size_t from = (size_t)random_below((int64_t)other->size);
    size_t added = (size_t)random_below(LONGEST_STRETCH),
           removed = (size_t)random_below(LONGEST_STRETCH);
    added = MIN(added, MIN(other->size - from, sizeof input->bytes - input->size));
    removed = MIN(removed, input->size - at);
    memmove(input->bytes + at + added, input->bytes + at + removed, input->size - at - removed);
    memcpy(input->bytes + at, other->bytes + from, added);
    input->size += added - removed;
}

static void mutate(struct draft *input)
{
    size_t at = (size_t)random_below((int64_t)input->size);
    int64_t way = random_below(16);
    if (way == 0)
        input->size = at;
    else if (way < 4)
        replace_stretch(input, at);
    else if (way < 7)
        input->bytes[at] ^= (uint8_t)(1 << random_below(8));
    else if (way < 10)
        input->bytes[at] += random_below(2) ? 1 : -1;
    else
        put_awkward_number(input, at);
}

/* From memory of the exact size, so that a sanitizer sees a read past the end. */
static bool try(const struct draft *input)
{
    uint8_t *bytes = memcpy(check_allocate(input->size), input->bytes, input->size);
    bool accepted = fuzz_one(bytes, input->size);
    free(bytes);
    return accepted;
}

int main(int argc, char **argv)
{
    CHECK(argc == 2);
    long count = strtol(argv[1], NULL, 10), refused = 0;
    fuzz_start();
    for (int seed = 0; seed < seed_count; seed++)
        for (int tries = 1; !try(&seeds[seed]); tries++) /* a loaded kernel may deliver late */
            if (tries == 100)
                CHECK_FAIL("seed %d is refused", seed);
    for (long round = 0; round < count; round++) {
        struct draft input = seeds[round % seed_count];
        for (int64_t left = random_between(1, MOST_MUTATIONS); left > 0 && input.size > 0; left--)
            mutate(&input);
        refused += !try(&input);
    }
    CHECK(refused > 0);
    return 0;
}
