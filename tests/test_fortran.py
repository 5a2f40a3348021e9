"""Fortran programs, built with Weft's bindings and with those of the peers."""

import pytest

from harness import ROOT

PROGRAMS = ROOT / "tests/programs"
PEER = [pytest.mark.heavy, pytest.mark.plain]
BINDINGS = {
    "mpif.h": ["fortran_old.F90", "-DHEADER", "-fallow-argument-mismatch"],
    "mpi": ["fortran_old.F90", "-fallow-argument-mismatch"],
    "mpi_f08": ["fortran_f08.F90"],
}
F08_FEATURES = {
    "weft": ["-DSECTIONS", "-DLARGE"],
    "mpich": ["-DSECTIONS", "-DLARGE"],
    "openmpi": [],
}


def wrapper(weft, name, mpi):
    if mpi != "weft":
        return f"{name}.{mpi}"
    if not weft.command("mpifort").exists():
        pytest.skip("Weft was built without its Fortran modules")
    return weft.command(name)


@pytest.mark.parametrize("binding", BINDINGS)
@pytest.mark.parametrize(
    "mpi", ["weft", pytest.param("mpich", marks=PEER), pytest.param("openmpi", marks=PEER)]
)
def test_program(weft, mpi, binding):
    source, *flags = BINDINGS[binding]
    weft.run(wrapper(weft, "mpicc", mpi), "-c", f"-I{ROOT}/tests", PROGRAMS / "fortran_partner.c")
    flags += [*F08_FEATURES[mpi], "fortran_partner.o", "-o", "program"]
    weft.run(wrapper(weft, "mpifort", mpi), "-O1", PROGRAMS / source, *flags)
    weft.mpiexec("-n", 2, "./program", env={"LD_BIND_NOW": 1})


def test_header_is_valid_in_fixed_form(weft):
    (weft.scratch / "fixed.f").write_text(
        "      implicit none\n      include 'mpif.h'\n      end\n"
    )
    weft.run(wrapper(weft, "mpif77", "weft"), "-Werror=line-truncation", "fixed.f")


def test_module_checks_arguments(weft):
    (weft.scratch / "wrong.f90").write_text("use mpi\ncall MPI_Barrier(MPI_COMM_WORLD)\nend\n")
    assert "ierror" in weft.run(wrapper(weft, "mpif90", "weft"), "wrong.f90", status=1).stderr
