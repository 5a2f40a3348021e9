"""mpif.h and the modules mpi and mpi_f08."""

import re
import textwrap
from dataclasses import replace
from pathlib import Path
from string import Template

from .abi import STATUS_FIELDS, Abi
from .constants import Constant
from .fortran_bindings import (
    Binding,
    f08_bindings,
    is_choice,
    unchecked,
    wide_binding,
    wide_f08_bindings,
)
from .fortran_callbacks import f08_callbacks
from .fortran_generics import generics_of
from .fortran_sentinels import block_declarations, common_blocks, f08_declarations, shared_blocks
from .functions import Function, Parameter
from .kinds import HANDLE_TYPES, Role

INTEGERS = {
    "int": "integer",
    "MPI_Aint": "integer(MPI_ADDRESS_KIND)",
    "MPI_Offset": "integer(MPI_OFFSET_KIND)",
    "MPI_Count": "integer(MPI_COUNT_KIND)",
    "double": "real(8)",
}
CHARACTER_SHAPES = {"argv": "(*)", "commands": "(*)", "argvs": "(count, *)"}

# The datatypes that follow -fdefault-real-8: which constant of real_sizes.in tells, and what they
# then are.
PROMOTIONS = {
    "REAL": ("WEFT_REAL_8", "REAL8"),
    "COMPLEX": ("WEFT_REAL_8", "COMPLEX16"),
    "2REAL": ("WEFT_REAL_8", "2DOUBLE_PRECISION"),
    "DOUBLE_PRECISION": ("WEFT_DOUBLE_16", "REAL16"),
    "DOUBLE_COMPLEX": ("WEFT_DOUBLE_16", "COMPLEX32"),
    "2DOUBLE_PRECISION": ("WEFT_DOUBLE_16", "2REAL16"),
}


def parameter_lines(c_type: str, name: str, value: str) -> list[str]:
    """Valid in both fixed and free form."""
    return [f"      {c_type} {name}", f"      parameter ({name}={value})"]


def constants(abi: Abi) -> str:
    lines = []
    if abi.name == "standard":
        lines += parameter_lines("integer", "MPI_ABI_VERSION", "1")
        lines += parameter_lines("integer", "MPI_ABI_SUBVERSION", "0")
    for name, row in abi.constants.by_name().items():
        if not abi.has(row) or row in abi.constants.sections["address"] or name.startswith("T_"):
            continue
        value = int(row.values[abi.name], 0)
        if name.startswith("F_"):  # the size of a status, and positions in it
            name, value = name.removeprefix("F_"), value + (name != "F_STATUS_SIZE")
        if abi.name == "mpich" and row in abi.constants.sections["keyval"][1:]:
            value += 1  # see keyval_f2c
        value -= name.startswith("MAX_")  # there is no terminator
        c_type = INTEGERS["MPI_Offset" if name == "DISPLACEMENT_CURRENT" else "int"]
        lines += parameter_lines(c_type, row.prefix + name, str(value))
    return "\n".join(lines)


def handle_value(abi: Abi, row: Constant) -> int:
    value = int(row.values["openmpi_fortran" if abi.name == "openmpi" else abi.name], 0)
    return value - 2**32 * (value >= 2**31)


def handles(abi: Abi, *, f08: bool) -> str:
    lines = []
    for kind, rows in abi.handles.sections.items():
        values = {row.name: handle_value(abi, row) for row in filter(abi.has, rows)}
        names = {row.c_name: row.name for row in filter(abi.has, rows)}
        names |= {new: old for new, old in abi.handles.aliases.items() if old in values}
        for c_name, name in names.items():
            number = values[name]
            value = str(number)
            # The peers' ABIs have no pair of 16-byte reals, so mpifort refuses such doubles.
            if name in PROMOTIONS and (abi.name == "standard" or "DOUBLE" not in name):
                switch, promoted = PROMOTIONS[name]
                value += f"{values[promoted] - number:+}*{switch}"
            c_type = HANDLE_TYPES[kind]
            if f08:
                lines.append(f"  type({c_type}), parameter :: {c_name} = {c_type}({value})")
            else:
                lines += parameter_lines("integer", c_name, value)
    return "\n".join(lines)


def handle_types(template: str) -> dict[str, str]:
    """The template has three parts, which are each repeated for every type of handle."""
    parts = zip(("types", "operators", "comparisons"), template.split("\n\n")[1:], strict=True)
    return {
        f"handle_{name}": "\n".join(
            Template(part).substitute(Type=c_type).rstrip() for c_type in HANDLE_TYPES.values()
        )
        for name, part in parts
    }


