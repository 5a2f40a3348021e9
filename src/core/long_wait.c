#include "core/long_wait.h"

#include "base/clock.h"
#include "boot/beacon.h"
#include "core/needs.h"

struct long_waits long_waits = {.all = LIST_EMPTY(long_waits.all)};
struct held_sends held_sends;

static void note_change(int waiters)
{
    const struct list *all = &long_waits.all;
    long_waits.changes++;
    beacon.waiters += waiters;
    beacon.waiting_since =
        list_is_empty(all) ? 0 : CONTAINER_OF(all->next, struct long_wait, link)->since;
    beacon.polling_until = 0;
    *beacon.needs = '\0';
}

void long_wait_begin(struct long_wait *wait, progress_condition *condition, void *argument)
{
    *wait = (struct long_wait){
        .condition = condition, .argument = argument, .call = current_call, .since = clock_now()};
    list_append(&long_waits.all, &wait->link);
    note_change(1);
}

void long_wait_end(struct long_wait *wait)
{
    list_remove(&wait->link);
    note_change(-1);
}

static bool other_job_has_come(void *unused)
{
    (void)unused;
    return false;
}

static void describe_other_job(void *unused, struct needs *needs)
{
    (void)unused;
    needs->outsider = true;
    needs_add(needs, 0, "another job to connect");
}

DESCRIBE_WAIT(other_job_has_come, describe_other_job)

void long_wait_for_other_job(void)
{
    progress.tests++;
    if (long_waits.after_vain_test)
        long_waits.after_vain_test(other_job_has_come, NULL);
}
