"""Usage: python3 -m generator SPEC_FOLDER BUILD_FOLDER"""

import sys
from pathlib import Path

from .constants import read_table
from .core_headers import calls_header, constants_header
from .functions import SpecError, read_functions


def write(path: Path, text: str) -> None:
    """Leaves an unchanged file alone, so that nothing is compiled again for it."""
    text = f"/* Generated from spec/. */\n{text}\n"
    if not path.exists() or path.read_text() != text:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)


def main() -> None:
    spec, build = Path(sys.argv[1]), Path(sys.argv[2])
    constants, handles = read_table(spec / "constants.txt"), read_table(spec / "handles.txt")
    write(build / "generated/base/constants.h", constants_header(constants, handles))
    functions = read_functions(spec / "functions")
    for layer in {function.layer for function in functions}:
        members = [function for function in functions if function.layer == layer]
        write(build / "generated" / layer / "calls.h", calls_header(members))


try:
    main()
except SpecError as error:
    sys.exit(str(error))
