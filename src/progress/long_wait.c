#include "progress/long_wait.h"

#include "base/clock.h"
#include "diagnostics/call_site.h"
#include "diagnostics/status_page.h"
#include "progress/progress_thread.h"

#include <assert.h>

struct long_waits long_waits = {.all = LIST_EMPTY(long_waits.all)};
struct held_sends held_sends;

static void note_change(void)
{
    const struct list *all = &long_waits.all;
    long_waits.changes++;
    const struct long_wait *oldest =
        list_is_empty(all) ? NULL : CONTAINER_OF(all->next, struct long_wait, link);
    status_page.waiting_since = oldest ? oldest->since : 0;
    status_page.waiting_thread = oldest ? (uintptr_t)oldest->thread : 0;
    status_page.polling_until = 0;
    *status_page.reason = '\0';
}

void long_wait_begin(struct long_wait *wait, progress_condition *condition,
                     wait_describer *describe, void *argument)
{
    assert(progress_held() == &progress);
    *wait = (struct long_wait){.condition = condition,
                               .describe = describe,
                               .argument = argument,
                               .thread = &lock_self,
                               .call = current_call_with_site(),
                               .since = clock_now()};
    list_append(&long_waits.all, &wait->link);
    note_change();
}

void long_wait_end(struct long_wait *wait)
{
    progress_thread_note_waking();
    list_remove(&wait->link);
    note_change();
}
