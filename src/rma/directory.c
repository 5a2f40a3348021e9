#include "rma/directory.h"

#include <assert.h>
#include <stdlib.h>

static struct window *first_slots[16];

struct window_directory window_directory = {.slots = first_slots,
                                            .capacity = COUNT_OF(first_slots)};

static struct window **slot_of(uint64_t number)
{
    return &window_directory.slots[number & (window_directory.capacity - 1)];
}

static int grow(void)
{
    struct window **old = window_directory.slots;
    uint32_t old_capacity = window_directory.capacity;
    struct window **slots = calloc(2 * (size_t)old_capacity, sizeof(struct window *));
    if (!slots)
        return fail_no_memory("the table of windows");
    window_directory.slots = slots;
    window_directory.capacity *= 2;
    for (uint32_t slot = 0; slot < old_capacity; slot++)
        if (old[slot])
            *slot_of(old[slot]->number) = old[slot];
    if (old != first_slots)
        free(old);
    return 0;
}

int directory_add(struct window *window)
{
    if (window_directory.used >= window_directory.capacity / 2)
        TRY(grow());
    while (*slot_of(++window_directory.latest))
        continue;
    window->number = (uint32_t)window_directory.latest;
    *slot_of(window->number) = window;
    window_directory.used++;
    return 0;
}

void directory_remove(const struct window *window)
{
    if (*slot_of(window->number) != window)
        return;
    *slot_of(window->number) = NULL;
    assert(window_directory.used > 0);
    window_directory.used--;
}
