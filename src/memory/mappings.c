#include "memory/mappings.h"

#include <inttypes.h>
#include <stdio.h>

bool mappings_widen_anonymous(struct address_range *range)
{
    FILE *maps = fopen("/proc/self/maps", "re");
    if (!maps)
        return false;
    struct address_range whole = {range->start, range->start};
    struct address_range mapping;
    char permissions[5];
    uint64_t inode;
    while (whole.end < range->end &&
           fscanf(maps, "%" SCNxPTR "-%" SCNxPTR " %4s %*s %*s %" SCNu64 "%*[^\n]", &mapping.start,
                  &mapping.end, permissions, &inode) == 4) {
        if (mapping.end <= whole.end)
            continue;
        if (mapping.start > whole.end || inode != 0 || permissions[1] != 'w' ||
            permissions[3] != 'p')
            break;
        whole = (struct address_range){MIN(whole.start, mapping.start), mapping.end};
    }
    fclose(maps);
    if (whole.end < range->end)
        return false;
    *range = whole;
    return true;
}
