/* Keeps two running collectives of a communicator from using the same tag. The sequence numbers
 * in tags wrap around (coll/tag.h), so a collective is deferred while one that may have its tag
 * is still running. All members have started that earlier one, so it completes without the later
 * one. */
#pragma once

#include "base/list.h"

/* The unfinished nonblocking collectives. Both lists are in order of sequence number. */
struct tag_window {
    struct list admitted, deferred;
};

struct tag_window_entry {
    struct list link;
    struct tag_window *window;
    uint32_t number;
    bool is_deferred;
    struct schedule *schedule;
};

/* Whether a collective that is later than all entries may run. */
bool tag_window_admits(const struct tag_window *window, uint32_t number);

/* Sets `is_deferred`. */
void tag_window_enter(struct tag_window_entry *entry);

/* Calls `admitted` for each entry that is no longer deferred. */
void tag_window_leave(struct tag_window_entry *entry, void (*admitted)(struct schedule *schedule));
