"""Deadlocks are reported, and programs that are only slow are left alone."""

import json
import os
import re
import shutil
import signal
import time
from pathlib import Path

import pytest

from harness import ROOT, unsupported
from jobs import script

MISTAKES = ROOT / "tests/system/tools/mistakes.c"
# Verdicts depend on no clock, so a short delay only makes the tests quicker and harder.
HASTY = {"WEFT_DEADLOCK_DELAY": 20}
SHARED_SEGMENT = {"WEFT_COLL_SHARED_AFTER": 0}
WORLD = "on MPI_COMM_WORLD"
CYCLE = "cycle: rank 0 -> rank 1 -> rank 0\n"
SEEDS = int(os.environ.get("TEST_PROGRAMS", "6"))


def line_of(mark):
    lines = MISTAKES.read_text().splitlines()
    return f"mistakes.c:{next(i for i, line in enumerate(lines, 1) if f'/* {mark} */' in line)}"


RECEIVE = f"in MPI_Recv at {line_of('RECEIVE')} for a message from"
LOCKS = [
    "for an exclusive lock on rank 1 of grid, and holds an exclusive lock on rank 0 of grid",
    CYCLE,
]
DEADLOCKS = {
    "receive_first": (2, [f"rank 0 waits {RECEIVE} rank 1 with tag 0 {WORLD}\n", CYCLE]),
    "send_first": (
        2,
        [f"MPI_Send at {line_of('SEND')} for rank 0 to receive 4194304 bytes with tag 3", CYCLE],
    ),
    "wrong_tag": (2, ["near miss: rank 0 sent tag 7351; rank 1 waits for tag 7531\n"]),
    "wrong_source": (3, ["near miss: rank 2 sent tag 5; rank 0 waits for it from rank 1\n"]),
    "wrong_comm": (
        2,
        [
            f"{RECEIVE} rank 0 (1 in the communicator) with tag 5 on rever?sed\n",
            f"rank 0 sent tag 5 {WORLD}; rank 1 waits for it on another communicator, rever?sed\n",
        ],
    ),
    "probe_in_vain": (3, ["ranks 0-2 wait in MPI_Probe", "from any rank with any tag"]),
    "wait_for_many": (2, [f"with tag 0 {WORLD}, and for", f"with tag 1 {WORLD}, and 28 more\n"]),
    "early_finalize": (
        3,
        [
            f"ranks 0, 2 wait in MPI_Finalize at {line_of('FINALIZE')}",
            "cycle: rank 1 -> rank 0 -> rank 1\n",
        ],
    ),
    "one_skips_barrier": (
        6,
        [
            f"ranks 0-2, 4-5 wait in MPI_Barrier at {line_of('BARRIER')} for the other ranks of",
            f"rank 3 waits {RECEIVE} rank 0",
            "cycle: ",
        ],
    ),
    "one_skips_iallreduce": (2, ["MPI_COMM_WORLD to call MPI_Iallreduce with MPI_SUM\n", CYCLE]),
    "one_skips_write": (2, ["to call MPI_File_write_at_all\n", CYCLE]),
    "after_finalize": (2, [f"rank 0 waits {RECEIVE} rank 1 with tag 0", CYCLE]),
    "mapped_locks": (2, LOCKS),
    "remote_locks": (2, LOCKS),
    "start_before_post": (2, ["for rank 1 to call MPI_Win_post on a window\n", CYCLE]),
    "waiting_threads": (2, ["with tag 0", "with tag 1", CYCLE]),
    "idle_thread": (2, [CYCLE]),
}
ROOTS = ["called MPI_Bcast with root 0", "called MPI_Bcast with root 1", "(MPI_ERR_ROOT)"]
MISMATCHES = {
    "barrier_or_bcast": ["rank 0 called MPI_Barrier", "rank 1 called MPI_Bcast with root 0"],
    "barrier_or_gather": ["rank 0 called MPI_Barrier", "rank 1 called MPI_Gather with root 0"],
    "own_roots": ROOTS,
    "own_roots_then_barrier": ROOTS,
    "other_roots": ROOTS,
    "sum_or_max": [f"called MPI_Allreduce with MPI_{op}" for op in ("SUM", "MAX")],
}


@pytest.fixture(scope="module")
def mistakes(module_weft):
    return module_weft.compile(MISTAKES, "-pthread")


