#include "coll/overlap.h"

#include "coll/tag.h"

static struct overlap_entry *first_in(const struct list *list)
{
    return CONTAINER_OF(list->next, struct overlap_entry, link);
}

static bool has_own_tag(const struct overlap *overlap, uint32_t number)
{
    return list_is_empty(&overlap->admitted) ||
           number - first_in(&overlap->admitted)->number < TAG_EXACT_NUMBERS;
}

bool overlap_admits(const struct overlap *overlap, uint32_t number)
{
    return list_is_empty(&overlap->deferred) && has_own_tag(overlap, number);
}

void overlap_enter(struct overlap_entry *entry)
{
    struct overlap *overlap = entry->overlap;
    entry->is_deferred = !overlap_admits(overlap, entry->number);
    list_append(entry->is_deferred ? &overlap->deferred : &overlap->admitted, &entry->link);
}

void overlap_leave(struct overlap_entry *entry, void (*admitted)(struct schedule *schedule))
{
    struct overlap *overlap = entry->overlap;
    list_remove(&entry->link);
    while (!list_is_empty(&overlap->deferred) &&
           has_own_tag(overlap, first_in(&overlap->deferred)->number)) {
        struct overlap_entry *next = first_in(&overlap->deferred);
        list_append(&overlap->admitted, list_pop(&overlap->deferred));
        next->is_deferred = false;
        admitted(next->schedule);
    }
}
