#!/usr/bin/python3
"""Prints the symbols that a build's libraries export, in the form of packaging/symbols.txt."""

import subprocess
import sys
from pathlib import Path

LIBRARIES = {
    "standard": "lib/libmpi_abi.so.1",
    "mpich": "lib/weft/mpich/libmpi.so.12",
    "openmpi": "lib/weft/openmpi/libmpi.so.40",
}
HEADER = """\
# What the libraries export, under the ABIs that have it. "(P)MPI_Send" stands for two symbols.
# `make symbols` writes this file, and a test compares it with the build.
"""


def exported_by(library: Path) -> set[str]:
    """A symbol and its profiling twin are one entry."""
    command = ["nm", "--dynamic", "--defined-only", "--just-symbols", str(library)]
    names = set(subprocess.check_output(command, text=True).split())
    twins = {name for name in names if name[0] in "Pp" and name[1:] in names}
    singles = names - twins - {name[1:] for name in twins}
    return singles | {f"({name[0]}){name[1:]}" for name in twins}


def listing(build: Path) -> str:
    exported = {abi: exported_by(build / path) for abi, path in LIBRARIES.items()}
    sections: dict[str, list[str]] = {}
    for name in sorted(set[str]().union(*exported.values())):
        abis = " ".join(abi for abi in exported if name in exported[abi])
        sections.setdefault(abis, []).append(name)
    parts = ["\n".join([f"\n[{abis}]", *sections[abis], ""]) for abis in sorted(sections)[::-1]]
    return HEADER + "".join(parts)


if __name__ == "__main__":
    print(listing(Path(sys.argv[1] if len(sys.argv) > 1 else "build")), end="")
