#include "launcher/agent/kill_on_close.h"

#include "base/list.h"
#include "launcher/agent/rank_server.h"

#include <stdlib.h>

struct kill_connection {
    struct list entry;
    struct event_watch watch;
};

static struct event_watch listening;
static struct list connections =
    LIST_EMPTY(connections); /* so that leak checkers see them as held */

static void peer_closed(struct event_watch *watch)
{
    struct kill_connection *connection = CONTAINER_OF(watch, struct kill_connection, watch);
    event_watch_close(&main_loop, watch);
    list_remove(&connection->entry);
    free(connection);
}

static void accept_waiting(struct event_watch *watch)
{
    for (int descriptor; (descriptor = rank_server_accept(watch->descriptor)) >= 0;) {
        struct kill_connection *connection = xcalloc(1, sizeof *connection);
        connection->watch = (struct event_watch){.descriptor = descriptor, .ready = peer_closed};
        list_append(&connections, &connection->entry);
        main_loop_watch(&connection->watch, EPOLLIN);
    }
}

void kill_on_close_accept(void)
{
    accept_waiting(&listening);
}

void kill_on_close_listen(int listener)
{
    listening = (struct event_watch){.descriptor = listener, .ready = accept_waiting};
    main_loop_watch(&listening, EPOLLIN);
}
