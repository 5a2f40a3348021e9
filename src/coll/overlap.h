/* A communicator's nonblocking collectives that have not ended. The numbers in tags go round
 * (coll/tag.h), so a collective sends and receives nothing while one that may have its tag is still
 * running. All members have started that one, so it ends without the later one's help. */
#pragma once

#include "base/list.h"

/* Both lists are by rising number. */
struct overlap {
    struct list admitted, deferred;
};

struct overlap_entry {
    struct list link;
    struct overlap *overlap;
    uint32_t number;
    bool is_deferred;
    struct schedule *schedule;
};

/* Whether a collective that is later than all entries may run. */
bool overlap_admits(const struct overlap *overlap, uint32_t number);

/* Sets `is_deferred`. */
void overlap_enter(struct overlap_entry *entry);

/* Calls `admitted` for each entry that is no longer deferred. */
void overlap_leave(struct overlap_entry *entry, void (*admitted)(struct schedule *schedule));
