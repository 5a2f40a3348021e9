"""Usage: python3 -m generator SOURCE_FOLDER BUILD_FOLDER [ABI_WITH_FORTRAN...]"""

import sys
from pathlib import Path

from .abi import Abi
from .call_arguments import calls_table
from .constants import ABIS, read_table
from .core_headers import adapters_header, calls_header, constants_header
from .entries import entry_sources
from .fortran_bindings import has_binding
from .fortran_modules import in_place_calls, module_sources, with_double_of_8_bytes
from .fortran_procedures import procedure_sources
from .fortran_spellings import spellings_source
from .fortran_wide import wide_sources
from .functions import Function, SpecError, read_functions
from .manual import read_pages
from .manual_pages import manual_pages


def write(path: Path, text: str) -> None:
    """Leaves an unchanged file alone, so that nothing is compiled again for it."""
    is_fortran = path.suffix == ".f90" or path.name == "mpif.h"
    notice = "! Generated from spec/." if is_fortran else "/* Generated from spec/. */"
    notice = r".\" Generated from spec/." if path.suffix == ".3" else notice
    text = f"{notice}\n{text.rstrip()}\n"
    if not path.exists() or path.read_text() != text:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)


def write_folder(folder: Path, sources: dict[str, str]) -> None:
    """The build compiles every file in the folder, so none may be left from an earlier run."""
    for path in folder.glob("*.c"):
        if path.stem not in sources:
            path.unlink()
    for name, text in sources.items():
        write(folder / f"{name}.c", text)


def include_folder(build: Path, abi: Abi) -> Path:
    return build / ("include" if abi.name == "standard" else f"include/weft/{abi.name}")


def write_modules(build: Path, abi: Abi, functions: list[Function], templates: Path) -> None:
    """mpif.h, and the sources that cmake/fortran.cmake compiles."""
    include = include_folder(build, abi)
    variants = include / "weft" if abi.name == "standard" else include
    for wide in (False, True) if abi.name == "standard" else (False,):
        modules = module_sources(functions, abi, templates, wide=wide)
        header, check = modules.pop("mpif.h"), modules.pop("kind_check")
        if wide:
            write(variants / "integer8/mpif.h", header + check)
        else:
            write(variants / "integer4/mpif.h", header)
            write(include / "mpif.h", with_double_of_8_bytes(header) + check)
        folder = build / "generated" / abi.name / ("wide_modules" if wide else "modules")
        for name, text in modules.items():
            write(folder / name, text)


def main(source: Path, build: Path, fortran_abis: list[str]) -> None:
    generated = build / "generated"
    constants = read_table(source / "spec/constants.txt")
    handles = read_table(source / "spec/handles.txt")
    functions = read_functions(source / "spec/functions")
    exported = [function for function in functions if function.exported]
    templates = source / "src/api"

    write(generated / "base/constants.h", constants_header(constants, handles))
    for layer in {function.layer for function in functions}:
        members = [function for function in functions if function.layer == layer]
        write(generated / layer / "calls.h", calls_header(members))
    write(generated / "api/calls.h", adapters_header(functions))
    write_folder(generated / "api/entries", entry_sources(exported))
    write(generated / "commands/stack_reader/mpi_calls.def", calls_table(exported))

    abis = {name: Abi(name, constants, handles) for name in ABIS}
    pages = read_pages(source / "spec/manual", exported)
    for name, text in manual_pages(pages, abis["standard"]).items():
        write(build / "share/man/man3" / name, text)
    write(generated / "api/families.h", abis["standard"].families_header())
    for name, abi in abis.items():
        include = include_folder(build, abi)
        write(include / "mpi.h", abi.header(templates, exported).replace("EXPORT ", ""))
        write(include / "mpi-ext.h", (templates / "mpi-ext.h.in").read_text())
        write(generated / name / "api/definitions.h", abi.header(templates, []))
        write(generated / name / "tables.c", abi.tables_source())

    bound = list(filter(has_binding, exported))
    write(generated / "commands/mpicc/in_place_calls.h", in_place_calls(bound))
    for name in fortran_abis:
        sources = procedure_sources(bound, name, source / "spec/fortran.txt")
        sources |= wide_sources(bound) if name == "standard" else {}
        write_folder(generated / name / "fortran", sources)
        write(generated / name / "other_spellings.c", spellings_source(bound, name))
        write_modules(build, abis[name], bound, templates / "fortran/modules")


try:
    main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:])
except SpecError as error:
    sys.exit(str(error))
