"""Hangs are reported also when a rank has gone or waits for another job, or a frame is lost."""

import os
import random
import re
import shutil
import time

import pytest

from harness import ROOT, unsupported
from test_deadlocks import HASTY, read_report

TWO_HOSTS = ["-launcher", "fork", "-hosts", "127.0.0.1,127.0.0.2"]
SHM = {"WEFT_TRANSPORTS": "self,shm"}
OFI_PLUGIN = "lib/weft/transports/libweft_ofi.so"
OFI = {
    "WEFT_TRANSPORTS": "self,ofi",
    "FI_PROVIDER": "tcp",
    "FI_TCP_IFACE": "lo",
    "WEFT_OFI_TIMEOUT": 0,
}
TCP = {"WEFT_TRANSPORTS": "self,tcp", "WEFT_TCP_INCLUDE": "lo"}


@pytest.fixture(scope="module")
def program(module_weft):
    return module_weft.compile(
        ROOT / "tests/system/tools/hangs_without_cycle.c", "-D_GNU_SOURCE", "-rdynamic"
    )


@pytest.fixture
def certain(weft):
    """Sessions allow threads, and any that Weft does not know of make a report uncertain."""
    if "thread" in weft.sanitizers or weft.environment.get("FI_PROVIDER") == "sockets":
        unsupported("the sanitizer or the provider has threads, which make this only suspected")


@pytest.fixture
def hydra():
    return shutil.which("mpiexec.hydra") or pytest.skip("needs MPICH's launcher")


def require_transport(weft, setting):
    if "ofi" in setting["WEFT_TRANSPORTS"] and not (weft.build / OFI_PLUGIN).exists():
        unsupported("this build has no ofi")


def held_open(program, case, rank):
    """Hydra itself ends the job when a rank's socket closes after an _exit."""
    return ["sh", "-c", f'"$0" {case} {rank}; sleep 60', program]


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
    env = HASTY | SHM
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


@pytest.mark.usefixtures("certain")
@pytest.mark.parametrize("case", ["only_world", "session_first"])
@pytest.mark.parametrize("in_init", [0, 1])
def test_init_waits_for_a_rank_with_only_a_session(weft, program, case, in_init):
    parts = [[program, "ring", 0], [program, "ring", 0]]
    parts[in_init] = [program, case, 0]
    report = weft.mpiexec(*parts[0], ":", *parts[1], env=HASTY, status=1).stderr
    assert report.startswith("weft: deadlock: every rank waits")
    assert f"  rank {in_init} waits in MPI_Init at " in report
    assert f"  rank {1 - in_init} waits in MPI_Comm_create_from_group at " in report


@pytest.mark.parametrize("setting", [{}, TCP], ids=["default", "tcp"])
def test_init_waits_quietly_for_a_late_rank(weft, program, setting):
    late = ["sh", "-c", 'sleep 0.5; exec "$0" only_world 0', program]
    result = weft.mpiexec("-n", 4, program, "only_world", 0, ":", *late, env=HASTY | setting)
    assert result.stderr == ""


@pytest.mark.heavy
@pytest.mark.parametrize("setting", [{}, TCP], ids=["default", "tcp"])
def test_no_rank_waits_at_exit_under_hydra(weft, program, hydra, setting):
    words = ["sh", "-c", '"$0" returns 1 && touch left', program]
    env = setting | {"WEFT_DEADLOCK_DELAY": 1}
    assert weft.run(hydra, "-n", 6, *words, env=env).stderr == ""


@pytest.mark.heavy
@pytest.mark.parametrize(
    "setting",
    [SHM, TCP, OFI, OFI | {"FI_PROVIDER": "udp", "FI_UDP_IFACE": "lo"}],
    ids=["shm", "tcp", "ofi", "connectionless"],
)
def test_oob_messages_to_ranks_that_have_exited_delay_nobody(weft, program, hydra, setting):
    require_transport(weft, setting)
    env = HASTY | setting
    assert weft.run(hydra, "-n", 6, program, "late", 0, env=env).stderr == ""


@pytest.mark.heavy
@pytest.mark.usefixtures("certain")
@pytest.mark.parametrize("setting", [{}, TCP], ids=["default", "tcp"])
def test_sessions_deadlock_under_hydra(weft, program, hydra, setting):
    result = weft.run(hydra, "-n", 3, program, "ring", 0, env=HASTY | setting, status=None)
    assert "cycle: rank 0 -> rank 1 -> rank 2 -> rank 0\n" in result.stderr


