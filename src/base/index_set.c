#include "base/index_set.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

enum { WORD_SHIFT = 6, WORD_BITS = 1 << WORD_SHIFT };

static size_t words_at(uint32_t words, int level)
{
    return words ? ((words - 1) >> (WORD_SHIFT * level)) + 1 : 0;
}

static uint64_t free_bits(const struct index_set *set, int level, uint32_t word)
{
    return word < words_at(set->words, level) ? ~set->levels[level][word] : UINT64_MAX;
}

static NOINLINE uint32_t search_levels(const struct index_set *set, uint32_t lowest)
{
    int level = 0;
    uint32_t bit = lowest;
    uint64_t bits;
    while (!(bits = free_bits(set, level, bit / WORD_BITS) >> bit % WORD_BITS)) {
        bit = bit / WORD_BITS + 1;
        level++;
        assert(level < INDEX_SET_LEVELS);
    }
    bit += __builtin_ctzll(bits);
    while (level-- > 0)
        bit = bit * WORD_BITS + __builtin_ctzll(free_bits(set, level, bit));
    return bit;
}

uint32_t index_set_next_free(const struct index_set *set, uint32_t lowest)
{
    if (LIKELY(lowest == 0 && set->words > 0 && ~set->levels[0][0]))
        return __builtin_ctzll(~set->levels[0][0]);
    return search_levels(set, lowest);
}

static NOINLINE bool grow(struct index_set *set, uint32_t index)
{
    struct index_set grown = {.words = MAX(2 * set->words, index / WORD_BITS + 1)};
    size_t total = 0;
    for (int level = 0; level < INDEX_SET_LEVELS; level++)
        total += words_at(grown.words, level);
    uint64_t *next = calloc(total, sizeof *next);
    if (!next)
        return false;
    for (int level = 0; level < INDEX_SET_LEVELS; level++) {
        grown.levels[level] = next;
        if (set->words)
            memcpy(next, set->levels[level], words_at(set->words, level) * sizeof *next);
        next += words_at(grown.words, level);
    }
    free(set->levels[0]);
    *set = grown;
    return true;
}

bool index_set_add(struct index_set *set, uint32_t index)
{
    if (index / WORD_BITS >= set->words && !grow(set, index))
        return false;
    for (int level = 0; level < INDEX_SET_LEVELS; level++, index /= WORD_BITS) {
        uint64_t *word = &set->levels[level][index / WORD_BITS];
        *word |= UINT64_C(1) << index % WORD_BITS;
        if (*word != UINT64_MAX)
            break;
    }
    return true;
}

void index_set_remove(struct index_set *set, uint32_t index)
{
    assert(index / WORD_BITS < set->words);
    bool was_full = true;
    for (int level = 0; was_full && level < INDEX_SET_LEVELS; level++, index /= WORD_BITS) {
        uint64_t *word = &set->levels[level][index / WORD_BITS];
        was_full = *word == UINT64_MAX;
        *word &= ~(UINT64_C(1) << index % WORD_BITS);
    }
}

void index_set_clear(struct index_set *set)
{
    free(set->levels[0]);
    *set = (struct index_set){0};
}
