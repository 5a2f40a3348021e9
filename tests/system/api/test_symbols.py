"""No symbol comes or goes unnoticed: programs that were linked earlier depend on them."""

import difflib

import pytest

import symbols
from harness import ROOT


@pytest.mark.plain
def test_exports_are_those_of_the_list(weft):
    abis = set(weft.option("WEFT_ABIS").split(";"))
    if abis != set(symbols.LIBRARIES) or weft.option("WEFT_FORTRAN") != "ON":
        pytest.skip("the list is of a build with every ABI and Fortran")
    listed = (ROOT / "packaging/symbols.txt").read_text().splitlines()
    built = symbols.listing(weft.build).splitlines()
    changes = "\n".join(difflib.unified_diff(listed, built, "listed", "built", lineterm="", n=0))
    assert not changes, f"if this is meant, run `make symbols`:\n{changes}"
