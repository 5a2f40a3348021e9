"""Debian's Fortran programs, built for Open MPI and MPICH, give right answers on Weft."""

import re
from pathlib import Path

import pytest

from test_packaged_programs import run_on_weft

pytestmark = [pytest.mark.heavy, pytest.mark.plain]

WATER = """
start water
geometry units au
  O 0  0          0
  H 0  1.43042809 -1.10715266
  H 0 -1.43042809 -1.10715266
end
basis
  * library 6-31g
end
task scf energy
"""


def test_mumps_built_for_open_mpi(weft):
    """The system that comes with the package has the solution 1, 2, 3, 4, 5."""
    folder = Path("/usr/lib/mumps")
    script = f"exec {folder}/dsimpletest < {folder}/input_simpletest_real"
    result = run_on_weft(weft, 3, "sh", "-c", script)
    solution = result.stdout.partition("Solution is")[2].split()[:5]
    assert list(map(float, solution)) == pytest.approx([1, 2, 3, 4, 5])


def test_nwchem_built_for_mpich(weft):
    (weft.scratch / "water.nw").write_text(WATER)
    result = run_on_weft(weft, 2, "nwchem.mpich", "water.nw")
    assert re.search(r"nproc\s+=\s+2", result.stdout)
    energy = re.search(r"Total SCF energy =\s+(\S+)", result.stdout)[1]
    assert float(energy) == pytest.approx(-75.984, abs=1e-3)
