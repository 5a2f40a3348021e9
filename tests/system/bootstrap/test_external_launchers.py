"""Ranks of a PMI server, which this file plays, and how they judge their hosts and CPUs."""

import contextlib
import os
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import ROOT, TIME_LIMIT, unsupported
from jobs import column

HOST_NAME = """
#include <stdio.h>
#include <stdlib.h>
int gethostname(char *name, size_t size) { return snprintf(name, size, "%s", getenv("HOST")) < 0; }
"""

APPNUM = r"""
#include <mpi.h>
#include <stdio.h>
int main(void)
{
    int *number, known;
    MPI_Init(NULL, NULL);
    MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_APPNUM, &number, &known);
    known ? printf("%d\n", *number) : puts("unset");
    return MPI_Finalize();
}
"""


def serve(connection, store, barrier, appnum):
    with connection, connection.makefile() as stream:
        for line in stream:
            words = dict(word.split("=", 1) for word in line.split())
            if words["cmd"] == "put":
                store[words["key"]] = words["value"]
            if words["cmd"] == "barrier_in":
                threading.Thread(target=pass_barrier, args=(connection, barrier)).start()
                continue
            value = store.get(words.get("key"))
            answer = {
                "init": "response_to_init",
                "get_appnum": f"appnum appnum={appnum}",
                "get_universe_size": "universe_size size=-1",
                "get_my_kvsname": "my_kvsname kvsname=job",
                "put": "put_result",
                "get": f"get_result value={value}" if value else "get_result rc=-1",
                "finalize": "finalize_ack",
            }[words["cmd"]]
            connection.sendall(f"cmd={answer}\n".encode())


def pass_barrier(connection, barrier):
    barrier.wait()
    connection.sendall(b"cmd=barrier_out\n")


def run_job(weft, commands, mapping=None, appnum=0):
    """Starts a rank for each command, and gives their output."""
    store, size = {"PMI_process_mapping": mapping}, len(commands)
    barrier = threading.Barrier(size, timeout=TIME_LIMIT)
    with ThreadPoolExecutor(size) as servers, contextlib.ExitStack() as stack:
        ranks = []
        for rank, command in enumerate(commands):
            ours, theirs = socket.socketpair()
            servers.submit(serve, ours, store, barrier, appnum)
            with theirs:
                env = {"PMI_FD": theirs.fileno(), "PMI_RANK": rank, "PMI_SIZE": size}
                process = weft.start(*command, env=env, pass_fds=[theirs.fileno()])
                ranks.append(stack.enter_context(process))
        results = [rank.communicate(timeout=TIME_LIMIT) for rank in ranks]
        assert [rank.returncode for rank in ranks] == [0] * size, results
    return "".join(output for output, _ in results)


@pytest.mark.parametrize(
    ("mapping", "local"),
    [("(vector,(0,2,2),2)", "22221"), ("(vector,[(0,2,1)]x2,0)", "32323")],
)
def test_hydras_maps(weft, mapping, local):
    output = run_job(weft, [[weft.program("unit_bootstrap")]] * 5, mapping)
    assert column(output, "local") == list(local)


@pytest.mark.plain
@pytest.mark.parametrize("mapping", [None, "(another,kind)"])
def test_without_a_map_host_names_count(weft, mapping):
    names = weft.compile(HOST_NAME, "-shared", "-fPIC", mpi=False)
    boot = weft.program("unit_bootstrap")
    commands = [["env", f"LD_PRELOAD={names}", f"HOST={host}", boot] for host in "babbc"]
    assert column(run_job(weft, commands, mapping), "local") == list("31331")


@pytest.mark.parametrize(("appnum", "seen"), [(-1, "unset"), (0, "0"), (2, "2")])
def test_appnum(weft, appnum, seen):
    assert run_job(weft, [[weft.compile(APPNUM)]], "(vector,(0,1,1))", appnum).split() == [seen]


def test_bound_ranks_behind_wrappers_are_not_oversubscribed(weft):
    boot, cpus = weft.program("unit_bootstrap"), sorted(os.sched_getaffinity(0))[:2]
    if column(run_job(weft, [[boot]] * 2, "(vector,(0,1,2))"), "oversubscribed") != ["0", "0"]:
        unsupported("needs two CPUs")
    wrappers = ["sh", "-c", '"$@"; exit', "sh"] * 2
    commands = [["taskset", "-c", cpu, *wrappers, boot] for cpu in cpus]
    assert column(run_job(weft, commands, "(vector,(0,1,2))"), "oversubscribed") == ["0", "0"]


@pytest.mark.plain
@pytest.mark.parametrize(("allowed", "oversubscribed"), [(1, "1"), (2, "0"), (500, "0")])
def test_a_host_with_over_1024_cpus(weft, allowed, oversubscribed):
    host = weft.compile(ROOT / "tests/system/bootstrap/many_cpus.c", "-shared", "-fPIC", mpi=False)
    boot, large = (
        weft.program("unit_bootstrap"),
        ["env", f"LD_PRELOAD={host}", f"CPUS_ALLOWED={allowed}"],
    )
    output = run_job(weft, [[*large, boot]] * 2, "(vector,(0,1,2))")
    assert column(output, "oversubscribed") == [oversubscribed] * 2
    output = weft.run(*large, weft.command("mpiexec"), "-n", 2, boot).stdout
    assert column(output, "oversubscribed") == [oversubscribed] * 2
