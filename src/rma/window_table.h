/* The table of window numbers, by which active messages name windows. Unlike a handle's index, a
 * number is not reused for 2^32 windows, so a late message for a broken window that has been freed
 * cannot reach another window. */
#pragma once

#include "rma/window.h"

/* Numbers that would share a slot with a window in use are skipped. */
extern struct window_table {
    struct window **slots; /* by the number's low bits */
    uint32_t capacity, used;
    uint64_t latest;
} window_table;

/* Gives the window its `number`. */
int window_table_add(struct window *window);

/* Moves a window that no message names yet to a higher number, if that has not been issued. It gets
 * a later one if that number's slot is in use. */
void window_table_renumber(struct window *window, uint32_t number);

/* Does nothing for a window that is not in it. */
void window_table_remove(const struct window *window);

static inline struct window *window_table_find(uint32_t number)
{
    struct window *window = window_table.slots[number & (window_table.capacity - 1)];
    return LIKELY(window && window->number == number) ? window : NULL;
}

static inline bool window_number_was_issued(uint32_t number)
{
    return number <= window_table.latest;
}
