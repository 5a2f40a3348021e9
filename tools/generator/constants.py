"""Reads spec/constants.txt and spec/handles.txt."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

ABIS = ("standard", "mpich", "openmpi")

# The C types of the constants that are not ints.
CONSTANT_TYPES = {
    "BOTTOM": "void *",
    "IN_PLACE": "void *",
    "BUFFER_AUTOMATIC": "void *",
    "ARGV_NULL": "char **",
    "ARGVS_NULL": "char ***",
    "ERRCODES_IGNORE": "int *",
    "STATUS_IGNORE": "MPI_Status *",
    "STATUSES_IGNORE": "MPI_Status *",
    "UNWEIGHTED": "int *",
    "WEIGHTS_EMPTY": "int *",
    "DISPLACEMENT_CURRENT": "MPI_Offset",
    "T_ENUM_NULL": "MPI_T_enum",
    "T_CVAR_HANDLE_NULL": "MPI_T_cvar_handle",
    "T_PVAR_SESSION_NULL": "MPI_T_pvar_session",
    "T_PVAR_HANDLE_NULL": "MPI_T_pvar_handle",
    "T_PVAR_ALL_HANDLES": "MPI_T_pvar_handle",
}


@dataclass(frozen=True)
class Constant:
    name: str  # without MPI_
    values: dict[str, str]  # by ABI, for those that have it; "openmpi_fortran" too for a handle
    prefix: str = "MPI_"

    @property
    def c_name(self) -> str:
        return self.prefix + self.name


@dataclass(frozen=True)
class Table:
    sections: dict[str, list[Constant]]
    aliases: dict[str, str]  # from a whole C name to a row's name

    def by_name(self) -> dict[str, Constant]:
        return {row.name: row for rows in self.sections.values() for row in rows}


def lines_of(path: Path) -> Iterator[tuple[int, str]]:
    """The numbered lines of a spec file that hold more than a comment."""
    for number, line in enumerate(path.read_text(encoding="utf-8-sig").splitlines(), 1):
        if text := line.partition("#")[0].rstrip():
            yield number, text


def read_table(path: Path) -> Table:
    table = Table({}, {})
    rows: list[Constant] = []
    for _, line in lines_of(path):
        name, *words = line.split()
        if name.startswith("["):
            rows = table.sections.setdefault(name.strip("[]"), [])
        elif not words:
            rows.append(table.by_name()[name])
        elif words[0] == "=":
            table.aliases[name if name.startswith("MPIX_") else f"MPI_{name}"] = words[1]
        else:
            columns = zip((*ABIS, "openmpi_fortran"), words, strict=False)
            values = {abi: word for abi, word in columns if word != "-"}
            prefix = "MPIX_" if name.startswith("MPIX_") else "MPI_"
            rows.append(Constant(name.removeprefix("MPIX_"), values, prefix))
    return table
