"""The C entry points. Their source is the same for every ABI."""

from enum import Enum, auto

from .arguments import Argument
from .call_arguments import keep_arguments
from .classification import classifications
from .functions import Function
from .instrumentation import instrumented_call
from .kinds import Role

OWNERS = ("comm", "window", "file", "session")


class Form(Enum):
    """A hot entry point is a fast path, which leaves all else to a slow path with one test."""

    ORDINARY = auto()
    FAST_PATH = auto()  # knows that MPI is running and that instrumentation is off
    SLOW_PATH = auto()


def order_of_checks(argument: Argument) -> int:
    """Each check comes after those of the arguments that it, or its condition, looks at."""
    parameter = argument.parameter
    if parameter.kind.role is Role.BUFFER:
        return 4
    if parameter.is_array:
        return 3
    if parameter.kind.table in OWNERS and parameter.is_input and not parameter.condition:
        return 0
    return 1 if parameter.kind_name == "root" else 2


def owner_of_errors(function: Function) -> tuple[str, str]:
    """The kind and the handle of the object whose error handler applies."""
    handles = [each for each in function.parameters if each.kind.role is Role.HANDLE]
    inputs = [each for each in handles if each.is_input]
    kinds = {each.kind.table for each in inputs}
    is_file_call = "file_errors" in function.flags
    wanted = ("file",) if is_file_call else OWNERS
    if "errhandler" in kinds and kinds.isdisjoint(OWNERS) and not inputs[0].is_output:
        wanted = ("errhandler",)  # that of the object which the call is to create
    for each in inputs:
        if each.kind.table in wanted:
            name = each.name
            handle = f"{name} ? (uintptr_t)*{name} : 0" if each.is_output else f"(uintptr_t){name}"
            return f"OBJECT_{each.kind.table.upper()}", handle
    if kinds & {"request", "message"}:
        return "OBJECT_REQUEST", "0"
    return "OBJECT_FILE" if is_file_call else "OBJECT_COMM", "0"


def checks(arguments: list[Argument]) -> list[str]:
    lines = []
    for argument in sorted(arguments, key=order_of_checks):
        lines += argument.before
        if condition := argument.condition():
            lines += [f"if ({condition}) {{", *(f"    {line}" for line in argument.checks), "}"]
        else:
            lines += argument.checks
    return lines


def value_body(function: Function) -> list[str]:
    """For a function that returns a value."""
    names = ", ".join(parameter.name for parameter in function.parameters)
    assert function.result
    if not function.converts_handle:
        return [f"return {function.callee}({names});"]
    if table := function.result.table:
        return [
            f"return ({function.result.c})handle_from_integer(OBJECT_{table.upper()}, {names});"
        ]
    table = function.parameters[0].kind.table
    return [f"return handle_to_integer(OBJECT_{table.upper()}, (uintptr_t){names});"]


def envelope_of(function: Function, arguments: list[Argument]) -> list[str]:
    """The rank and the tag of each message that a point-to-point call sends or looks for."""
    kinds = ("dest", "source", "tag", "anytag")
    names = [each.passed for each in arguments if each.parameter.kind_name in kinds]
    is_partitioned = any(each.name == "partitions" for each in function.parameters)
    has_rank = function.of_kind("dest") or function.of_kind("source")
    has_tag = function.of_kind("tag") or function.of_kind("anytag")
    return names if has_rank and has_tag and not is_partitioned else []


def select_part(function: Function, arguments: list[Argument]) -> list[str]:
    """See src/p2p/spread.h."""
    envelope = envelope_of(function, arguments)
    helper = "spread_select_for_both" if is_exchange(function) else "spread_select"
    return [f"STEP({helper}(&comm_, {', '.join(envelope)}));"] if envelope else []


def is_exchange(function: Function) -> bool:
    return bool(function.of_kind("dest") and function.of_kind("source"))


def lock_of_vci(function: Function, arguments: list[Argument]) -> str:
    """The statement that locks the VCI of a call's first object that has one."""
    for each in function.parameters:
        if each.kind.role is not Role.HANDLE or not each.is_input:
            continue
        local = f"{each.name}_"
        if each.kind.table == "comm" and is_exchange(function):
            source, tag = envelope_of(function, arguments)[2:]
            return f"vci_lock(spread_vci({local}, {source}, {tag}));"
        if each.kind.table == "comm":
            return f"vci_lock({local}->vci);"
        if each.kind.table == "window":
            return f"vci_lock(window_comm({local})->vci);"
        if each.kind.table == "message":
            return f"vcis_lock(message_needs({local}));"
        if each.kind.table == "request":
            needs = "needs" if each.is_array else f"{local} ? {local}->needs : 0"
            return f"entry_lock_requests({needs});"
    raise ValueError(f"{function.name} is per_vci, but has no object that lies on a VCI")


