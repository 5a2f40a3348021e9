#include "launcher/frontend/spawned_job.h"

#include "base/hex.h"
#include "bootstrap/agent_contact.h"
#include "bootstrap/spawn_protocol.h"
#include "launcher/common/job.h"
#include "launcher/common/loop.h"
#include "launcher/tree/route.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

static void parent_spoke(struct event_watch *lifeline)
{
    watch_for(lifeline, 0);
    if (read(lifeline->descriptor, &(char){0}, 1) != 1)
        report_failure(EXIT_FAILURE,
                       "the process that spawned this job has ended, so this job ends too; to "
                       "outlive it, call MPI_Comm_disconnect");
}

/* Nobody is left to pass on the output, or a signal. */
static void agent_went(struct event_watch *watch)
{
    (void)watch;
    raise(SIGKILL);
}

static void tell_status(int status, void *unused)
{
    (void)unused;
    send(LIFELINE_DESCRIPTOR, &(uint8_t){status}, 1, MSG_NOSIGNAL);
}

/* The parent's process group is killed when its job fails. */
static void answer_to(uint64_t agent)
{
    static struct event_watch watch = {.ready = agent_went};
    watch.descriptor = abstract_socket_connect(SOCKET_OFFSPRING, agent, 0);
    if (watch.descriptor < 0)
        return;
    watch_for(&watch, EPOLLIN);
    setpgid(0, 0);
}

void spawned_start(void)
{
    static struct event_watch lifeline = {.descriptor = LIFELINE_DESCRIPTOR, .ready = parent_spoke};
    const char *text = getenv(LIFELINE_VARIABLE);
    if (!text)
        return;
    uint64_t agent;
    if (hex_decode(&agent, sizeof agent, text))
        answer_to(agent);
    unsetenv(LIFELINE_VARIABLE);
    fcntl(LIFELINE_DESCRIPTOR, F_SETFD, FD_CLOEXEC);
    struct secret key = lifeline_port_key(&job.options.secret);
    send(LIFELINE_DESCRIPTOR, &key, sizeof key, MSG_NOSIGNAL);
    watch_for(&lifeline, EPOLLIN);
    on_exit(tell_status, NULL);
}
