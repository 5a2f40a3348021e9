#include "launcher/agent/spawned_launchers.h"

#include "bootstrap/agent_contact.h"
#include "launcher/common/loop.h"
#include "launcher/common/support.h"

#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

struct offspring {
    struct list link;
    struct event_watch watch;
    pid_t process;
};

static struct list launchers = LIST_EMPTY(launchers);

static void ended(struct event_watch *watch)
{
    struct offspring *offspring = CONTAINER_OF(watch, struct offspring, watch);
    event_watch_close(&main_loop, watch);
    list_remove(&offspring->link);
    free(offspring);
}

static void accept_launcher(struct event_watch *listener)
{
    int descriptor = accept4(listener->descriptor, NULL, NULL, SOCK_CLOEXEC);
    if (descriptor < 0)
        return;
    struct ucred peer = socket_peer_credentials(descriptor);
    if (peer.uid != geteuid() || peer.pid <= 0) {
        close(descriptor);
        return;
    }
    struct offspring *offspring = allocate(1, sizeof *offspring);
    *offspring = (struct offspring){.watch = {.descriptor = descriptor, .ready = ended},
                                    .process = peer.pid};
    list_append(&launchers, &offspring->link);
    watch_for(&offspring->watch, EPOLLIN);
}

void offspring_listen(int descriptor)
{
    static struct event_watch listener;
    listener = (struct event_watch){.descriptor = descriptor, .ready = accept_launcher};
    watch_for(&listener, EPOLLIN);
}

bool offspring_are_running(void)
{
    return !list_is_empty(&launchers);
}

/* A needless SIGCONT would cancel the stop that a tracer has asked for. LeakSanitizer then waits
 * for ever in a launcher that is exiting. */
void offspring_signal(int number)
{
    static bool suspended;
    if (number == SIGCONT && !suspended)
        return;
    if (number == SIGCONT || number == SIGTSTP)
        suspended = number == SIGTSTP;
    LIST_FOR_EACH (link, &launchers)
        kill(CONTAINER_OF(link, struct offspring, link)->process, number);
}
