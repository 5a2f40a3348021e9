"""The lines that time a call and count what it sends. See src/tools/profile/."""

from .arguments import Argument
from .functions import Function, Layout


def direction_of(function: Function, passed: dict[str, str]) -> str:
    return "TO_ONE" if "dest" in passed else function.options.get("traffic", "").upper()


def amounts(layout: Layout, passed: dict[str, str]) -> dict[str, str]:
    """As the members count or counts, and type or types, of struct call_traffic."""
    parts = {"count": layout.count, "type": layout.type}
    return {name + "s" * part.is_array: passed[part.name] for name, part in parts.items() if part}


def traffic_members(function: Function, passed: dict[str, str]) -> dict[str, str]:
    """The members of the call's struct call_traffic; none if it sends nothing."""
    direction = direction_of(function, passed)
    if not direction:
        return {}
    members = {"direction": direction, "comm": "window_comm(win_)" if "win" in passed else "comm_"}
    if "win" in passed:
        members["is_one_sided"] = "true"
    for name in {"dest", "root", "target_rank"} & passed.keys():
        members["rank"] = passed[name]
    layouts = function.typed_layouts
    layout = function.target_layout or layouts[0]
    sent = amounts(layout, passed)
    members |= sent
    if layout.partitions:
        members["count"] = f"{layout.partitions.name} * {sent['count']}"
    elif direction == "TO_ALL" and "op" in passed and "counts" in sent:
        # An intercommunicator's counts are for its own group, and say nothing of the other.
        members["direction"] = "comm_->inter ? TO_NOBODY : TO_ALL"
    elif direction == "TO_ALL" and "op" not in passed:
        in_place = amounts(layouts[1], passed)  # what is sent if there is no send buffer
        if "count" in sent and "counts" in in_place:
            in_place["count"] = f"{in_place.pop('counts')}[comm_->rank]"
        for member, value in in_place.items():
            members[member] = f"{layout.buffer.name} == MPI_IN_PLACE ? {value} : {sent[member]}"
    elif not layout.count:
        members["count"] = "1"
    return members


def traffic_count(function: Function, passed: dict[str, str]) -> str | None:
    if "starts" in function.flags and (request := function.of_kind("request")):
        local = f"{request.name}_"
        requests = f"{local}, {request.length}" if request.is_array else f"&{local}, 1"
        return f"traffic_count_starts(&timed, {requests});"
    if {"fh", "count", "datatype"} <= passed.keys():
        return f"timed.bytes = {passed['count']} > 0 ? {passed['count']} * datatype_->size : 0;"
    members = traffic_members(function, passed)
    # Also if it sends nothing, since an earlier request may have had the same index.
    if "persistent" in function.flags:
        members["persistent"] = "request_"
    text = ", ".join(f".{member} = {value}" for member, value in members.items())
    return f"traffic_count(&timed, &(struct call_traffic){{{text}}});" if members else None


def file_note(passed: dict[str, str]) -> list[str]:
    """What says which file the call keeps busy."""
    if "fh" in passed and "filename" in passed:
        return ["if (is_timed) call_timer_note_file(&timed, filename);"]
    if "fh" in passed:
        return ["if (is_timed && fh_) call_timer_note_file(&timed, fh_->name);"]
    return []


def profiled(function: Function, arguments: list[Argument], lines: list[str]) -> list[str]:
    """Wraps the lines that call the core function."""
    if function.flags & {"anytime", "untimed"}:
        return lines
    passed = {each.name: each.passed for each in arguments}
    counting = traffic_count(function, passed)
    return [
        "struct timed_call timed;",
        "bool is_timed = instrumentation & INSTRUMENT_PROFILE;",
        "if (is_timed) call_timer_begin(&timed);",
        *file_note(passed),
        *lines,
        *([f"if (is_timed && !error) {counting}"] if counting else []),
        "if (is_timed) call_timer_end(&timed);",
    ]