@pytest.fixture(scope="module")
def random_program(module_weft):
    return module_weft.compile(ROOT / "tests/system/tools/random_program.c")


@pytest.fixture
def two_hosts(weft):
    """Options for mpiexec. A script stands in for ssh, and the ranks talk over TCP."""
    weft.environment["WEFT_SSH"] = script(weft.scratch / "ssh", 'exec sh -c "$2"')
    weft.environment["WEFT_TRANSPORTS"] = "self,tcp"
    weft.environment["WEFT_TCP_INCLUDE"] = "lo"
    return ["--host", "a,b"]


def check_deadlock(report, case):
    assert report.count("weft: deadlock: ") == 1
    for phrase in DEADLOCKS[case][1]:
        assert phrase in report


def read_report(job):
    lines = [job.stderr.readline()]
    while lines[-1] and "The job " not in lines[-1]:
        lines.append(job.stderr.readline())
    return "".join(lines)


@pytest.mark.parametrize("case", DEADLOCKS)
def test_a_deadlock_ends_the_job_with_a_report(weft, mistakes, case):
    has_threads = "thread" in weft.sanitizers or weft.environment.get("FI_PROVIDER") == "sockets"
    if has_threads and case in ("wait_for_many", "waiting_threads", "after_finalize"):
        unsupported("the sanitizer or the provider has threads, which make this only suspected")
    result = weft.mpiexec("-n", DEADLOCKS[case][0], mistakes, case, env=HASTY, status=1)
    check_deadlock(result.stderr, case)


@pytest.mark.parametrize("case", ["one_skips_barrier", "one_skips_iallreduce"])
def test_waits_in_shared_memory_are_reported_alike(weft, mistakes, case):
    result = weft.mpiexec(
        "-n", DEADLOCKS[case][0], mistakes, case, env=HASTY | SHARED_SEGMENT, status=1
    )
    check_deadlock(result.stderr, case)


@pytest.mark.parametrize("case", ["receive_first", "send_first", "wrong_tag", "remote_locks"])
def test_a_deadlock_across_hosts(weft, mistakes, two_hosts, case):
    check_deadlock(weft.mpiexec(*two_hosts, mistakes, case, env=HASTY, status=1).stderr, case)


def test_by_default_and_with_what_the_ranks_had_printed(weft, mistakes):
    result = weft.mpiexec("-n", 2, mistakes, "receive_first", status=1)
    check_deadlock(result.stderr, "receive_first")
    assert sorted(result.stdout.splitlines()) == [f"rank {rank} came this far" for rank in (0, 1)]


def test_a_job_of_one(weft, mistakes):
    result = weft.run(mistakes, "receive_first", env=HASTY, status=1)
    assert "cycle: rank 0 -> rank 0\n" in result.stderr


@pytest.mark.parametrize("setting", [{}, SHARED_SEGMENT], ids=["messages", "shared_segment"])
@pytest.mark.parametrize("case", MISMATCHES)
def test_ranks_that_disagree_on_a_collective(weft, mistakes, case, setting):
    env = HASTY | setting | {"WEFT_DEADLOCK": "off"}
    result = weft.mpiexec("-n", 2, mistakes, case, env=env, status=None)
    assert result.returncode != 0
    for phrase in MISMATCHES[case]:
        assert phrase in result.stderr


@pytest.mark.parametrize("case", ["barrier_or_bcast", "own_roots_then_barrier", "sum_or_max"])
def test_a_disagreement_across_hosts(weft, mistakes, two_hosts, case):
    env = HASTY | {"WEFT_DEADLOCK": "off"}
    result = weft.mpiexec(*two_hosts, mistakes, case, env=env, status=None)
    for phrase in MISMATCHES[case]:
        assert phrase in result.stderr


def test_many_ranks_fit_a_screen(weft, mistakes):
    count = int(os.environ.get("TEST_RANKS", "40"))
    env = {"WEFT_DEADLOCK_DELAY": 10 * count}
    report = weft.mpiexec("-n", count, mistakes, "receive_first", env=env, status=1).stderr
    assert f"ranks 0-{count - 1} wait in MPI_Recv at {line_of('RECEIVE')}, such as rank 0" in report
    assert f"rank 3 -> ... -> rank {count - 1} -> rank 0 ({count} ranks)\n" in report
    assert len(report.splitlines()) <= 6


