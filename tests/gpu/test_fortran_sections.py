"""Array sections of mpi_f08 in GPU memory."""

import pytest

from harness import ROOT, unsupported

pytestmark = [pytest.mark.gpu, pytest.mark.standin, pytest.mark.plain]


def test_sections(weft):
    if not weft.command("mpifort").exists():
        unsupported("this build lacks the Fortran modules")
    driver = weft.build / "tests/standin/libcuda.so.1"
    weft.run(weft.command("mpifort"), ROOT / "tests/gpu/sections.f90", driver, "-o", "sections")
    assert "array section with gaps in GPU memory" in weft.mpiexec("-n", 1, "./sections").stdout
