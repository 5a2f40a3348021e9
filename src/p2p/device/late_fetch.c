#include "p2p/device/late_fetch.h"

#include "base/clock.h"

enum { FETCH_DELAY = 200 * MICROSECOND };

static struct list waiting_messages = LIST_EMPTY(waiting_messages);

static enum task_outcome fetch_due(struct task *task)
{
    (void)task;
    while (!list_is_empty(&waiting_messages)) {
        struct message *message = CONTAINER_OF(waiting_messages.next, struct message, fetch.link);
        if (clock_now() < message->fetch.time)
            return TASK_ADVANCED;
        late_fetch_remove(message);
        if (!message->peer->error)
            message_fetch(message);
    }
    return TASK_FINISHED;
}

static struct task fetch_task = {.run = fetch_due};

void late_fetch_add(struct message *message)
{
    vci_upgrade();
    message->awaits_fetch = true;
    message->fetch.time = clock_now() + FETCH_DELAY;
    list_append(&waiting_messages, &message->fetch.link);
    progress_add_pending();
    progress_defer(&fetch_task);
}

void late_fetch_remove(struct message *message)
{
    vci_upgrade();
    message->awaits_fetch = false;
    list_remove(&message->fetch.link);
    progress_remove_pending();
}
