"""Forced algorithms give right results, and ranks that disagree get an error."""

import os
import re

import pytest

from harness import ROOT
from test_deadlocks import HASTY, read_report

CHOICES = {
    name: words.split("|")
    for name, words in re.findall(
        r'CHOICE\((\w+), "auto", "auto\|([\w|]+)",\s+"The algorithm',
        (ROOT / "src/tuning/parameters.def").read_text(),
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


MISMATCHES = ROOT / "tests/system/coll/silent_mismatches.c"


@pytest.fixture(scope="module")
def mismatches(module_weft):
    return module_weft.compile(MISMATCHES)


@pytest.mark.transports
@pytest.mark.parametrize(
    ("start", "shared_after"),
    [("world", 0), ("world", 16), ("session", 0), ("session", 16), ("world+session", 16)],
)
@pytest.mark.parametrize("case", re.findall(r'\{"(\w+)", ', MISMATCHES.read_text()))
def test_a_mismatch_that_leaves_nobody_waiting_is_an_error(
    weft, mismatches, case, start, shared_after
):
    env = {"WEFT_COLL_SHARED_AFTER": shared_after}
    assert weft.mpiexec("-n", 2, mismatches, case, start, "agreed", env=env).stderr == ""
    result = weft.mpiexec("-n", 2, mismatches, case, start, env=env, status=None)
    assert result.returncode != 0
    assert re.search(r"\(MPI_ERR_(NOT_SAME|ROOT)\)", result.stderr), result.stderr


@pytest.fixture(scope="module")
def skipping(module_weft):
    return module_weft.compile(ROOT / "tests/system/coll/skipped_collective.c")


@pytest.mark.transports
@pytest.mark.parametrize(
    ("before", "comm", "call", "name"),
    [
        (0, "world", "MPI_Finalize", "MPI_COMM_WORLD"),
        (40, "world", "MPI_Finalize", "MPI_COMM_WORLD"),
        (0, "freed_after", "MPI_Comm_free", "rows"),
        (40, "freed_after", "MPI_Comm_free", "rows"),
        (0, "freed_before", "MPI_Finalize", "a communicator that has been freed"),
    ],
)
def test_a_collective_that_only_some_ranks_call_is_named(weft, skipping, before, comm, call, name):
    result = weft.mpiexec("-n", 2, skipping, before, comm, status=None)
    assert result.returncode != 0
    text = " ".join(result.stderr.split())
    assert re.search(f"{call}.*rank 1 called MPI_Bcast on {name}, but rank 0 never did", text), text


@pytest.fixture(scope="module")
def agreeing(module_weft):
    return module_weft.compile(ROOT / "tests/system/coll/matching_sessions.c")


@pytest.mark.transports
@pytest.mark.parametrize("seed", range(6))
def test_ranks_that_agree_get_no_error_however_their_sessions_overlap(weft, agreeing, seed):
    env = {"WEFT_COLL_SHARED_AFTER": [0, 16][seed % 2], "TEST_SEED": seed + 1}
    assert weft.mpiexec("-n", 3 + seed % 3, agreeing, seed // 2 % 2, env=env).stderr == ""


def test_a_put_that_does_not_arrive_is_reported(weft):
    program = weft.compile(ROOT / "tests/system/coll/lost_put.c", "-D_GNU_SOURCE", "-rdynamic")
    env = HASTY | {"WEFT_TRANSPORTS": "self,tcp", "WEFT_TCP_INCLUDE": "lo"}
    with weft.start(weft.command("mpiexec"), "-n", 2, program, env=env) as job:
        report = read_report(job)
        assert job.poll() is None
        job.terminate()
    assert report.startswith("weft: suspected deadlock: every rank waits, and what was sent does")
    assert "MPI_Win_fence" in report


def test_oversubscribed_collectives_leave_affinity_alone(weft):
    program = weft.compile(ROOT / "tests/system/coll/affinity_calls.c", "-rdynamic")
    cpus = ",".join(map(str, sorted(os.sched_getaffinity(0))[:2]))
    result = weft.run("taskset", "-c", cpus, weft.command("mpiexec"), "-n", 4, program)
    assert result.stdout.split() == ["0"] * 4
