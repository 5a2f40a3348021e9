"""What an entry point does in place of plainly calling the core, while calls are observed.

See src/diagnostics/instrumentation.h. The arguments have been checked and converted, and
the lock is held.
"""

from .arguments import Argument
from .checking import checked_call
from .functions import Function
from .profiling import profiled


def instrumented_call(function: Function, arguments: list[Argument], call: str) -> list[str]:
    """`call` is the statement that calls the core function and sets `error`."""
    return profiled(function, arguments, checked_call(function, arguments, call))
