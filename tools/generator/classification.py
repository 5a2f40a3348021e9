"""The statements that find out which buffers are on a GPU; see src/accelerator/classify.h."""

from .arguments import Argument
from .functions import Function
from .kinds import Role


def holds_data(argument: Argument) -> bool:
    is_memory = argument.kind.role is Role.BUFFER or argument.parameter.kind_name == "pointer"
    return is_memory and bool(argument.parameter.described_by)


def kernel_need(function: Function, argument: Argument) -> str:
    if function.of_kind("win") and argument.parameter.kind_name == "pointer":  # its memory
        return "NEEDS_ALL_KERNELS"
    if argument.layout.type and function.of_kind("op"):
        return "NEEDS_REDUCE"
    return "NEEDS_NO_KERNEL"


def call_for(function: Function, argument: Argument, by_name: dict[str, Argument]) -> str:
    layout = argument.layout
    count, displacements, datatype = (
        by_name[each.name].passed if each else "NULL"
        for each in (layout.count, layout.displacements, layout.type)
    )
    need = kernel_need(function, argument)
    if not layout.count or not layout.count.is_array:
        elements = count if layout.count else "1"
        return f"classify_buffer({argument.name}, {elements}, {datatype}, {need})"
    types = f"NULL, {datatype}" if layout.type and layout.type.is_array else f"{datatype}, NULL"
    arrays = f"{layout.count.name}_length, {count}, {displacements}, {types}"
    return f"classify_blocks({argument.name}, &(struct block_arrays){{{arrays}}}, {need})"


def conditions_for(argument: Argument) -> list[str]:
    conditions = [argument.condition()] if argument.condition() else []
    if argument.parameter.condition == "not_first":  # in place, even the first rank reads it
        conditions = [f"({conditions[0]} || sendbuf == MPI_IN_PLACE)"]
    if argument.parameter.kind_name == "inplace" and not conditions:
        conditions.append(f"{argument.name} != MPI_IN_PLACE")
    return conditions


def classifications(function: Function, arguments: list[Argument]) -> list[str]:
    by_name = {each.name: each for each in arguments}
    lines = []
    for argument in filter(holds_data, arguments):
        statement = f"CLASSIFY({argument.name}, {call_for(function, argument, by_name)});"
        conditions = " && ".join(conditions_for(argument))
        lines.append(f"DROP_STRAY_TAG({argument.name});")
        lines.append(f"if ({conditions}) {statement}" if conditions else statement)
    return lines
