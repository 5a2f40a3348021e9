#include "rma/window_table.h"

#include <assert.h>
#include <stdlib.h>

static struct window *first_slots[16];

struct window_table window_table = {.slots = first_slots, .capacity = COUNT_OF(first_slots)};

static struct window **slot_of(uint64_t number)
{
    return &window_table.slots[number & (window_table.capacity - 1)];
}

static int grow(void)
{
    struct window **old = window_table.slots;
    uint32_t old_capacity = window_table.capacity;
    struct window **slots = calloc(2 * (size_t)old_capacity, sizeof(struct window *));
    if (!slots)
        return fail_no_memory("the table of windows");
    window_table.slots = slots;
    window_table.capacity *= 2;
    for (uint32_t slot = 0; slot < old_capacity; slot++)
        if (old[slot])
            *slot_of(old[slot]->number) = old[slot];
    if (old != first_slots)
        free(old);
    return 0;
}

static void issue_number(struct window *window)
{
    while (*slot_of(++window_table.latest))
        continue;
    window->number = (uint32_t)window_table.latest;
    *slot_of(window->number) = window;
}

int window_table_add(struct window *window)
{
    if (window_table.used >= window_table.capacity / 2)
        TRY(grow());
    issue_number(window);
    window_table.used++;
    return 0;
}

void window_table_renumber(struct window *window, uint32_t number)
{
    uint32_t latest = (uint32_t)window_table.latest;
    if (number <= latest)
        return;
    assert(*slot_of(window->number) == window);
    *slot_of(window->number) = NULL;
    window_table.latest += number - latest - 1;
    issue_number(window);
}

void window_table_remove(const struct window *window)
{
    if (*slot_of(window->number) != window)
        return;
    *slot_of(window->number) = NULL;
    assert(window_table.used > 0);
    window_table.used--;
}
