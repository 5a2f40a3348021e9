"""The lines that time a call and count what it sends. See src/comm/profile/."""

import re

from .arguments import Argument
from .functions import Function

# By a collective's name in lower case, without the marks of its form and of its v and w variants.
DIRECTIONS = {
    "bcast": "FROM_ROOT",
    "scatter": "FROM_ROOT",
    "gather": "TO_ROOT",
    "reduce": "TO_ROOT",
    "allgather": "TO_ALL",
    "alltoall": "TO_ALL",
    "reduce_scatter": "TO_ALL",
    "reduce_scatter_block": "TO_ALL",
    "neighbor_allgather": "TO_NEIGHBOURS",
    "neighbor_alltoall": "TO_NEIGHBOURS",
    "allreduce": "TO_NOBODY",
    "scan": "TO_NOBODY",
    "exscan": "TO_NOBODY",
}

# For each member of struct movement, the parameters that may give it. The first that exists does.
SOURCES = {
    "rank": ("dest", "root", "target_rank"),
    "count": ("sendcount", "count", "target_count", "recvcount"),
    "counts": ("sendcounts",),
    "type": ("sendtype", "datatype", "target_datatype"),
    "types": ("sendtypes",),
}


def direction_of(function: Function, passed: dict[str, str]) -> str | None:
    if ("dest" in passed and "datatype" in passed) or "sendtag" in passed:
        return "TO_ONE"
    if "target_rank" in passed:
        return "FROM_ONE" if function.name in ("Get", "Rget") else "TO_ONE"
    if function.layer != "coll":
        return None
    return DIRECTIONS.get(re.sub(r"^i|[vw]?(_init)?$", "", function.name.lower()))


def amounts_in_place(function: Function, passed: dict[str, str]) -> dict[str, str]:
    """What an allgather or an alltoall sends if it has no send buffer."""
    if "allgatherv" in function.name.lower():
        return {"count": f"{passed['recvcounts']}[comm_->rank]", "type": passed["recvtype"]}
    members = ("count", "counts", "type", "types")
    return {each: passed[f"recv{each}"] for each in members if f"recv{each}" in passed}


def movement(function: Function, passed: dict[str, str]) -> dict[str, str]:
    """The members of the call's struct movement; none if it sends nothing."""
    direction = direction_of(function, passed)
    if not direction:
        return {}
    members = {"direction": direction, "comm": "window_comm(win_)" if "win" in passed else "comm_"}
    for member, names in SOURCES.items():
        if found := [passed[name] for name in names if name in passed]:
            members[member] = found[0]
    if "partitions" in passed:
        members["count"] = f"partitions * {members['count']}"
    elif direction == "TO_ALL" and "op" in passed and "recvcounts" in passed:
        # An intercommunicator's counts are for its own group, and say nothing of the other.
        members["direction"] = "comm_->inter ? TO_NOBODY : TO_ALL"
        members["counts"] = passed["recvcounts"]
    elif direction == "TO_ALL" and "op" not in passed:
        for member, value in amounts_in_place(function, passed).items():
            members[member] = f"sendbuf == MPI_IN_PLACE ? {value} : {members[member]}"
    elif "count" not in members and "counts" not in members:
        members["count"] = "1"  # of the one-sided atomic operations
    return members


def traffic_note(function: Function, passed: dict[str, str]) -> str | None:
    if function.name == "Start":
        return "traffic_note_starts(&timed, &request_, 1);"
    if function.name == "Startall":
        return "traffic_note_starts(&timed, array_of_requests_, count);"
    members = movement(function, passed)
    # Also if it sends nothing, since an earlier request may have had the same index.
    if function.name.endswith("_init") and "request" in passed:
        members["persistent"] = "request_"
    text = ", ".join(f".{member} = {value}" for member, value in members.items())
    return f"traffic_note(&timed, &(struct movement){{{text}}});" if members else None


def profiled(function: Function, arguments: list[Argument], lines: list[str]) -> list[str]:
    """Wraps the lines that call the core function."""
    if "anytime" in function.flags or function.name == "Finalize":  # which times itself
        return lines
    note = traffic_note(function, {each.name: each.passed for each in arguments})
    return [
        "struct timed_call timed;",
        "bool is_timed = observers & OBSERVER_PROFILE;",
        "if (is_timed) record_begin(&timed);",
        *lines,
        *([f"if (is_timed && !error) {note}"] if note else []),
        "if (is_timed) record_end(&timed);",
    ]
