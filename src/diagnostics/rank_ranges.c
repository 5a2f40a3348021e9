#include "diagnostics/rank_ranges.h"

enum { MOST_RANGES = 5 };

void rank_ranges_print(FILE *stream, const int *ranks, int count)
{
    int index = 0;
    fputs(count == 1 ? "rank " : "ranks ", stream);
    for (int ranges = 0; index < count && ranges < MOST_RANGES; ranges++) {
        int from = ranks[index++], to = from;
        while (index < count && ranks[index] == to + 1)
            to = ranks[index++];
        fprintf(stream, to > from ? "%s%d-%d" : "%s%d", ranges > 0 ? ", " : "", from, to);
    }
    if (index < count)
        fprintf(stream, ", ... (%d in all)", count);
}
