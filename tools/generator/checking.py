"""What an entry point does around its core function under `mpiexec --check`.

The lines call src/check/check.h, and follow from the kinds and names of the parameters.
"""

from .arguments import Argument
from .functions import Function
from .kinds import Role

REPLACED = {"Start", "Startall", "Cancel", "Request_free"}
POLLING = ("Test", "Request_get_status")
BUFFERED_OR_SYNCHRONOUS = ("bsend", "ssend")
AFTER_FENCE_EPOCH = {"Win_lock", "Win_lock_all", "Win_start", "Win_free"}
GIVES_NO_NEW_HANDLE = {"Comm_get_parent"}

# Lines before the call, and after it.
Lines = tuple[list[str], list[str]]


def is_described(function: Function) -> bool:
    """Whether it is a collective for which coll/calls.c has a `describe_` function."""
    return function.chapter == "collectives" and function.parameters[-1].kind_name == "comm"


def makes_request(function: Function) -> bool:
    return any(each.kind_name == "request" and not each.is_input for each in function.parameters)


def span(values: dict[str, str], partner: str, side: str) -> str:
    prefix = side if f"{side}buf" in values else ""
    names = (f"{prefix}buf", f"{prefix}count", f"{side}type" if prefix else "datatype")
    return f"span_for({partner}, {', '.join(values[name] for name in names)})"


def message_intent(function: Function, values: dict[str, str]) -> str | None:
    """For a call that sends or receives whole messages."""
    if function.layer != "p2p" or "partitions" in values or not {"buf", "sendbuf"} & values.keys():
        return None
    members = []
    if "dest" in values:
        name = function.name.lower()
        # The request of a nonblocking send-receive cannot be held for its send alone.
        standard = not any(mode in name for mode in (*BUFFERED_OR_SYNCHRONOUS, "isendrecv"))
        members += [
            f".sent = {span(values, 'dest_', 'send')}",
            ".comm = comm_, .dest = dest_",
            f".tag = {values.get('sendtag') or values['tag']}",
            f".standard = {str(standard).lower()}",
        ]
    if "source" in values or "message" in values:
        source = values.get("source", "source_of_message(message_)")
        members.append(f".received = {span(values, source, 'recv')}")
    return f"{{{', '.join(members)}}}"


def collective_intent(function: Function, values: dict[str, str]) -> str | None:
    if function.chapter != "collectives" or "barrier" in function.name.lower():
        return None
    name = function.name.lower().removesuffix("_init").removeprefix("i")
    passed = list(values.values())[: list(values).index("comm") + 1]
    return f"check_collective(describe_{name}({', '.join(passed)}), comm_)"


def operation(function: Function, values: dict[str, str], call: str) -> list[str]:
    if function.name in REPLACED:
        return [call.replace("weft_", "checked_", 1)]
    intent = message_intent(function, values) or collective_intent(function, values)
    if not intent and not makes_request(function):
        return [call]
    lines = [f"struct intent intent = {intent or '{0}'};"]
    if not intent or function.name.endswith("_init"):
        return [*lines, call, "check_idle_request(&intent, error, request_);"]
    lines += ["error = check_departure(&intent);", f"if (!error) {call}"]
    if makes_request(function):
        return [*lines, "check_request(&intent, error, request_);"]
    return [*lines, "check_return(&intent, error);"]


def handles(function: Function, arguments: list[Argument]) -> Lines:
    before, after = [], []
    for argument in arguments:
        parameter, local = argument.parameter, argument.local
        if parameter.kind.role is not Role.HANDLE or parameter.kind_name == "request":
            continue
        if not parameter.is_output or function.name in GIVES_NO_NEW_HANDLE:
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


def epochs(function: Function, values: dict[str, str]) -> Lines:
    if function.name == "Win_fence":
        return ["check_fence(win_, assert_);"], []
    if function.name in AFTER_FENCE_EPOCH:
        return ["check_no_fence_epoch(win_);"], []
    if "target_rank" not in values:
        return [], []
    after = [f"check_access(win_, target_rank_, {str(makes_request(function)).lower()});"]
    if "target_datatype" in values:
        taker = "result" if "result_addr" in values else "origin"
        fetches = taker == "result" or function.name in ("Get", "Rget")
        source, sink = ("target", taker) if fetches else ("origin", "target")
        types = f"{values[f'{source}_count']}, {source}_datatype_, {sink}_datatype_"
        after.append(f"check_access_types(target_rank_, {types});")
    return [], [f"if (!error) {line}" for line in after]


def checked_call(function: Function, arguments: list[Argument], call: str) -> list[str]:
    """`call` is the statement that calls the core function and sets `error`."""
    values = {argument.name: argument.passed for argument in arguments}
    handles_before, handles_after = handles(function, arguments)
    epochs_before, epochs_after = epochs(function, values)
    lines = ["holds_review();"] * function.name.startswith(POLLING)
    lines += [*handles_before, *epochs_before, *operation(function, values, call)]
    lines += [*epochs_after, *handles_after]
    if lines == [call]:
        return lines
    return ["if (checking()) {", *(f"    {line}" for line in lines), "} else {", f"    {call}", "}"]
