/* MPI_Abort, which ends the whole job whatever its communicator. */
#include "base/log.h"
#include "bootstrap/bootstrap.h"
#include "init/calls.h"

int weft_abort(int errorcode)
{
    log_line("MPI_Abort was called with error code %d", errorcode);
    bootstrap_abort(errorcode);
}