@pytest.fixture(scope="module")
def partial_deadlocks(module_weft):
    return module_weft.compile(ROOT / "tests/system/tools/partial_deadlocks.c")


@pytest.mark.parametrize(("case", "cycle"), [("ring", {2, 3, 4}), ("late", {1, 2}), ("alone", {2})])
def test_a_few_ranks_are_deadlocked_while_another_is_busy(weft, partial_deadlocks, case, cycle):
    with weft.start(
        weft.command("mpiexec"), "--timeout", 50, "-n", 5, partial_deadlocks, case
    ) as job:
        report = read_report(job)
        time.sleep(1)
        job.stdin.write("\n")
        job.stdin.flush()
        final_report = job.stderr.read()
        assert job.stdout.read() == "rank 0 has done its work\n"
        assert job.wait() == 1
    assert final_report.startswith("weft: deadlock: every rank waits")
    assert report.startswith("weft: deadlock: some ranks wait only for each other")
    assert "rank 0" not in report
    assert set(map(int, re.findall(r"\d+", re.search("cycle: .*", report)[0]))) == cycle


def test_ranks_that_a_busy_one_could_free_are_left_alone(weft, partial_deadlocks):
    with weft.start(
        weft.command("mpiexec"), "-n", 9, partial_deadlocks, "look_alikes", env=HASTY
    ) as job:
        time.sleep(5)
        assert job.communicate("\n")[1] == ""
        assert job.returncode == 0


def test_report_leaves_the_job_running(weft, mistakes):
    env = HASTY | {"WEFT_DEADLOCK": "report"}
    with weft.start(weft.command("mpiexec"), "-n", 2, mistakes, "wrong_tag", env=env) as job:
        check_deadlock(read_report(job), "wrong_tag")
        time.sleep(0.3)
        job.terminate()
        assert "deadlock" not in job.stderr.read()
        assert job.wait() == 128 + signal.SIGTERM


def test_off_is_silent_and_a_timeout_says_where_the_ranks_were(weft, mistakes):
    env = HASTY | {"WEFT_DEADLOCK": "off"}
    expected = f"  rank 1 waits {RECEIVE} rank 0 with tag 7531 {WORLD}\n"
    for limit in (1, 4, 16):  # on a loaded machine the ranks may not come that far at once
        command = ["--timeout", limit, "-n", 2, mistakes, "wrong_tag"]
        report = weft.mpiexec(*command, env=env, status=124).stderr
        if expected in report:
            break
    assert re.match(".*timed out.*\n.*at that moment:\n", report)
    assert expected in report
    assert "deadlock" not in report


@pytest.mark.parametrize(
    ("case", "reason"), [("polling", "ranks 0-1 poll"), ("late_thread", "rank 0 has other threads")]
)
def test_a_suspected_deadlock_is_reported_once_and_left_running(weft, mistakes, case, reason):
    with weft.start(weft.command("mpiexec"), "-n", 2, mistakes, case, env=HASTY) as job:
        report = read_report(job)
        assert report.startswith("weft: suspected deadlock")
        assert f"not certain: {reason}" in report
        assert CYCLE in report
        time.sleep(0.3)
        (weft.scratch / "go").touch()
        assert job.communicate("\n")[1] == ""
        assert job.returncode == 0


def test_a_suspected_deadlock_names_all_ranks_with_threads(weft, mistakes):
    if "thread" in weft.sanitizers or weft.environment.get("FI_PROVIDER") == "sockets":
        unsupported("the sanitizer or the provider gives every rank threads")
    command = [weft.command("mpiexec"), "-n", 5, mistakes, "most_have_threads"]
    with weft.start(*command, env=HASTY) as job:
        assert (
            "not certain: ranks 0-2, 4 have other threads, which may call MPI; "
            "if those threads never call MPI, this is a real deadlock\n"
        ) in read_report(job)
        job.terminate()
        job.communicate()


def test_a_rank_that_waits_for_a_slow_one_comes_to_rest(weft, mistakes):
    def switches(pid):
        return re.findall(r"ctxt_switches:.*", Path(f"/proc/{pid}/status").read_text())

    with weft.start(weft.command("mpiexec"), "-n", 2, mistakes, "slow_root", env=HASTY) as job:
        job.stdout.readline()
        top = weft.run(weft.command("weft"), "top", "--json", job.pid).stdout
        waiter = json.loads(top)["jobs"][0]["ranks"][1]["pid"]
        seen = [None, switches(waiter)]
        while seen[-1] != seen[-2]:
            assert len(seen) < 50, "it keeps waking"
            time.sleep(0.3)
            seen.append(switches(waiter))


