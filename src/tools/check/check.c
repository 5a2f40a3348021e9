/* Switching checking on, and what it does when MPI ends. */
#include "base/parameter.h"
#include "bootstrap/bootstrap.h"
#include "progress/global_lock.h"
#include "tools/check/arrival.h"
#include "tools/check/circle.h"
#include "tools/check/errand.h"
#include "tools/check/parts.h"
#include "tools/check/postmark.h"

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
    global_lock();
    for (enum object_kind kind = 0; kind < OBJECT_KINDS; kind++)
        handles_report_left(kind);
    global_unlock();
    if (status == 0 && findings_need_status())
        exit(STATUS_OF_FINDINGS);
}

void check_init(void)
{
    postmarks_init();
    holds_init();
    circles_init();
    comm_extension_register(&check_extension);
}

int check_start(void)
{
    if (!parameters.check)
        return 0;
    TRY(findings_start());
    TRY(postmarks_start());
    TRY(holds_start());
    arrivals_start();
    flights_start();
    handles_start();
    if (!started_in && on_exit(at_exit, NULL) != 0)
        return fail_no_memory("checking");
    started_in = getpid();
    instrumentation |= INSTRUMENT_CHECK;
    return 0;
}

int check_finalize(struct session *session)
{
    world_has_ended |= !session;
    return 0;
}

/* After a session the program may begin another, and free its handles there. */
void check_stop(void)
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