@pytest.mark.heavy
@pytest.mark.usefixtures("certain")
@pytest.mark.parametrize("case", ["one_exits", "one_quits"])
@pytest.mark.parametrize("gone", [0, 2])
@pytest.mark.parametrize("setting", [SHM, TCP], ids=["shm", "tcp"])
def test_an_exit_is_found_under_hydra(weft, program, hydra, case, gone, setting):
    words = held_open(program, case, gone)
    report = weft.run(hydra, "-n", 4, *words, env=HASTY | setting, status=None).stderr
    assert report.startswith("weft: deadlock: every rank waits or has ended")
    assert f"  rank {gone} has ended\n" in report


@pytest.mark.heavy
@pytest.mark.usefixtures("certain")
@pytest.mark.parametrize("seed", range(3))
def test_any_rank_may_be_the_last_under_hydra(weft, program, hydra, seed):
    last = random.Random(seed).randrange(20)
    result = weft.run(hydra, "-n", 20, program, "most_exit", last, env=HASTY | SHM, status=None)
    assert re.findall(r"rank (\d+) waits in MPI_Recv", result.stderr) == [str(last)]


@pytest.mark.heavy
@pytest.mark.usefixtures("certain")
@pytest.mark.parametrize("setting", [TCP, OFI], ids=["tcp", "ofi"])
def test_a_rank_of_another_host_tells_of_its_exit_under_hydra(weft, program, hydra, setting):
    require_transport(weft, setting)
    command = [hydra, *TWO_HOSTS, "-n", 2, program, "one_exits", 0]
    report = weft.run(*command, env=HASTY | setting, status=None).stderr
    assert report.startswith("weft: deadlock: every rank waits or has ended")


@pytest.mark.heavy
def test_news_of_exits_spreads_under_hydra(weft, program, hydra):
    command = [hydra, *TWO_HOSTS, "-n", 20, program, "ring_of_odd_ranks", 0]
    with weft.start(*command, env=HASTY | TCP) as job:
        report = read_report(job)
        job.terminate()
    assert "deadlock: every rank waits or has ended" in report
    assert "-> rank 19 -> rank 1 (10 ranks)\n" in report


@pytest.mark.heavy
def test_a_silent_exit_on_another_host_is_presumed_under_hydra(weft, program, hydra):
    command = [hydra, *TWO_HOSTS, "-n", 2, *held_open(program, "one_quits", 0)]
    report = report_of_running_job(weft, *command, env=HASTY | TCP)
    assert report.startswith("weft: suspected deadlock: every rank waits or has ended")
    assert re.search("takes? a rank that cannot be reached to have ended", report)


@pytest.mark.heavy
def test_finalize_waits_for_a_rank_that_had_only_a_session_under_hydra(weft, program, hydra):
    command = [hydra, program, "only_world", -1, ":", program, "only_session", 0]
    report = report_of_running_job(weft, *command, env=HASTY | SHM)
    assert "  rank 0 waits in MPI_Finalize at " in report
    assert "  rank 1 has ended\n" in report


@pytest.mark.heavy
@pytest.mark.usefixtures("certain")
@pytest.mark.parametrize("loser", [0, 1], ids=["question", "answer"])
def test_a_wave_is_begun_again_when_its_message_is_lost(weft, program, hydra, loser):
    result = weft.run(
        hydra, "-n", 2, program, "lost_oob_message", loser, env=HASTY | TCP, status=None
    )
    assert result.stderr.startswith(
        "an out-of-band message is lost\nweft: deadlock: every rank waits"
    )


@pytest.mark.heavy
@pytest.mark.plain
def test_sessions_under_srun(weft, program):
    if os.geteuid() != 0:
        pytest.skip("needs root")
    srun = "srun --quiet -N2 -n2"
    script = f"""
        {srun} --mpi=pmi2 {program} quits 1
        srun --quiet -N1 -n3 --overcommit --mpi=pmi2 {program} quits 1
        srun --quiet -N1 -n3 --overcommit --mpi=pmi2 {program} execs 1
        ! srun --quiet -N1 -n3 --overcommit --mpi=pmi2 --kill-on-bad-exit {program} one_quits 0 2>&1
        {srun} --mpi=pmix {program} turns 0
        ! {srun} --mpi=pmi2 --kill-on-bad-exit {program} ring 0 2>&1"""
    words = [ROOT / "tests/cluster/cluster", "--slurm", "--", "sh", "-ec", script]
    result = weft.run(*words, env={"WEFT_DEADLOCK_DELAY": 400}, seconds=180)
    assert "  rank 0 has ended\n" in result.stdout
    assert "cycle: rank 0 -> rank 1 -> rank 0\n" in result.stdout
