"""`weft stacks`, and the stacks that mpiexec shows when it is interrupted."""

import contextlib
import os
import platform
import random
import re
import shutil
import signal
import socket
import time
from itertools import takewhile
from pathlib import Path

import pytest

from harness import TIME_LIMIT
from jobs import read_lines, wait_for_state
from test_deadlocks import two_hosts  # noqa: F401
from test_python import python, save  # noqa: F401

SOURCE = Path(__file__).with_name("live.c")
LINES = SOURCE.read_text().splitlines()


def at(function, mark=None):
    mark = f"/* {mark or function.upper()} */"
    return f"{function} at live.c:{next(i for i, line in enumerate(LINES, 1) if mark in line)}"


CALLS = {"a": at("a"), "b": at("b"), "c": at("compute"), "m": "MPI_Barrier"}


@pytest.fixture(scope="module")
def live(module_weft):
    return module_weft.compile(SOURCE)


@contextlib.contextmanager
def running(weft, live, paths, *launcher):
    """Gives the job and its ranks' pids."""
    launcher = launcher or [weft.command("mpiexec")]
    with weft.start(*launcher, "-n", len(paths), live, *paths) as job:
        lines = [line.split() for line in read_lines(job, len(paths)).splitlines()]
        yield job, [pid for _, pid in sorted((int(rank), int(pid)) for rank, pid in lines)]


def finish(job, pids):
    for pid in pids:
        os.kill(pid, signal.SIGUSR1)
    assert (job.communicate(timeout=TIME_LIMIT)[1], job.returncode) == ("", 0)


def look(weft, *words, until):
    """The tree, once the ranks have come to where they wait."""
    deadline = time.monotonic() + TIME_LIMIT
    while True:
        tree = weft.run(weft.command("weft"), "stacks", *words).stdout.splitlines()[1:]
        if until(tree):
            return tree
        assert time.monotonic() < deadline, "\n".join(tree)


def calls_by_rank(tree):
    calls, members = {}, []
    for line in tree:
        if found := re.fullmatch(r"[ |+-]*ranks? ([\d, -]+)(\(.*\))?", line):
            ranges = [part.split("-") for part in found[1].split(",")]
            members = [rank for ends in ranges for rank in range(int(ends[0]), int(ends[-1]) + 1)]
            continue
        for rank in members:
            calls.setdefault(rank, []).append(line.lstrip(" |"))
    return calls


def test_the_odd_rank_comes_last_also_after_ctrl_c(weft, live):
    patient = [weft.command("mpiexec"), "--set=kill_grace=60"]
    with running(weft, live, ["am", "abc", "am", "am"], *patient) as (job, pids):
        expected = [
            "  ranks 0-3",
            f"    {at('main')}",
            f"    {at('a')}",
            "    +- ranks 0, 2-3",
            "    |    MPI_Barrier",
            f"    +- rank 1 (process {pids[1]} on {socket.gethostname()})",
            f"         {at('b')}",
            f"         {at('compute')}",
        ]
        look(weft, job.pid, until=expected.__eq__)
        table = weft.run(weft.command("weft"), "top", "--once", job.pid).stdout.splitlines()
        assert [row.split()[2] for row in table[1:]] == ["PID", *map(str, pids)]
        job.send_signal(signal.SIGINT)
        heading = "weft: mpiexec: their stacks, from the outermost call inwards:\n"
        assert "weft: mpiexec: at that moment:\n" in list(takewhile(heading.__ne__, job.stderr))
        assert [job.stderr.readline().rstrip("\n") for _ in expected] == expected
        finish(job, pids)


def test_the_tree_holds_each_ranks_path(weft, live, two_hosts):  # noqa: F811
    choose = random.Random(os.environ.get("TEST_SEED", 1))
    paths = ["".join(choose.choices("ab", k=choose.randrange(4))) + end for end in "mmmcmmmm"]
    model = {rank: [at("main"), *map(CALLS.get, path)] for rank, path in enumerate(paths)}
    with running(weft, live, paths, weft.command("mpiexec"), *two_hosts) as (job, pids):
        look(weft, job.pid, until=lambda tree: calls_by_rank(tree) == model)
        finish(job, pids)


def test_system_calls_are_not_interrupted(weft, live):
    with running(weft, live, ["ae", "as", "aw"]) as (job, pids):
        wait_for_state(pids, "S")
        places = [at("wait_in_epoll", "EPOLL"), at("wait_for_signal", "SIGNAL")]

        def shows_all(tree):
            calls = calls_by_rank(tree)
            waits = [calls[rank][:3] == [at("main"), at("a"), places[rank]] for rank in (0, 1)]
            return all(waits) and "write" in calls[2][-1]

        look(weft, job.pid, until=shows_all)
        look(weft, "--threads", job.pid, until=bool)
        finish(job, pids)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="only x86-64 completes them")
def test_long_transfers_are_not_cut_short(weft):
    program = weft.compile(SOURCE.with_name("transfers.c"))
    with running(weft, program, [""]) as (job, pids):
        for _ in range(10):
            assert "an MPI call" not in "".join(look(weft, "--threads", job.pid, until=bool))
        finish(job, pids)


def test_threads_and_a_stopped_rank(weft, live):
    with running(weft, live, ["t", "c"]) as (job, pids):
        in_thread = at("compute_in_thread", "THREAD")
        tree = look(weft, "--threads", job.pid, until=lambda tree: in_thread in "".join(tree))
        assert "(another thread)" in "".join(tree)
        look(weft, job.pid, until=lambda tree: calls_by_rank(tree)[1][-1] == at("compute"))
        os.kill(pids[1], signal.SIGSTOP)
        wait_for_state(pids[1:], "T")
        calls = calls_by_rank(look(weft, job.pid, until=bool))
        assert calls[1] == [at("main"), at("compute")]
        assert in_thread not in calls[0]
        wait_for_state(pids[1:], "T")
        os.kill(pids[1], signal.SIGCONT)
        finish(job, pids)


PYTHON = """from binding import *
def compute():
    while True: pass
rank = start()
print(flush=True)
compute() if rank else mpi.MPI_Barrier(WORLD)
"""


@pytest.mark.plain
def test_python_has_its_own_frames(weft, python):  # noqa: F811
    model = {
        0: ["<module> at job.py:6", "MPI_Barrier"],
        1: ["<module> at job.py:6", "compute at job.py:3"],
    }
    with weft.start(weft.command("mpiexec"), "-n", 2, python, save(weft, PYTHON)) as job:
        read_lines(job, 2)
        look(weft, job.pid, until=lambda tree: calls_by_rank(tree) == model)


@pytest.mark.heavy
def test_under_hydra(weft, live):
    hydra = shutil.which("mpiexec.hydra") or pytest.skip("needs MPICH's launcher")
    model = {0: [at("main"), "MPI_Barrier"], 1: [at("main"), at("compute")]}
    with running(weft, live, ["m", "c"], "env", "WEFT_ALLOW_ATTACH=on", hydra) as (job, pids):
        look(weft, pids[0], until=lambda tree: calls_by_rank(tree) == model)
        finish(job, pids)


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [([os.getpid()], 1, "`weft stacks` alone shows"), (["--all"], 2, "does not take '--all'")],
    ids=["no job", "option"],
)
def test_refusals(weft, words, status, message):
    assert message in weft.run(weft.command("weft"), "stacks", *words, status=status).stderr
