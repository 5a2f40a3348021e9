/* Switching checking on, and what it does when MPI ends. */
#include "base/parameter.h"
#include "boot/boot.h"
#include "check/arrival.h"
#include "check/circle.h"
#include "check/errand.h"
#include "check/parts.h"
#include "check/postmark.h"
#include "core/hooks.h"
#include "core/lane.h"

#include <stdlib.h>
#include <unistd.h>

static pid_t started_in;
static bool world_has_ended;

void check_error(int error)
{
    handles_report_refused();
    epochs_report_error(error);
}

static bool may_be_freed_after_finalize(enum object_kind kind)
{
    return kind == OBJECT_INFO || kind == OBJECT_ERRHANDLER;
}

/* glibc lets an exit handler call exit, which runs the remaining ones and keeps the new status. */
static void at_exit(int status, void *unused)
{
    (void)unused;
    if (getpid() != started_in || mpi_is_running)
        return;
    lane_enter();
    for (enum object_kind kind = 0; kind < OBJECT_KINDS; kind++)
        handles_report_left(kind);
    lane_leave();
    if (status == 0 && findings_need_status())
        exit(STATUS_OF_FINDINGS);
}

static int start(void)
{
    if (!parameters.check) {
        postmarks_refuse();
        return 0;
    }
    TRY(findings_start());
    TRY(postmarks_start());
    TRY(holds_start());
    arrivals_start();
    circles_start();
    flights_start();
    handles_start();
    if (!started_in && on_exit(at_exit, NULL) != 0)
        return fail_no_memory("checking");
    started_in = getpid();
    observers |= OBSERVER_CHECK;
    return 0;
}

static int finalize(struct session *session)
{
    world_has_ended |= !session;
    return 0;
}

/* After a session the program may begin another, and free its handles there. */
static void stop(void)
{
    if (!checking())
        return;
    arrivals_stop();
    errands_stop();
    flights_report_left();
    for (enum object_kind kind = 0; world_has_ended && kind < OBJECT_KINDS; kind++)
        if (!may_be_freed_after_finalize(kind) && kind != OBJECT_SESSION)
            handles_report_left(kind);
}

__attribute__((constructor)) static void register_hooks(void)
{
    static struct hooks hooks = {.start = start, .finalize = finalize, .stop = stop};
    hooks_register(&hooks);
}
