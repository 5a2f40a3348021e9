#include "launcher/agent/spawned_launchers.h"

#include "bootstrap/abstract_socket.h"
#include "launcher/common/fatal.h"
#include "launcher/common/main_loop.h"

#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

struct spawned_launcher {
    struct list entry;
    struct event_watch watch;
    pid_t process;
};

static struct list launchers = LIST_EMPTY(launchers);

static void ended(struct event_watch *watch)
{
    struct spawned_launcher *launcher = CONTAINER_OF(watch, struct spawned_launcher, watch);
    event_watch_close(&main_loop, watch);
    list_remove(&launcher->entry);
    free(launcher);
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
    struct spawned_launcher *launcher = xcalloc(1, sizeof *launcher);
    *launcher = (struct spawned_launcher){.watch = {.descriptor = descriptor, .ready = ended},
                                          .process = peer.pid};
    list_append(&launchers, &launcher->entry);
    main_loop_watch(&launcher->watch, EPOLLIN);
}

void spawned_launchers_listen(int descriptor)
{
    static struct event_watch listener;
    listener = (struct event_watch){.descriptor = descriptor, .ready = accept_launcher};
    main_loop_watch(&listener, EPOLLIN);
}

bool spawned_launchers_are_running(void)
{
    return !list_is_empty(&launchers);
}

/* A needless SIGCONT would cancel the stop that a tracer has asked for. LeakSanitizer then waits
 * for ever in a front end that is exiting. */
void spawned_launchers_signal(int number)
{
    static bool suspended;
    if (number == SIGCONT && !suspended)
        return;
    if (number == SIGCONT || number == SIGTSTP)
        suspended = number == SIGTSTP;
    LIST_FOR_EACH (entry, &launchers)
        kill(CONTAINER_OF(entry, struct spawned_launcher, entry)->process, number);
}
