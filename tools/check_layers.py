#!/usr/bin/python3
"""Checks that the includes in src/ point only down the list of layers."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

# From the top down.
LAYERS = [
    "api",
    "check",
    "rma",
    "io",
    "comm",
    "watch",
    "coll",
    "p2p",
    "core",
    "datatype",
    "transport",
    "mem",
    "boot",
    "hardware",
    "base",
]
COMMANDS_MAY_USE = ["cli", "transport", "boot", "hardware", "base"]

INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">/]+)/[^">]*[">]')


def allowed_for(folder: str) -> list[str]:
    if folder == "cli":
        return COMMANDS_MAY_USE
    return LAYERS[LAYERS.index(folder) :]


def violations(source: Path) -> Iterator[str]:
    known = [*LAYERS, "cli"]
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
