"""What an entry point does around its core function under `mpiexec --check`.

The lines call src/tools/check/check.h, and follow from the parameters and flags in the spec.
"""

from .arguments import Argument
from .functions import Function, Layout
from .kinds import Role

# Lines before the call, and after it.
Lines = tuple[list[str], list[str]]

NO_SPAN = "span_of(NULL, 0, NULL)"


def is_described(function: Function) -> bool:
    """Whether it is a collective for which coll/calls.c has a `describe_` function."""
    return function.options.get("collective") == function.name


def makes_request(function: Function) -> bool:
    return any(each.kind_name == "request" and not each.is_input for each in function.parameters)


EMPTY_OPERATION = ["struct checked_operation operation;", "checked_operation_clear(&operation);"]


def span(values: dict[str, str], partner: str, layout: Layout) -> str:
    parts = (layout.buffer, layout.count, layout.type)
    return f"span_for({partner}, {', '.join(values[part.name] for part in parts if part)})"


def message_members(function: Function, values: dict[str, str]) -> list[str]:
    """For a call that sends or receives whole messages."""
    layouts = [each for each in function.typed_layouts if not each.partitions]
    members = []
    if layouts and function.of_kind("dest") and (tag := function.of_kind("tag")):
        sent = next((each for each in layouts if "const" in each.buffer.modifiers), layouts[0])
        members += [
            f".sent = {span(values, 'dest_', sent)}",
            ".comm = comm_",
            ".dest = dest_",
            f".tag = {values[tag.name]}",
            f".standard = {str('unheld' not in function.flags).lower()}",
            f".ready = {str('ready' in function.flags).lower()}",
        ]
    if layouts and (function.of_kind("source") or function.of_kind("message")):
        source = values.get("source", "source_of_message(message_)")
        received = next(each for each in layouts if "const" not in each.buffer.modifiers)
        members.append(f".received = {span(values, source, received)}")
        members.append(f".posts_receive = {str('source' in values).lower()}")
    return members


def declaration(function: Function, values: dict[str, str]) -> list[str]:
    """The lines that describe the operation, if it has buffers to watch."""
    if members := message_members(function, values):
        return [*EMPTY_OPERATION, *(f"operation{member};" for member in members)]
    if "collective" not in function.flags or not function.typed_layouts:
        return []
    name = function.options["collective"].lower()
    passed = list(values.values())[: list(values).index("comm") + 1]
    return [
        f"struct collective described = describe_{name}({', '.join(passed)});",
        "struct checked_operation operation;",
        "check_collective(&described, comm_, &operation);",
    ]


def operation(function: Function, values: dict[str, str], call: str) -> list[str]:
    if "intercepted" in function.flags:
        return [call.replace("weft_", "checked_", 1)]
    declared = declaration(function, values)
    if not declared and not makes_request(function):
        return [call]
    lines = declared or EMPTY_OPERATION
    if not declared or "persistent" in function.flags:
        return [*lines, call, "check_inactive_request(&operation, error, request_);"]
    lines = [*lines, "error = check_operation_start(&operation);", f"if (!error) {call}"]
    if makes_request(function):
        return [*lines, "check_request(&operation, error, request_);"]
    return [*lines, "check_operation_end(&operation, error);"]


def handles(arguments: list[Argument]) -> Lines:
    before, after = [], []
    for argument in arguments:
        parameter, local = argument.parameter, argument.local
        if parameter.kind.role is not Role.HANDLE or parameter.kind_name == "request":
            continue
        if not parameter.is_output or "existing" in parameter.modifiers:
            continue
        kind = argument.object_kind()
        if parameter.is_input:
            before.append(f"uint32_t index_ = index_of_handle({local});")
            after.append(f"if (!{local}) check_handle_freed({kind}, index_);")
        elif parameter.is_array:
            each = f"for (int64_t i = 0; i < {argument.name}_length; i++)"
            after.append(f"{each} check_handle_made({kind}, {local}[i]);")
        else:
            after.append(f"check_handle_made({kind}, {local});")
    return before, after


