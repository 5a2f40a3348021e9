#include "launcher/agent/kill_on_close.h"

#include "base/list.h"
#include "launcher/agent/rank_server.h"

#include <stdlib.h>

struct tether {
    struct list link;
    struct event_watch watch;
};

static struct event_watch listening;
static struct list tethers = LIST_EMPTY(tethers); /* so that leak checkers see them as held */

static void released(struct event_watch *watch)
{
    struct tether *tether = CONTAINER_OF(watch, struct tether, watch);
    event_watch_close(&main_loop, watch);
    list_remove(&tether->link);
    free(tether);
}

static void accept_waiting(struct event_watch *watch)
{
    for (int descriptor; (descriptor = service_accept(watch->descriptor)) >= 0;) {
        struct tether *tether = allocate(1, sizeof *tether);
        tether->watch = (struct event_watch){.descriptor = descriptor, .ready = released};
        list_append(&tethers, &tether->link);
        watch_for(&tether->watch, EPOLLIN);
    }
}

void tethers_accept(void)
{
    accept_waiting(&listening);
}

void tethers_open(int listener)
{
    listening = (struct event_watch){.descriptor = listener, .ready = accept_waiting};
    watch_for(&listening, EPOLLIN);
}
