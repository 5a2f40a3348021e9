#!/usr/bin/python3
"""Checks that the includes in src/ point only down the list of layers."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

# From the top down.
LAYERS = [
    "api",
    "init",
    "tools",
    "rma",
    "io",
    "dpm",
    "topo",
    "ft",
    "comm",
    "coll",
    "p2p",
    "accelerator",
    "progress",
    "op",
    "datatype",
    "memory",
    "objects",
    "tuning",
    "transport",
    "diagnostics",
    "bootstrap",
    "hardware",
    "base",
]
# These are not part of the library, and may use each other and the layers from `tuning` down.
PROGRAMS = ["launcher", "commands", "loader"]

INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">/]+)/[^">]*[">]')


def allowed_for(folder: str) -> list[str]:
    if folder in PROGRAMS:
        return [*PROGRAMS, *allowed_for("tuning")]
    return LAYERS[LAYERS.index(folder) :]


def violations(source: Path) -> Iterator[str]:
    known = [*LAYERS, *PROGRAMS]
    for path in sorted(source.glob("*/**/*.[ch]")):
        folder = path.relative_to(source).parts[0]
        if folder not in known:
            yield f"{path}: {folder} is no layer; add it to LAYERS in tools/check_layers.py"
            continue
        for number, line in enumerate(path.read_text().splitlines(), start=1):
            found = INCLUDE.match(line)
            if found and found[1] in [*known, ".."] and found[1] not in allowed_for(folder):
                yield f"{path}:{number}: {folder} may not include from {found[1]}; use a hook"


def main() -> int:
    problems = list(violations(Path(__file__).resolve().parent.parent / "src"))
    print("\n".join(problems) or "layers: clean")
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
