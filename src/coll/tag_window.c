#include "coll/tag_window.h"

#include "coll/tag.h"

#include <assert.h>

static struct tag_window_entry *first_in(const struct list *list)
{
    return CONTAINER_OF(list->next, struct tag_window_entry, link);
}

static bool has_own_tag(const struct tag_window *window, uint32_t number)
{
    return list_is_empty(&window->admitted) ||
           number - first_in(&window->admitted)->number < TAG_EXACT_NUMBERS;
}

bool tag_window_admits(const struct tag_window *window, uint32_t number)
{
    return list_is_empty(&window->deferred) && has_own_tag(window, number);
}

void tag_window_enter(struct tag_window_entry *entry)
{
    struct tag_window *window = entry->window;
    entry->is_deferred = !tag_window_admits(window, entry->number);
    list_append(entry->is_deferred ? &window->deferred : &window->admitted, &entry->link);
}

void tag_window_leave(struct tag_window_entry *entry, void (*admitted)(struct schedule *schedule))
{
    assert(!entry->is_deferred);
    struct tag_window *window = entry->window;
    list_remove(&entry->link);
    while (!list_is_empty(&window->deferred) &&
           has_own_tag(window, first_in(&window->deferred)->number)) {
        struct tag_window_entry *next = first_in(&window->deferred);
        list_append(&window->admitted, list_pop(&window->deferred));
        next->is_deferred = false;
        admitted(next->schedule);
    }
}
