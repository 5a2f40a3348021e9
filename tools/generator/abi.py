"""An ABI's mpi.h, and the tables of its handles and constants that the entry layer uses."""

from dataclasses import dataclass
from pathlib import Path
from string import Template

from .constants import CONSTANT_TYPES, Constant, Table
from .functions import Function, declare
from .kinds import HANDLE_TYPES

PUBLIC_FIELDS = ["int MPI_SOURCE", "int MPI_TAG", "int MPI_ERROR"]
STATUS_FIELDS = {
    "standard": [*PUBLIC_FIELDS, "int MPI_internal[5]"],
    "mpich": ["int count_lo", "int count_hi_and_cancelled", *PUBLIC_FIELDS],
    "openmpi": [*PUBLIC_FIELDS, "int MPI_internal[3]"],
}

# The symbols of a C++ library hold the names of types, so these are the peers' own.
STATUS_TAGS = {"standard": "", "mpich": "MPI_Status ", "openmpi": "ompi_status_public_t "}
OPEN_MPI_TAGS = {"comm": "communicator", "session": "instance", "window": "win"}
LARGE_INTEGERS = "typedef int64_t MPI_Offset;\ntypedef int64_t MPI_Count;"
OPEN_MPI_LARGE_INTEGERS = f"""#ifdef __cplusplus
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wlong-long"
typedef long long MPI_Offset;
typedef long long MPI_Count;
#pragma GCC diagnostic pop
#else
{LARGE_INTEGERS}
#endif"""

# An executable reserves this much room for its copy of one of Open MPI's predefined objects.
PLACEHOLDER_SIZES = {
    **dict.fromkeys(("group", "info", "message", "request"), 256),
    **dict.fromkeys(("comm", "datatype", "session", "window"), 512),
    "errhandler": 1024,
    "file": 1536,
    "op": 2048,
}

ENUM_TYPES = {"safety": "MPI_T_cb_safety", "ordering": "MPI_T_source_order"}
ERROR_CLASSES = {"amode": "AMODE", "assertion": "ASSERT", "lock_type": "LOCKTYPE"}
NOT_FAMILIES = {"limit", "special", "address"}

# The value of a constant that an ABI lacks.
ABSENT = -0x7EF00000


