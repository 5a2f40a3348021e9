#include "progress/long_wait.h"

#include "base/clock.h"
#include "diagnostics/status_page.h"
#include "progress/global_lock.h"

#include <assert.h>

struct long_waits long_waits = {.all = LIST_EMPTY(long_waits.all)};
struct held_sends held_sends;

static void note_change(int waiters)
{
    const struct list *all = &long_waits.all;
    long_waits.changes++;
    status_page.waiters += waiters;
    status_page.waiting_since =
        list_is_empty(all) ? 0 : CONTAINER_OF(all->next, struct long_wait, link)->since;
    status_page.polling_until = 0;
    *status_page.reason = '\0';
}

void long_wait_begin(struct long_wait *wait, progress_condition *condition,
                     wait_describer *describe, void *argument)
{
    assert(global_lock_is_held());
    *wait = (struct long_wait){.condition = condition,
                               .describe = describe,
                               .argument = argument,
                               .call = current_call,
                               .since = clock_now()};
    list_append(&long_waits.all, &wait->link);
    note_change(1);
}

void long_wait_end(struct long_wait *wait)
{
    list_remove(&wait->link);
    note_change(-1);
}