@pytest.mark.parametrize("way", ["generalized", "send", "receive"])
def test_polling_for_what_another_thread_keeps_finishing_is_not_suspected(weft, way):
    program = weft.compile(ROOT / "tests/system/tools/served_by_thread.c", "-pthread")
    assert weft.mpiexec("-n", 1, program, way, env={"WEFT_DEADLOCK_DELAY": 200}).stderr == ""


def test_ranks_that_compute_between_their_tests_are_not_suspected(weft, mistakes):
    assert weft.mpiexec("-n", 2, mistakes, "busy_polling", env=HASTY).stderr == ""


def test_a_stopped_rank_with_a_message_on_its_way(weft, mistakes):
    with weft.start(
        weft.command("mpiexec"), "-n", 2, mistakes, "stopped_receiver", env=HASTY
    ) as job:
        stopped = int(job.stdout.readline().split()[1])
        time.sleep(0.4)
        os.kill(stopped, signal.SIGCONT)
        assert job.communicate()[1] == ""
        assert job.returncode == 0


@pytest.mark.parametrize("seed", range(SEEDS))
def test_a_random_program_finishes_unless_an_operation_is_missing(weft, random_program, seed):
    transports = [{}, SHARED_SEGMENT, {"WEFT_TRANSPORTS": "self,tcp", "WEFT_TCP_INCLUDE": "lo"}]
    env = transports[seed % 3] | {"WEFT_DEADLOCK_DELAY": 1}
    command = ["-n", 2 + seed % 4, random_program, seed]
    assert weft.mpiexec(*command, env=env).stderr == ""
    broken = weft.mpiexec(*command, "broken", env=env, status=1)
    assert "leaves out" in broken.stdout
    assert broken.stderr.count("weft: deadlock: ") == 1


@pytest.mark.heavy
def test_under_a_launcher_that_relays_nothing(weft, mistakes, random_program):
    hydra = shutil.which("mpiexec.hydra") or pytest.skip("needs MPICH's launcher")
    case = "one_skips_barrier"
    result = weft.run(hydra, "-n", 6, mistakes, case, env=HASTY, status=None)
    check_deadlock(result.stderr, case)
    for seed in range(SEEDS):
        result = weft.run(hydra, "-n", 3, random_program, seed, env={"WEFT_DEADLOCK_DELAY": 1})
        assert result.stderr == ""


@pytest.mark.heavy
def test_a_rank_that_has_ended_its_session_is_not_contacted(weft):
    hydra = shutil.which("mpiexec.hydra") or pytest.skip("needs MPICH's launcher")
    program = weft.compile(ROOT / "tests/system/tools/session_ends_early.c")
    env = HASTY | {"WEFT_TRANSPORTS": "self,tcp", "WEFT_TCP_INCLUDE": "lo"}
    assert weft.run(hydra, "-n", 3, program, env=env).stderr == ""


@pytest.mark.heavy
@pytest.mark.plain
def test_real_hosts_under_ssh_and_srun(weft, mistakes):
    if os.geteuid() != 0:
        pytest.skip("needs root")
    srun = "srun --quiet -N2 -n2 --kill-on-bad-exit"
    launchers = ["mpiexec --host node1,node2", f"{srun} --mpi=pmix", f"{srun} --mpi=pmi2"]
    cases = ["wrong_tag", "send_first", "sum_or_max"]
    commands = [f"! {launcher} {mistakes} {case} 2>&1" for launcher in launchers for case in cases]
    env = {"PATH": f"{weft.build}/bin:{os.environ['PATH']}", "WEFT_DEADLOCK_DELAY": 400}
    words = [ROOT / "tests/cluster/cluster", "--slurm", "--", "sh", "-ec"]
    result = weft.run(*words, "; echo ======; ".join(commands), env=env, seconds=180)
    for case, report in zip(cases * len(launchers), result.stdout.split("======\n"), strict=True):
        for phrase in DEADLOCKS[case][1] if case in DEADLOCKS else MISMATCHES[case]:
            assert phrase in report
