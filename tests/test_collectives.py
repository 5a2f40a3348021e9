"""Every algorithm that a parameter can force gives right results on 1 to 9 ranks."""

import re

import pytest

from harness import ROOT

CHOICES = {
    name: words.split("|")
    for name, words in re.findall(
        r'CHOICE\((\w+), "auto", "auto\|([\w|]+)"', (ROOT / "src/coll/parameters.def").read_text()
    )
}


@pytest.mark.parametrize("ranks", range(1, 10))
@pytest.mark.parametrize("position", range(max(map(len, CHOICES.values()))))
def test_forced_algorithms(weft, position, ranks):
    settings = {
        f"WEFT_{name.upper()}": words[position % len(words)] for name, words in CHOICES.items()
    }
    settings["WEFT_COLL_HOST_RANKS"] = 2 + ranks % 3
    weft.mpiexec("-n", ranks, weft.program("mpi_collectives"), 6000, env=settings)
