"""gdb, valgrind and AddressSanitizer work on ranks, and find nothing in Weft itself."""

import re

import pytest

from harness import ROOT

pytestmark = pytest.mark.plain

SOURCE = ROOT / "tests/system/project/for_tools.c"
VALGRIND = ["valgrind", "--quiet", "--leak-check=full", "--error-exitcode=9"]
TRANSPORTS = pytest.mark.parametrize("transports", ["self,shm", "self,tcp"])


@pytest.fixture(scope="module")
def program(module_weft):
    return module_weft.compile(SOURCE)


@pytest.fixture(scope="module")
def sanitized(module_weft):
    return module_weft.compile(SOURCE, "-fsanitize=address", name="sanitized")


@TRANSPORTS
def test_address_sanitizer_is_silent(weft, sanitized, transports):
    assert weft.mpiexec("-n", 2, sanitized, env={"WEFT_TRANSPORTS": transports}).stderr == ""


def test_address_sanitizer_finds_the_programs_fault(weft, sanitized):
    assert "heap-buffer-overflow" in weft.mpiexec("-n", 2, sanitized, "fault", status=1).stderr


@pytest.mark.heavy
@TRANSPORTS
def test_valgrind_is_silent(weft, program, transports):
    result = weft.mpiexec("-n", 2, *VALGRIND, program, env={"WEFT_TRANSPORTS": transports})
    assert result.stderr == ""


@pytest.mark.heavy
@pytest.mark.parametrize("mpi", ["mpich", "openmpi"])
def test_tools_on_another_mpis_program(weft, mpi):
    compile_it = [f"mpicc.{mpi}", "-g", "-D_GNU_SOURCE", f"-I{ROOT}/tests/support", SOURCE]
    weft.run(*compile_it, "-o", "plain")
    weft.run(*compile_it, "-fsanitize=address", "-o", "sanitized")
    assert weft.mpiexec("-n", 2, "./sanitized").stderr == ""
    result = weft.mpiexec("-n", 2, *VALGRIND, "./plain", "fault", status=9)
    assert re.findall(r"^==\d+== (\S.*)", result.stderr, re.MULTILINE) == ["Invalid read of size 1"]


@pytest.mark.heavy
def test_gdb_stops_one_rank_and_shows_its_stack(weft, program):
    steps = ["break use_window", "run", "break PMPI_Put", "continue", "backtrace", "continue"]
    gdb = ["gdb", "--nx", "--batch", *(f"--eval-command={step}" for step in steps)]
    result = weft.mpiexec("-n", 1, *gdb, program, ":", "-n", 1, program)
    assert re.search(r"#\d+ .* use_window \(rank=0.*for_tools\.c:\d+", result.stdout)
    assert "exited normally" in result.stdout
