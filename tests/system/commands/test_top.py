"""`weft top`, and what mpiexec says of the ranks when it is interrupted."""

import json
import os
import signal
import time

import pytest

from harness import TIME_LIMIT
from jobs import read_lines, wait_for_state
from test_deadlocks import HASTY, RECEIVE, WORLD, line_of, mistakes, two_hosts  # noqa: F401


def look(weft, pid, until):
    """The ranks of the job, once `until` holds for them."""
    deadline = time.monotonic() + TIME_LIMIT
    while True:
        (job,) = json.loads(weft.run(weft.command("weft"), "top", "--json", pid).stdout)["jobs"]
        if until(job["ranks"]):
            return job["ranks"]
        assert time.monotonic() < deadline, job


def has_settled(ranks):
    others_wait = all(rank["waits"] and rank["share_in_mpi"] == 1 for rank in ranks[1:])
    return others_wait and ranks[0]["queues"]["pending"] == 2


@pytest.fixture(params=["one host", "two hosts"])
def slow_job(request, weft, mistakes):  # noqa: F811
    """Gives the job and rank 0's pid. That rank stays outside MPI until it reads a line."""
    hosts = request.getfixturevalue("two_hosts") if request.param == "two hosts" else []
    command = [weft.command("mpiexec"), *hosts, "-n", 4, mistakes, "slow_root"]
    with weft.start(*command, env=HASTY) as job:
        yield job, int(job.stdout.readline().split()[2])


def test_each_rank_is_shown_and_the_job_goes_on(weft, slow_job):
    job, root_pid = slow_job
    root, receiver, *others = look(weft, job.pid, has_settled)
    assert (root["pid"], root["state"], root["share_in_mpi"]) == (root_pid, "outside", 0)
    assert (root["call"], root["source"]) == ("MPI_Recv", line_of("LAST"))
    assert root["queues"]["backlog"] == 0
    assert root["queues"]["unexpected"] >= 3
    assert (root["received"]["messages"], root["received"]["bytes"]) == (1, 1000)
    assert (receiver["state"], receiver["source"]) == ("waiting", line_of("RECEIVE"))
    assert receiver["waits"] == f"for a message from rank 0 with tag 6 {WORLD}"
    assert (receiver["sent"]["messages"], receiver["sent"]["bytes"]) == (4, 4000)
    assert receiver["seconds"] > 0
    assert [rank["call"] for rank in others] == ["MPI_Barrier"] * 2

    table = weft.run(weft.command("weft"), "top", "--once", job.pid).stdout.splitlines()
    assert table[0] == f"mpiexec {job.pid}: 4 ranks"
    assert table[2].endswith(f"after MPI_Recv at {line_of('LAST')}")
    assert " waiting " in table[3]
    assert " 100% " in table[3]
    assert len(table) == 6
    assert job.communicate("\n")[1] == ""
    assert job.returncode == 0


def test_ctrl_c_says_where_every_rank_was(weft, slow_job):
    job, _ = slow_job
    look(weft, job.pid, has_settled)
    job.send_signal(signal.SIGINT)
    assert job.stderr.read().splitlines()[1:5] == [
        "weft: mpiexec: at that moment:",
        f"  rank 0 is outside MPI, after MPI_Recv at {line_of('LAST')}",
        f"  rank 1 waits {RECEIVE} rank 0 with tag 6 {WORLD}",
        f"  ranks 2-3 wait in MPI_Barrier at {line_of('END')} for the other ranks of "
        "MPI_COMM_WORLD to call MPI_Barrier",
    ]


def test_ranks_are_seen_without_their_launcher_and_when_stopped(weft, mistakes):  # noqa: F811
    with weft.start(weft.command("mpiexec"), "-n", 2, mistakes, "ping_pong") as job:
        pids = [int(line.split()[2]) for line in sorted(read_lines(job, 2).splitlines())]
        ranks = look(weft, pids[1], lambda ranks: ranks[0]["sent"]["bytes_per_second"] > 0)
        assert [rank["pid"] for rank in ranks] == pids
        assert ranks[0]["call"] == "MPI_Sendrecv_replace"
        os.kill(pids[0], signal.SIGSTOP)
        wait_for_state(pids[:1], "T")
        assert look(weft, job.pid, bool)[0]["state"] == "stopped"


def test_the_live_view_ends_with_the_job(weft, mistakes):  # noqa: F811
    with weft.start(weft.command("mpiexec"), "-n", 2, mistakes, "slow_root") as job:
        job.stdout.readline()
        with weft.start(weft.command("weft"), "top", job.pid) as top:
            assert read_lines(top, 8).count("RANK") == 2
            job.communicate("\n")
            assert top.wait(TIME_LIMIT) == 0


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [([os.getpid()], 1, "is not the mpiexec or a rank"), (["--all"], 2, "does not take '--all'")],
    ids=["no job", "option"],
)
def test_refusals(weft, words, status, message):
    assert message in weft.run(weft.command("weft"), "top", *words, status=status).stderr


@pytest.mark.heavy
@pytest.mark.plain
def test_jobs_are_found_and_only_by_their_user(weft, mistakes):  # noqa: F811
    if os.geteuid() != 0:
        pytest.skip("needs root")
    stranger = "setpriv --reuid=65534 --regid=65534 --clear-groups /proc/self/fd/3"
    text = f"""! weft top --once
        mkfifo input ready
        mpiexec -n 2 {mistakes} slow_root <>input >ready &
        read line <ready
        weft top --json
        ! {stranger} top --once 3<{weft.command("weft")}
        ! {stranger} top --once $! 3<{weft.command("weft")}"""
    apart = ["unshare", "--net", "--pid", "--mount-proc", "--kill-child"]
    env = {"PATH": f"{weft.build}/bin:{os.environ['PATH']}", "HOME": "/nonexistent"}
    result = weft.run(*apart, "sh", "-c", text, env=env)
    assert [job["size"] for job in json.loads(result.stdout)["jobs"]] == [2]
    assert result.stderr.count("no job of yours is running") == 2
    assert "is not the mpiexec or a rank" in result.stderr
