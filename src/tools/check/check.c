/* Switching checking on, and what it does when MPI ends. */
#include "base/parameter.h"
#include "bootstrap/bootstrap.h"
#include "progress/global_lock.h"
#include "tools/check/conflicts.h"
#include "tools/check/internal.h"
#include "tools/check/messages.h"
#include "tools/check/origin_buffers.h"
#include "tools/check/sender_info.h"
#include "tools/check/signature_exchange.h"
#include "tools/check/signature_ring.h"

#include <stdlib.h>
#include <unistd.h>

static pid_t started_in;
static bool world_has_ended;

void check_error(int error)
{
    check_report_refused_handle();
    check_report_epoch_error(error);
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
        check_report_leaked_handles(kind);
    global_unlock();
    if (status == 0 && diagnostic_needs_exit_status())
        exit(EXIT_CHECK_FAILED);
}

void check_init(void)
{
    sender_info_init();
    held_send_init();
    signature_ring_init();
    conflicts_init();
    comm_extension_register(&check_extension);
}

int check_start(void)
{
    if (!parameters.check)
        return 0;
    TRY(diagnostic_start());
    TRY(sender_info_start());
    TRY(held_send_start());
    check_messages_start();
    check_operations_start();
    check_handles_start();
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
    check_messages_stop();
    signature_exchange_stop();
    origin_buffers_forget(NULL);
    window_memory_stop();
    check_report_leaked_requests();
    for (enum object_kind kind = 0; world_has_ended && kind < OBJECT_KINDS; kind++)
        if (!may_be_freed_after_finalize(kind) && kind != OBJECT_SESSION)
            check_report_leaked_handles(kind);
}
