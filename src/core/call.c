#include "core/call.h"

THREAD_LOCAL struct call current_call;
_Atomic bool mpi_is_running;