@dataclass(frozen=True)
class Abi:
    name: str
    constants: Table
    handles: Table

    def has(self, row: Constant) -> bool:
        return self.name in row.values

    def families(self) -> dict[str, list[Constant]]:
        sections = self.constants.sections
        return {family: rows for family, rows in sections.items() if family not in NOT_FAMILIES}

    def handle_type(self, kind: str, c_type: str) -> str:
        if self.name == "mpich":
            return "struct ADIOI_FileD *" if kind == "file" else "int "
        if self.name == "openmpi":
            return f"struct ompi_{OPEN_MPI_TAGS.get(kind, kind)}_t *"
        return f"struct MPI_ABI_{c_type.removeprefix('MPI_')} *"

    def handle_types(self) -> list[str]:
        return [
            f"typedef {self.handle_type(kind, c_type)}{c_type};"
            for kind, c_type in HANDLE_TYPES.items()
        ]

    def identity(self, folder: Path, *, public: bool) -> str:
        """The macros that tell the ABI. The library itself does not pose as a peer."""
        parts = ["standard"] if self.name == "standard" else ["petsc", self.name] * public
        return "".join((folder / f"identity/{part}.h.in").read_text() for part in parts).rstrip()

    def handle_definitions(self) -> list[str]:
        lines = []
        for kind, rows in self.handles.sections.items():
            for row in filter(self.has, rows):
                value = row.values[self.name]
                if self.name == "openmpi":
                    lines.append(f"EXPORT extern char {value}[{PLACEHOLDER_SIZES[kind]}];")
                lines.append(f"#define {row.c_name} (({HANDLE_TYPES[kind]}){value})")
            lines.append("")
        aliases, by_name = self.handles.aliases.items(), self.handles.by_name()
        return lines + [f"#define {alias} {by_name[name].c_name}" for alias, name in aliases]

    def constant_definition(self, row: Constant) -> str:
        value = row.values.get(self.name, str(ABSENT))
        c_type = CONSTANT_TYPES.get(row.name)
        if c_type and value == "symbol":
            return f"EXPORT extern {declare(c_type, 'const')} MPI_{row.name};"
        if c_type:
            return f"#define MPI_{row.name} (({c_type}){value})"
        return f"#define {row.c_name} " + (f"({value})" if value.startswith("-") else value)

    def constant_definitions(self) -> list[str]:
        lines: list[str] = []
        for family, rows in self.constants.sections.items():
            lines.append("")
            if family in ENUM_TYPES:
                members = (
                    f"    MPI_{row.name} = {row.values.get(self.name, ABSENT)}" for row in rows
                )
                c_type = ENUM_TYPES[family]
                lines += [f"typedef enum {c_type} {{", ",\n".join(members), f"}} {c_type};"]
            else:
                lines += [line for line in map(self.constant_definition, rows) if line not in lines]
        return lines

    def predefined_callbacks(self) -> list[str]:
        lines = ["EXPORT MPI_Copy_function MPIR_Dup_fn;"] * (self.name == "mpich")
        for prefix, owner in (("", "Comm"), ("COMM_", "Comm"), ("TYPE_", "Type"), ("WIN_", "Win")):
            for name, action in (("NULL_COPY", "copy"), ("DUP", "copy"), ("NULL_DELETE", "delete")):
                macro, c_type = f"MPI_{prefix}{name}_FN", f"MPI_{owner}_{action}_attr_function"
                value = "0" if name != "DUP" else "MPIR_Dup_fn" if self.name == "mpich" else "1"
                if self.name == "openmpi":
                    value = f"OMPI_C_{macro}"
                    lines.append(f"EXPORT {c_type} {value};")
                lines.append(f"#define {macro} (({c_type} *){value})")
        return lines

    def header(self, folder: Path, functions: list[Function]) -> str:
        """Without functions, it is the one that the entry layer includes."""
        declarations = self.predefined_callbacks()
        for prefix in ("", "P"):
            declarations.append("")
            declarations += [
                f"{function.c_prototype(large, prefix)};"
                for function in functions
                for large in function.forms()
            ]
        if self.name == "mpich":  # gcc warns of its MPI_STATUSES_IGNORE, which is 1, as an array
            declarations = [
                line.replace("array_of_statuses[]", "*array_of_statuses") for line in declarations
            ]
        return Template((folder / "mpi.h.in").read_text()).substitute(
            identity=self.identity(folder, public=bool(functions)),
            large_integers=OPEN_MPI_LARGE_INTEGERS if self.name == "openmpi" else LARGE_INTEGERS,
            status_tag=STATUS_TAGS[self.name],
            status_fields="\n".join(f"    {field};" for field in STATUS_FIELDS[self.name]),
            handle_types="\n".join(self.handle_types()),
            constants="\n".join(self.handle_definitions() + self.constant_definitions()),
            functions="\n".join(declarations),
        )

    def families_header(self) -> str:
        return "\n".join(
            f"extern const struct constant_family {name}_family;" for name in self.families()
        )

    def handle_table(self, declaration: str, entry: str) -> list[str]:
        """`entry` is an initializer, with a handle's {name}, {c_name} and {fortran} value."""
        lines = [f"const {declaration}[OBJECT_KINDS][OBJECT_FIRST_DYNAMIC] = {{"]
        for kind, rows in self.handles.sections.items():
            for row in filter(self.has, rows):
                fortran = row.values.get("openmpi_fortran")
                text = entry.format(name=row.name, c_name=row.c_name, fortran=fortran)
                lines.append(f"    [OBJECT_{kind.upper()}]{text},")
        return [*lines, "};"]

    def tables_source(self) -> str:
        lines = ['#include "api/handles.h"', '#include "api/values.h"', ""]
        table = self.handle_table
        lines += table("uintptr_t predefined_handles", "[WEFT_{name}] = (uintptr_t){c_name}")
        if self.name == "openmpi":
            lines += table("uint8_t predefined_fortran_handles", "[WEFT_{name}] = {fortran}")
            lines += table("uint8_t predefined_fortran_indices", "[{fortran}] = WEFT_{name}")
            lines += [
                f"_Alignas(32) char {row.values[self.name]}[{PLACEHOLDER_SIZES[kind]}];"
                for kind, rows in self.handles.sections.items()
                for row in filter(self.has, rows)
            ]
        for family, rows in self.families().items():
            members = [
                f'    {{WEFT_{row.name}, {row.c_name}, "{row.c_name}"}},'
                for row in filter(self.has, rows)
            ]
            lines += [
                f"static const struct abi_constant {family}[] = {{",
                *(members or ["{0}"]),
                "};",
            ]
            fields = (
                f"{family}, {family} + {len(members)}, WEFT_ERR_{ERROR_CLASSES.get(family, 'ARG')}"
            )
            lines.append(f"const struct constant_family {family}_family = {{{fields}}};")
        return "\n".join(lines)
