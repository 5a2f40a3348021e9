"""The generated headers of the core, which knows no ABI."""

import re

from .checking import is_described
from .constants import CONSTANT_TYPES, Table
from .functions import Function

# The standard ABI's value, 19, is an ordinary block size in the other ABIs.
CORE_VALUES = {"DISTRIBUTE_DFLT_DARG": "-1"}


def constants_header(constants: Table, handles: Table) -> str:
    lines = ["#pragma once", "", "/* Indices of the predefined objects. */"]
    for kind, rows in handles.sections.items():
        lines += ["enum {", *(f"    WEFT_{row.name}," for row in rows)]
        lines += [f"    WEFT_PREDEFINED_{kind.upper()}_COUNT", "};"]
    for alias, name in handles.aliases.items():
        lines.append(f"#define WEFT_{alias.partition('_')[2]} WEFT_{name}")
    numbers, addresses = [], []
    for name, row in constants.by_name().items():
        value = CORE_VALUES.get(name, row.values["standard"])
        if row not in constants.sections["address"]:
            numbers.append(f"    WEFT_{name} = {value},")
        else:
            c_type = "void *" if "MPI_" in CONSTANT_TYPES[name] else CONSTANT_TYPES[name]
            addresses.append(f"#define WEFT_{name} (({c_type}){value})")
    classes = [f"    X({row.name})" for row in constants.sections["error"]]
    lines += ["", "enum {", *numbers, "};", "", *addresses, ""]
    lines.append(" \\\n".join(["#define WEFT_EACH_ERROR_CLASS(X)", *classes]))
    return "\n".join(lines)


def prototypes_header(prototypes: list[str], includes: list[str]) -> str:
    structs = sorted(set(re.findall(r"struct \w+(?= \*)", "".join(prototypes))))
    includes = [*includes, "base/callback.h", "base/error.h", "base/status.h"]
    lines = ["#pragma once", "", *(f'#include "{include}"' for include in includes), ""]
    return "\n".join(lines + [f"{declaration};" for declaration in structs + prototypes])


def calls_header(functions: list[Function]) -> str:
    """Declares the core function of each entry, whether or not it is exported yet."""
    prototypes = [each.core_prototype("weft") for each in functions if each.has_core_function]
    for function in filter(is_described, functions):
        prototypes.append(
            function.core_prototype("describe").replace("int", "struct collective", 1)
        )
    return prototypes_header(prototypes, [])


def adapters_header(functions: list[Function]) -> str:
    prototypes = [each.core_prototype("adapt") for each in functions if each.has_adapter]
    return prototypes_header(prototypes, ["api/abi.h"])