def type_and_shape(binding: Binding, parameter: Parameter) -> tuple[str, str]:
    role, kind = parameter.kind.role, parameter.kind_name
    shape = "(3, *)" if kind == "range" else "(*)" * parameter.is_array
    if role is Role.STRING or kind in CHARACTER_SHAPES:
        return "character(len=*)", CHARACTER_SHAPES.get(kind, "")
    if role is Role.STATUS or kind.endswith("_status"):
        if kind == "f08_status" or (binding.f08 and kind != "f_status"):
            return "type(MPI_Status)", shape
        return "integer", "(MPI_STATUS_SIZE, *)" if shape else "(MPI_STATUS_SIZE)"
    if role is Role.HANDLE:
        return f"type({parameter.kind.c})" if binding.f08 else "integer", shape
    if role is Role.LOGICAL:
        return "logical", shape
    if kind in ("address", "space"):
        return "type(c_ptr)", ""
    return INTEGERS[binding.c_type(parameter)], shape


def declaration(binding: Binding, parameter: Parameter) -> list[str]:
    name = parameter.name
    if is_choice(parameter) and binding.descriptors:
        intent = ", intent(in)" * ("const" in parameter.modifiers)
        return [f"type(*), dimension(..){intent}, asynchronous :: {name}"]
    # Before mpi_f08, an address may be an integer, a Cray pointer or a C_PTR.
    is_address = parameter.kind_name in ("address", "space") and not binding.f08
    if is_choice(parameter) or is_address or parameter.kind_name == "storage":
        return [*unchecked(name), f"type(*), dimension(*) :: {name}"]
    if parameter.kind.role is Role.CALLBACK:
        interface = parameter.c_base(binding.large).removesuffix(" *")
        return [f"procedure({interface}) :: {name}" if binding.f08 else f"external :: {name}"]
    c_type, shape = type_and_shape(binding, parameter)
    # Outputs have no intent: a call may leave them as they are, and some may be sentinels.
    return [f"{c_type}{', intent(in)' * (not parameter.is_output)} :: {name}{shape}"]


def language_binding(binding: Binding, prefix: str = "") -> str:
    """Without BIND(C), gfortran passes a(:)%x as a copy that lasts for the call."""
    is_bound = binding.in_place and binding.keeps_buffer
    return f"bind(C, name='{prefix}{binding.name.lower()}_')" * is_bound


def interface_body(binding: Binding) -> list[str]:
    names = [parameter.name for parameter in binding.parameters] + ["ierror"] * binding.has_ierror
    result = binding.function.result
    unit = "function" if result else "subroutine"
    heading = textwrap.wrap(f"{unit} {binding.name}({', '.join(names)})", 90)
    heading += filter(None, [language_binding(binding)])
    lines = ["import", "implicit none"]
    lines += [line for parameter in binding.parameters for line in declaration(binding, parameter)]
    lines += [f"{INTEGERS[result.c]} :: {binding.name}"] if result else []
    lines += [f"integer{', optional' * binding.f08} :: ierror"] * binding.has_ierror
    return [" &\n        ".join(heading), *(f"  {line}" for line in lines), f"end {unit}"]


def interface(generic: str, bindings: list[Binding]) -> list[str]:
    bodies = [f"  {line}" for binding in bindings for line in interface_body(binding)]
    lines = [f"interface {generic}", *bodies, "end interface"]
    for binding in bindings:
        attributes = filter(None, [f"procedure({binding.name})", language_binding(binding, "p")])
        lines.append(", &\n        ".join(attributes) + f" :: P{binding.name}")
    if generic:
        specifics = ", ".join(f"P{binding.name}" for binding in bindings)
        lines += [f"interface P{generic}", f"  procedure {specifics}", "end interface"]
    return [f"  {line}" for line in lines]


def f08_interfaces(function: Function, *, in_place: bool) -> list[str]:
    bindings = [replace(each, in_place=in_place) for each in f08_bindings(function)]
    widened = [each.kind for each in function.parameters if each.kind.large]
    if any(kind.role is Role.CALLBACK for kind in widened):  # a generic cannot tell these apart
        return [
            line for each in bindings for line in interface(function.c_name(each.large), [each])
        ]
    if all(kind.c != "int" for kind in widened):  # both forms take 64-bit integers
        bindings = bindings[:1]
    return interface(function.c_name(large=False), bindings) if bindings else []


