/* MPI_Abort, which ends the whole job whatever its communicator. */
#include "base/log.h"
#include "bootstrap/bootstrap.h"
#include "diagnostics/crash_report.h"
#include "init/calls.h"

int weft_abort(int errorcode)
{
    char message[64];
    snprintf(message, sizeof message, "MPI_Abort was called with error code %d", errorcode);
    if (errorcode == 0)
        log_line("%s", message);
    else
        crash_report_error("", message);
    bootstrap_abort(errorcode);
}
