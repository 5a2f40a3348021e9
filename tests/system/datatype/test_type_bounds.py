"""A binary gets the same datatype bounds from Weft as from the library it was built for."""

import shutil

import pytest

from harness import ROOT

pytestmark = [pytest.mark.heavy, pytest.mark.plain]

ROUNDS = 10_000
ALONE = {"UCX_TLS": "self", "OMPI_MCA_ess_singleton_isolated": 1, "OMPI_MCA_btl": "self"}


@pytest.mark.parametrize("library", ["mpich", "openmpi"])
def test_random_types(weft, library):
    if not shutil.which(f"mpicc.{library}"):
        pytest.skip(f"needs the compiler of {library}")
    source, program = ROOT / "tests/system/datatype/type_bounds.c", weft.scratch / "bounds"
    weft.run(f"mpicc.{library}", f"-I{ROOT}/tests/support", source, "-o", program)
    for odd_cases in ([], ["empty", "negative", "markers"]):
        theirs = weft.run(program, ROUNDS, *odd_cases, env=ALONE).stdout.splitlines()
        ours = weft.mpiexec("-n", 1, program, ROUNDS, *odd_cases).stdout.splitlines()
        assert len(theirs) == len(ours) == ROUNDS
        assert [pair for pair in zip(theirs, ours, strict=True) if pair[0] != pair[1]][:3] == []
