"""The symbols of spec/fortran.txt, which have no C function behind them."""

import re
from pathlib import Path

from .constants import lines_of


def alias(symbol: str, target: str) -> str:
    return f'EXPORT __typeof__({target}) {symbol} __attribute__((alias("{target}")));'


def expand_braces(pattern: str) -> list[str]:
    match = re.search(r"\{(.*?)\}", pattern)
    if not match:
        return [pattern]
    rests = expand_braces(pattern[match.end() :])
    return [
        pattern[: match.start()] + word + rest for word in match[1].split(",") for rest in rests
    ]


def type_table(symbol: str, c_type: str) -> str:
    """gfortran tells types apart by a hash of their names, which programs have compiled in."""
    module, _, name = symbol.partition("___vtab_")
    value = 0
    for byte in name.encode():
        value = (value * 65599 + byte) % 2**32
    companions = f"{module}___def_init_{name}, {module}___copy_{name}"
    return f"TYPE_TABLE({symbol}, {companions}, {c_type}, {value % 10**8});"


def other_symbols(table: Path, abi: str) -> str:
    targets: dict[str, str] = {}
    applies = False
    for _, line in lines_of(table):
        target, *patterns = line.split()
        if line.startswith("["):
            applies = abi in line.strip("[]").split()
        elif applies:
            targets |= {symbol: target for each in patterns for symbol in expand_braces(each)}
    nulls = " || ".join(f"function == {name}" for name in targets if "conversion_fn_null" in name)
    return "\n".join(
        [
            '#include "api/fortran/procedures.h"',
            *(
                (type_table if "___vtab_" in symbol else alias)(symbol, target)
                for symbol, target in targets.items()
            ),
            "user_function conversion_f2c(user_function function)",
            f"{{\n    return {nulls} ? NULL : function;\n}}",
            "user_function wide_copy_function(user_function function)",
            "{\n    bool is_dup = function == (user_function)mpi_dup_fn_;",
            "    return is_dup ? (user_function)mpi_comm_dup_fn_ : function;\n}",
        ]
    )
