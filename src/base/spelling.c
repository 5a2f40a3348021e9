#include "base/spelling.h"

#include <ctype.h>
#include <string.h>

enum { LONGEST_WORD = 80, SHORTEST_FRAGMENT = 4 };

/* How many letters must be added, dropped or changed to turn one word into the other. */
static size_t edit_distance(const char *a, const char *b)
{
    size_t length = strlen(b);
    size_t row[LONGEST_WORD + 1];
    for (size_t j = 0; j <= length; j++)
        row[j] = j;
    for (; *a; a++) {
        size_t diagonal = row[0]++;
        for (size_t j = 1; j <= length; j++) {
            bool differ = tolower((unsigned char)*a) != tolower((unsigned char)b[j - 1]);
            size_t cheapest = MIN(diagonal + differ, MIN(row[j], row[j - 1]) + 1);
            diagonal = row[j];
            row[j] = cheapest;
        }
    }
    return row[length];
}

void spelling_consider(struct spelling *spelling, const char *candidate)
{
    size_t length = strlen(spelling->typed);
    if (length > LONGEST_WORD)
        return;
    size_t distance = edit_distance(candidate, spelling->typed);
    bool is_fragment = length >= SHORTEST_FRAGMENT && strcasestr(candidate, spelling->typed);
    bool is_close = is_fragment || distance <= 1 + length / 4;
    if (is_close && (!spelling->best || distance < spelling->distance)) {
        spelling->best = candidate;
        spelling->distance = distance;
    }
}
