"""Hangs are reported also when a rank has gone or waits for another job, or a frame is lost."""

import os
import random
import re
import shutil
import time

import pytest

from harness import ROOT, unsupported
from test_deadlocks import HASTY, read_report

TCP = {"WEFT_TRANSPORTS": "self,tcp", "WEFT_TCP_INCLUDE": "lo"}


@pytest.fixture(scope="module")
def program(module_weft):
    return module_weft.compile(ROOT / "tests/programs/standstills.c", "-D_GNU_SOURCE", "-rdynamic")


@pytest.fixture
def certain(weft):
    """Sessions allow threads, and any that Weft does not know of leave a doubt."""
    if "thread" in weft.sanitizers or weft.environment.get("FI_PROVIDER") == "sockets":
        unsupported("the sanitizer or the provider has threads, which make this only suspected")


@pytest.fixture
def hydra():
    return shutil.which("mpiexec.hydra") or pytest.skip("needs MPICH's launcher")


def report_of_running_job(weft, *words, env):
    with weft.start(*words, env=env) as job:
        report = read_report(job)
        time.sleep(0.3)
        assert job.poll() is None
        job.terminate()
        assert "deadlock" not in job.stderr.read()
    return report


@pytest.mark.usefixtures("certain")
@pytest.mark.parametrize("gone", [0, 1, 3])
def test_a_rank_has_exited(weft, program, gone):
    report = weft.mpiexec("-n", 4, program, "one_exits", gone, env=HASTY, status=1).stderr
    assert report.startswith("weft: deadlock: every rank waits or has ended")
    assert f"  rank {gone} has ended\n" in report
    assert "ending the job because of the deadlock above" in report


@pytest.mark.usefixtures("certain")
@pytest.mark.parametrize("seed", range(3))
def test_any_rank_may_be_the_last(weft, program, seed):
    last = random.Random(seed).randrange(20)
    report = weft.mpiexec("-n", 20, program, "most_exit", last, env=HASTY, status=1).stderr
    assert re.findall(r"rank (\d+) waits in MPI_Recv", report) == [str(last)]


@pytest.mark.usefixtures("certain")
def test_a_rank_never_starts_mpi(weft, program):
    command = ["-n", 1, "true", ":", "-n", 2, program, "never_started", 0]
    report = weft.mpiexec(*command, env=HASTY, status=1).stderr
    assert "  rank 0 has ended\n" in report
    assert "cycle: rank 1 -> rank 2 -> rank 1\n" in report


@pytest.mark.parametrize("setting", [{}, TCP], ids=["default", "tcp"])
def test_ranks_that_exit_in_turn_are_left_alone(weft, program, setting):
    env = setting | {"WEFT_DEADLOCK_DELAY": 1}
    assert weft.mpiexec("-n", 8, program, "turns", 0, env=env).stderr == ""


@pytest.mark.usefixtures("certain")
@pytest.mark.parametrize("outside", [0, 2])
def test_a_rank_works_on_after_its_last_session(weft, program, outside):
    with weft.start(
        weft.command("mpiexec"), "-n", 3, program, "outside", outside, env=HASTY
    ) as job:
        report = read_report(job)
        assert f"  rank {outside} is outside MPI, after MPI_Session_finalize\n" in report
        assert "The job goes on" in report
        (weft.scratch / "go").touch()
        assert f"  rank {outside} has ended\n" in job.stderr.read()
        assert job.wait() == 1


def test_a_send_to_a_rank_that_has_exited_is_cancelled(weft, program):
    env = HASTY | {"WEFT_TRANSPORTS": "self,shm"}
    assert weft.mpiexec("-n", 2, program, "cancel", 1, env=env).stderr == ""


@pytest.mark.parametrize("lost", [0, 2])
def test_a_rank_is_lost(weft, program, lost):
    command = [weft.command("mpiexec"), "--with-ft", "ulfm", "-n", 3, program, "lost_rank", lost]
    report = report_of_running_job(weft, *command, env=HASTY)
    assert "weft: suspected deadlock" in report
    assert f"  rank {lost} has ended\n" in report


def test_a_rank_waits_for_another_job(weft, program):
    command = [weft.command("mpiexec"), "-n", 2, program, "accept", 0]
    report = report_of_running_job(weft, *command, env=HASTY)
    assert report.startswith("weft: suspected deadlock")
    assert re.search("rank 0 waits in MPI_Comm_accept .*for another job to connect", report)


def test_a_frame_is_lost(weft, program):
    command = [weft.command("mpiexec"), "-n", 4, program, "lost_frame", 3]
    report = report_of_running_job(weft, *command, env=HASTY | TCP)
    assert report.startswith("weft: suspected deadlock")
    assert "1 frame from rank 3 to rank 2 has not arrived" in report


@pytest.mark.heavy
@pytest.mark.usefixtures("certain")
@pytest.mark.parametrize("setting", [{}, TCP], ids=["default", "tcp"])
def test_sessions_under_a_launcher_that_tells_of_no_exits(weft, program, hydra, setting):
    env = HASTY | setting
    result = weft.run(hydra, "-n", 3, program, "ring", 0, env=env, status=None)
    assert "cycle: rank 0 -> rank 1 -> rank 2 -> rank 0\n" in result.stderr
    result = weft.run(hydra, "-n", 3, program, "one_exits", 0, env=env, status=None)
    assert "  rank 0 waits in exit for all other ranks to call it\n" in result.stderr
    assert weft.run(hydra, "-n", 5, program, "turns", 0, env=env).stderr == ""


@pytest.mark.heavy
@pytest.mark.plain
def test_sessions_under_srun(weft, program):
    if os.geteuid() != 0:
        pytest.skip("needs root")
    srun = "srun --quiet -N2 -n2"
    script = f"""
        {srun} --mpi=pmi2 {program} quits 1
        {srun} --mpi=pmix {program} turns 0
        ! {srun} --mpi=pmi2 --kill-on-bad-exit {program} one_exits 0 2>&1"""
    words = [ROOT / "tests/cluster/cluster", "--slurm", "--", "sh", "-ec", script]
    result = weft.run(*words, env={"WEFT_DEADLOCK_DELAY": 400}, seconds=180)
    assert "  rank 0 waits in exit for all other ranks to call it\n" in result.stdout
