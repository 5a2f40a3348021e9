"""The generated headers of the core, which knows no ABI."""

import re

from .constants import CONSTANT_TYPES, Table
from .functions import Function

# The standard ABI's value, 19, is an ordinary block size in the other ABIs.
CORE_VALUES = {"DISTRIBUTE_DFLT_DARG": "-1"}


def constants_header(constants: Table, handles: Table) -> str:
    lines = ["#pragma once", "", "/* Indices of the predefined objects. */"]
    for kind, rows in handles.sections.items():
        lines += ["enum {", *(f"    WEFT_{row.name}," for row in rows)]
        lines += [f"    WEFT_PREDEFINED_{kind.upper()}_COUNT", "};"]
    lines += [f"#define WEFT_{alias} WEFT_{name}" for alias, name in handles.aliases.items()]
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


def calls_header(functions: list[Function]) -> str:
    """Declares the core function of each entry, whether or not it is exported yet."""
    prototypes = [f"{each.core_prototype()};" for each in functions if each.has_core_function]
    structs = sorted(set(re.findall(r"struct \w+(?= \*)", "".join(prototypes))))
    includes = [f'#include "base/{name}.h"' for name in ("callback", "error", "status")]
    declarations = [f"{struct};" for struct in structs]
    return "\n".join(["#pragma once", "", *includes, "", *declarations, "", *prototypes])