def local_spans(function: Function, arguments: list[Argument]) -> tuple[str, str]:
    """The first buffer that the call reads in this process, and the first that it writes."""
    by_name = {argument.name: argument for argument in arguments}
    spans: dict[bool, str] = {}
    for layout in function.typed_layouts:
        if layout == function.target_layout or not layout.type:
            continue
        buffer = by_name[layout.buffer.name]
        factors = [by_name[each.name].passed for each in (layout.partitions, layout.count) if each]
        count = " * (uint64_t)".join(factors) or "1"
        datatype = by_name[layout.type.name].passed
        if partner := function.of_kind("dest"):
            datatype = f"{by_name[partner.name].passed} == WEFT_PROC_NULL ? NULL : {datatype}"
        elif condition := buffer.condition():
            datatype = f"{condition} ? {datatype} : NULL"
        is_read = "const" in layout.buffer.modifiers
        spans.setdefault(is_read, f"span_of({buffer.passed}, {count}, {datatype})")
    return spans.get(True, NO_SPAN), spans.get(False, NO_SPAN)


def access(function: Function, arguments: list[Argument], values: dict[str, str]) -> Lines:
    origin, result = local_spans(function, arguments)
    target = function.target_layout
    count = values[target.count.name] if target and target.count else "1"
    datatype = values[target.type.name if target and target.type else "datatype"]
    members = [
        "win_, target_rank_",
        origin,
        result,
        f"span_of((void *){values['target_disp']}, {count}, {datatype})",
        str("op" in values or not target).lower(),
        "NULL",
    ]
    before = [f"struct checked_access access = {{{', '.join(members)}}};"]
    after = ["access.request = request_;"] * makes_request(function)
    return [*before, "check_access_start(&access);"], [
        *after,
        "if (!error) check_access_end(&access);",
    ]


def buffers(function: Function, arguments: list[Argument], values: dict[str, str]) -> Lines:
    """For those that `operation` leaves out."""
    if "target_rank" in values:
        return access(function, arguments, values)
    if function.typed_layouts and not declaration(function, values):
        return [f"check_buffers({', '.join(local_spans(function, arguments))});"], []
    return [], []


def window_memory(function: Function, values: dict[str, str]) -> Lines:
    window = function.of_kind("win")
    if window and window.is_input and window.is_output:
        return ["check_window_free(win_);"], []
    if not window or "base" not in values:
        return [], []
    if "size" not in values:
        return [f"check_memory_withdrawn(win_, {values['base']});"], []
    memory = f"{values['base']}, {values['size']}"
    exposed = f"if (!error) check_memory_exposed(win_, {memory});"
    return [f"check_memory_to_expose({memory});"], [exposed]


def epochs(function: Function, values: dict[str, str]) -> Lines:
    before = ["check_fence(win_, assert_);"] * ("fence" in function.flags)
    before += ["check_no_fence_epoch(win_);"] * ("after_fences" in function.flags)
    before += ["check_exposure_end(win_);"] * ("ends_exposure" in function.flags)
    if "completes" not in function.flags:
        return before, []
    before.append(f"check_completion_begin(win_, {values.get('rank', 'WEFT_ANY_SOURCE')});")
    return before, ["check_completion_end(win_, error);"]


def collective_object(function: Function) -> str | None:
    """The communicator or window on which only one thread at a time may make this call."""
    if "fence" in function.flags:
        return "win_"
    comms = [each for each in function.parameters if each.kind_name == "comm" and each.is_input]
    constructs = any(
        each.kind_name in ("comm", "win", "file") and not each.is_input
        for each in function.parameters
    )
    # A tag tells calls apart, and recovery from a failure does not wait for other threads.
    is_exempt = function.of_kind("tag") or "extension" in function.flags
    if comms and ("collective" in function.flags or (constructs and not is_exempt)):
        return f"comm_if_shared({comms[0].name}_)"
    return None


def threads(function: Function) -> Lines:
    if "anytime" in function.flags:
        return [], []
    before, after = ["check_call_begin();"], ["check_call_end();"]
    if shared := collective_object(function):
        before += [
            "struct running_collective running;",
            f"check_collective_begin(&running, {shared});",
        ]
        after.insert(0, "check_collective_end(&running);")
    return before, after


def checked_call(function: Function, arguments: list[Argument], call: str) -> list[str]:
    """`call` is the statement that calls the core function and sets `error`."""
    values = {argument.name: argument.passed for argument in arguments}
    lines = operation(function, values, call)
    wrappers: list[Lines] = [  # from the innermost on
        buffers(function, arguments, values),
        epochs(function, values),
        window_memory(function, values),
        handles(arguments),
        (["held_send_check_timeouts();"] * ("polls" in function.flags), []),
        threads(function),
    ]
    for before, after in wrappers:
        lines = [*before, *lines, *after]
    if lines == [call]:
        return lines
    return ["if (checking()) {", *(f"    {line}" for line in lines), "} else {", f"    {call}", "}"]
