#include "core/call.h"

#include "core/observers.h"

THREAD_LOCAL struct call current_call;
_Atomic bool mpi_is_running, calls_are_plain;
unsigned observers;