def wide_f08_interfaces(function: Function, *, in_place: bool) -> list[str]:
    bindings = [replace(each, in_place=in_place) for each in wide_f08_bindings(function)]
    # With 8-byte INTEGERs a generic cannot tell a longer large-count form from one with ierror.
    lines = [
        line
        for large, binding in enumerate(bindings)
        for line in interface(function.c_name(bool(large)), [binding])
    ]
    if any(each.kind.large and each.kind.role is Role.CALLBACK for each in function.parameters):
        for prefix in ("", "P"):  # the large-count form has a name of its own
            generic, specific = prefix + function.c_name(large=True), prefix + bindings[0].name
            lines += [f"  interface {generic}", f"    procedure {specific}", "  end interface"]
    return lines


def status_fields(abi: Abi) -> str:
    lines = []
    for field in STATUS_FIELDS[abi.name]:
        name = field.removeprefix("int ").replace("MPI_internal", "internal")
        access = "" if name.startswith("MPI_") else ", private"
        lines.append(
            f"    integer(c_integer){access} :: {name.translate(str.maketrans('[]', '()'))}"
        )
    return "\n".join(lines)


def placed_parts(abi: Abi, declared: str, procedures: str) -> dict[str, str]:
    """With the standard ABI, both modules get these from their base, so a program may see both
    modules. With a peer's, each has its own as the peer's do, so it may see the peer's too."""
    blocks, shared = common_blocks(abi.name), shared_blocks(abi.name)
    unshared = {block: names for block, names in blocks.items() if block not in shared}
    in_base = [
        declared,
        block_declarations(abi.name, shared),
        "  target MPI_BUFFER_AUTOMATIC ! to compare with the address of a detached buffer",
    ]
    return {
        "constants": declared,
        "shared_constants": "\n".join(in_base) if shared else "",
        "own_constants": "" if shared else declared,
        "shared_procedures": procedures if shared else "",
        "own_procedures": "" if shared else procedures,
        "all_blocks": block_declarations(abi.name, blocks),
        "old_blocks": block_declarations(abi.name, unshared),
        "f08_sentinels": f08_declarations(abi.name),
    }


def module_sources(
    functions: list[Function], abi: Abi, folder: Path, *, wide: bool
) -> dict[str, str]:
    def template(name: str) -> str:
        own = folder / abi.name / f"{name}.in"
        return (own if own.exists() else folder / own.name).read_text()

    old = [line for function in functions for line in interface("", [Binding(function)])]
    generics = [line for each in functions for line in generics_of(each)] if wide else []
    if wide:
        plain = [Binding(each) for each in functions if not wide_binding(each).wide]
        old = generics + [line for binding in plain for line in interface("", [binding])]
    f08 = wide_f08_interfaces if wide else f08_interfaces
    width = {"integer_kind": "8" if wide else "4", "i8": "_i8" * wide}
    declared = Template(template("constants")).substitute(width, constants=constants(abi))
    parts = {
        **width,
        "c_integer": "c_int64_t" if wide else "c_int",
        **placed_parts(abi, declared.rstrip(), template("generic_sizeof") + template("sync_reg")),
        "sync_reg": template("sync_reg").rstrip(),
        "status_fields": status_fields(abi),
        "real_sizes": template("real_sizes").rstrip(),
        "plain_sizeof": template("plain_sizeof").rstrip(),
        "generics": "\n".join(generics),
        "integer_handles": handles(abi, f08=False),
        "f08_handles": handles(abi, f08=True),
        "interfaces": "\n".join(old),
        "f08_callbacks": f08_callbacks(),
        "old_declarations": template("old_declarations").rstrip(),
        **handle_types(template("handle")),
    }
    names = ("mpif.h", "kind_check", "mpi_base.f90", "mpi.f90")
    sources = {name: Template(template(name)).safe_substitute(parts) for name in names}
    for in_place in (False, True):
        lines = [line for each in functions for line in f08(each, in_place=in_place)]
        text = Template(template("mpi_f08.f90")).safe_substitute(
            parts, f08_interfaces="\n".join(lines)
        )
        sources["in_place/" * in_place + "mpi_f08.f90"] = text
    return sources


def with_double_of_8_bytes(header: str) -> str:
    """For an mpif.h that is used without mpifort, where nothing would notice REAL*8 that is sent
    as MPI_DOUBLE_PRECISION, which works with other MPIs under any flags."""
    return re.sub(r"(WEFT_DOUBLE_16=).*", r"\g<1>0)", header)


def in_place_calls(functions: list[Function]) -> str:
    """A header for mpifort: the calls for which it must keep gfortran from copying a buffer."""
    names = [
        f'    "{binding.name.lower()}",'
        for function in functions
        for binding in f08_bindings(function) + wide_f08_bindings(function)
        if binding.keeps_buffer
        and not all(map(binding.takes_copy, filter(is_choice, binding.parameters)))
    ]
    return "\n".join(["static const char *const in_place_calls[] = {", *names, "};"])
