#include "diagnostics/current_call.h"

#include "diagnostics/instrumentation.h"

THREAD_LOCAL struct mpi_call current_call;
_Atomic bool mpi_is_running, fast_path_enabled;
unsigned instrumentation;
