"""Which addresses an entry point keeps for crash reports. See src/diagnostics/call_arguments.h."""

from .functions import Function, Parameter
from .kinds import Role

LIMIT = 6  # CALL_ARGUMENT_LIMIT


def is_buffer(parameter: Parameter) -> bool:
    is_described = bool(parameter.described_by) and parameter.kind.c == "void *"
    return parameter.kind.role is Role.BUFFER or is_described


def is_address(parameter: Parameter) -> bool:
    return parameter.is_array or parameter.is_output or parameter.kind.role is Role.STRING


def has_any_length(parameter: Parameter) -> bool:
    return is_buffer(parameter) or parameter.is_array or parameter.kind.role is Role.STRING


def kept_arguments(function: Function, large: bool) -> list[Parameter]:
    if function.result or "unlocked" in function.flags:
        return []
    parameters = function.c_parameters(large)
    kept = list(filter(is_buffer, parameters))
    if not function.flags & {"hot", "per_vci", "lockless"}:
        kept += [each for each in parameters if is_address(each) and not is_buffer(each)]
    return kept[:LIMIT]


def keep_arguments(function: Function, large: bool) -> list[str]:
    kept = enumerate(kept_arguments(function, large))
    return [f"call_arguments.addresses[{index}] = {each.name};" for index, each in kept]


def table_cell(parameter: Parameter) -> str:
    is_input_only = "const" in parameter.modifiers or not is_buffer(parameter)
    is_written = parameter.is_output or not is_input_only
    return f'{{"{parameter.name}", {int(has_any_length(parameter))}, {int(is_written)}}}'


def calls_table(functions: list[Function]) -> str:
    """The rows of the table in src/commands/stack_reader/mpi_calls.c."""
    rows = []
    for function in functions:
        for large in function.forms():
            cells = map(table_cell, kept_arguments(function, large))
            rows.append(f'{{"{function.c_name(large)}", {{{", ".join(cells) or "{0}"}}}}},')
    return "\n".join(rows)