def beginning(function: Function, form: Form) -> str:
    if form is Form.SLOW_PATH or not function.flags & {"per_vci", "lockless"}:
        return "entry_begin"
    return "entry_begin_unlocked" if form is Form.FAST_PATH else "entry_begin_for_tools"


def ending(function: Function) -> str:
    if "unlocked" in function.flags:
        return "entry_end_unlocked"
    return "entry_end_maybe_locked" if "lockless" in function.flags else "entry_end"


def late_lock(function: Function, arguments: list[Argument], form: Form) -> list[str]:
    """What takes the lock after the checks."""
    if "per_vci" not in function.flags or form is Form.SLOW_PATH:
        return []
    lock = lock_of_vci(function, arguments)
    return [lock] if form is Form.FAST_PATH else [f"if (LIKELY(!progress_held())) {lock}"]


def core_call(function: Function, arguments: list[Argument], form: Form) -> list[str]:
    passed = [each.passed for each in arguments if "unused" not in each.parameter.modifiers]
    call = f"error = {function.callee}({', '.join(passed)});"
    instrumented = instrumented_call(function, arguments, call)
    if form is Form.FAST_PATH or function.flags & {"unlocked", "tool"} or instrumented == [call]:
        return [call]
    if form is Form.SLOW_PATH:
        return instrumented
    indented = [f"    {line}" for line in instrumented]
    return ["if (UNLIKELY(instrumentation)) {", *indented, "} else {", f"    {call}", "}"]


def checked_body(function: Function, large: bool, form: Form) -> list[str]:
    arguments = [Argument(function, parameter, large) for parameter in function.parameters]
    name = f'"{function.c_name(large)}"'
    owner_kind, owner = owner_of_errors(function)
    may_be_stopped = "anytime" not in function.flags and form is not Form.FAST_PATH
    steps = ["STEP(check_running());"] * may_be_stopped + checks(arguments)
    steps += classifications(function, arguments) + select_part(function, arguments)
    uses_scratch = any("&scratch" in step for step in steps)

    lines = [line for argument in arguments for line in argument.variables]
    lines += [f"(void){each.name};" for each in function.parameters if "unused" in each.modifiers]
    lines += ["struct scratch scratch;", "scratch_start(&scratch);"] * uses_scratch
    lines += [f"uintptr_t owner = {owner};"] * ("tool" not in function.flags)
    lines.append("int error;")
    if "unlocked" not in function.flags:
        caller = "current_call.caller" if form is Form.SLOW_PATH else "__builtin_return_address(0)"
        lines.append(f"{beginning(function, form)}({name}, {caller});")
    lines += keep_arguments(function, large)
    lines += [*steps, *late_lock(function, arguments, form), *core_call(function, arguments, form)]
    lines += [line for argument in arguments for line in argument.after]
    lines += ["done:"] * any("STEP" in step or "CLASSIFY" in step for step in steps)
    lines += ["scratch_end(&scratch);"] * uses_scratch
    if "tool" in function.flags:
        return [*lines, "return entry_end_tool(error);"]
    return [*lines, f"return {ending(function)}(error, {name}, {owner_kind}, owner);"]


def definition(head: str, body: list[str]) -> str:
    return "\n".join([head, "{", *(f"    {line}" for line in body), "}"])


def entry_point(function: Function, large: bool) -> str:
    name = function.c_name(large)
    flatten = " __attribute__((flatten))" * ("flat" in function.flags and not large)
    parts = []
    if function.result:
        body = value_body(function)
    elif is_hot(function, large):
        head = f"static NOINLINE{flatten} {function.c_prototype(large, 'slow_path_')}"
        parts.append(definition(head, checked_body(function, large, Form.SLOW_PATH)))
        names = ", ".join(parameter.name for parameter in function.c_parameters(large))
        body = [
            f"SLOW_PATH_IF_NEEDED(slow_path_{name}({names}));",
            *checked_body(function, large, Form.FAST_PATH),
        ]
    else:
        body = checked_body(function, large, Form.ORDINARY)
    parts.append(definition(f"EXPORT{flatten} {function.c_prototype(large, 'P')}", body))
    return "\n".join([*parts, f"PROFILED({name});"])


def is_hot(function: Function, large: bool) -> bool:
    return "hot" in function.flags and not large


def entry_sources(functions: list[Function]) -> dict[str, str]:
    """One file per chapter, and one for the hot entry points of all of them."""
    files: dict[str, list[tuple[Function, bool]]] = {}
    for function in functions:
        for large in function.forms():
            name = "hot" if is_hot(function, large) else function.chapter
            files.setdefault(name, []).append((function, large))
    sources = {}
    for name, entries in files.items():
        layers = sorted({function.layer for function, _ in entries} | {"api"})
        includes = ["#define HOT_ENTRIES"] * (name == "hot") + ['#include "api/entry.h"']
        includes += [f'#include "{layer}/calls.h"' for layer in layers]
        sources[name] = "\n\n".join(
            ["\n".join(includes), *(entry_point(*each) for each in entries)]
        )
    return sources
