"""Packaged binaries, built for Open MPI and MPICH, give right answers on Weft."""

import json
import re
from pathlib import Path

import pytest

pytestmark = [pytest.mark.heavy, pytest.mark.plain]

CONDA_PYTHON = Path.home() / ".cache/weft-petsc/bin/python"

MELT = """
lattice fcc 0.8442
region box block 0 5 0 5 0 5
create_box 1 box
create_atoms 1 box
mass 1 1
velocity all create 3 87287 loop geom
pair_style lj/cut 2.5
pair_coeff 1 1 1 1
fix 1 all nve
run 50
"""

# x = 1, 2, ... 40 solves a system whose right-hand side is made from it.
SOLVE = """
from mpi4py import MPI
from petsc4py import PETSc

size = 40
matrix = PETSc.Mat().createAIJ([size, size], nnz=(3, 2))
for row in range(*matrix.getOwnershipRange()):
    for column in range(max(row - 1, 0), min(row + 2, size)):
        matrix[row, column] = 4 if row == column else -1
matrix.assemble()
wanted, found = matrix.createVecs()
wanted.array = range(wanted.owner_range[0] + 1, wanted.owner_range[1] + 1)
for package in "mumps", "superlu_dist":
    solver = PETSc.KSP().create()
    solver.setOperators(matrix)
    solver.getPC().setType("lu")
    solver.getPC().setFactorSolverType(package)
    solver.solve(matrix * wanted, found)
    PETSc.Sys.Print(package, MPI.COMM_WORLD.size, round(found.sum(), 6))
"""


def run_on_weft(weft, ranks, *command):
    """Also checks, by the dynamic loader's trace, that each rank loaded Weft and no other MPI."""
    trace = {"LD_DEBUG": "libs", "LD_DEBUG_OUTPUT": weft.scratch / "trace"}
    one_thread = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"], 1)
    result = weft.mpiexec("-n", ranks, *command, env=trace | one_thread)
    texts = [path.read_text() for path in weft.scratch.glob("trace.*")]
    loaded = re.findall(r"calling init: (.*/lib(?:mpi|open-pal).*)", "".join(texts))
    assert len(loaded) >= ranks
    assert all(path.startswith(f"{weft.build}/lib/weft/") for path in loaded)
    assert "weft:" not in result.stderr
    return result


def test_hpcc(weft):
    example = Path("/usr/share/doc/hpcc/examples/_hpccinf.txt").read_text()
    (weft.scratch / "hpccinf.txt").write_text(example.replace("\n1000 ", "\n200 "))
    run_on_weft(weft, 4, "hpcc")
    report = (weft.scratch / "hpccoutf.txt").read_text()
    summary = dict(re.findall(r"^(\w+)=(.*)$", report, re.MULTILINE))
    assert (summary["CommWorldProcs"], summary["Success"]) == ("4", "1")
    assert summary["MPIRandomAccess_Errors"] == "0"
    assert float(summary["MPIFFT_maxErr"]) < 1e-12
    assert set(re.findall(r"(\d+) tests completed and failed", report)) == {"0"}


@pytest.mark.parametrize("program", ["NPmpich2", "NPopenmpi"])
def test_netpipe(weft, program):
    result = run_on_weft(weft, 2, program, "-i", "-n", 5, "-u", 1 << 20)
    assert re.search(r"786433 bytes +5 times --> +Integrity check passed", result.stderr)


def test_lammps_in_cxx_for_open_mpi(weft):
    (weft.scratch / "in.melt").write_text(MELT)
    output = run_on_weft(weft, 4, "lmp", "-in", "in.melt").stdout
    assert "on 4 procs for 50 steps with 500 atoms" in output
    step, _, pair_energy, *_ = output.partition("\nLoop time")[0].splitlines()[-1].split()
    assert (step, float(pair_energy)) == ("50", pytest.approx(-4.8637148))


def test_bagel_in_cxx_for_mpich(weft):
    atoms = [{"atom": "F", "xyz": [0, 0, 1.73]}, {"atom": "H", "xyz": [0, 0, 0]}]
    molecule = {"title": "molecule", "basis": "svp", "df_basis": "svp-jkfit", "geometry": atoms}
    steps = [molecule, {"title": "hf"}, {"title": "mp2", "frozen": True}]
    (weft.scratch / "hf.json").write_text(json.dumps({"bagel": steps}))
    output = run_on_weft(weft, 2, "BAGEL", "hf.json").stdout
    (energy,) = re.findall(r"MP2 total energy: +(\S+)", output)  # only rank 0 prints
    assert float(energy) == pytest.approx(-100.1319041103, abs=1e-8)


def test_python_opens_open_mpi(weft):
    script = """if True:
        from mpi4py import MPI
        squares = MPI.COMM_WORLD.gather(MPI.COMM_WORLD.rank ** 2)
        print(squares or "", end="")"""
    assert run_on_weft(weft, 3, "/usr/bin/python3", "-c", script).stdout == "[0, 1, 4]"


def test_python_opens_mpich_through_an_rpath_and_then_petsc(weft):
    """MUMPS is in Fortran, and is opened after MPI. PETSc imports some of MPICH's extensions."""
    result = run_on_weft(weft, 2, CONDA_PYTHON, "-c", SOLVE)
    assert result.stdout == "mumps 2 820.0\nsuperlu_dist 2 820.0\n"
