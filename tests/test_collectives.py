"""Forced algorithms give right results, and ranks that disagree get an error."""

import os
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


MISMATCHES = ROOT / "tests/programs/quiet_mismatches.c"


@pytest.fixture(scope="module")
def mismatches(module_weft):
    return module_weft.compile(MISMATCHES)


@pytest.mark.transports
@pytest.mark.parametrize("shared_after", [0, 16])
@pytest.mark.parametrize("case", re.findall(r'\{"(\w+)", ', MISMATCHES.read_text()))
def test_a_mismatch_that_leaves_nobody_waiting_is_an_error(weft, mismatches, case, shared_after):
    env = {"WEFT_COLL_SHARED_AFTER": shared_after}
    assert weft.mpiexec("-n", 2, mismatches, case, "agreed", env=env).stderr == ""
    result = weft.mpiexec("-n", 2, mismatches, case, env=env, status=None)
    assert result.returncode != 0
    assert re.search(r"\(MPI_ERR_(NOT_SAME|ROOT)\)", result.stderr), result.stderr


def test_crowded_collectives_leave_affinity_alone(weft):
    program = weft.compile(ROOT / "tests/programs/affinity_calls.c", "-rdynamic")
    cpus = ",".join(map(str, sorted(os.sched_getaffinity(0))[:2]))
    result = weft.run("taskset", "-c", cpus, weft.command("mpiexec"), "-n", 4, program)
    assert result.stdout.split() == ["0"] * 4
