"""What users are told when messaging goes wrong, and how shared memory treats strangers."""

import contextlib
import os
import socket
from pathlib import Path

import pytest

from harness import ROOT

ENOUGH = 1733


@pytest.fixture(scope="module")
def program(module_weft):
    return module_weft.compile(ROOT / "tests/programs/two_ranks.c")


def failure(weft, program, room=ENOUGH, **options):
    result = weft.mpiexec("-n", 2, program, room, status=None, **options)
    assert result.returncode != 0
    return result.stderr


@pytest.mark.transports
def test_truncation_names_rank_call_and_both_sizes(weft, program):
    said = failure(weft, program, 1291)
    for part in ("rank 1", "MPI_Recv", "6932 bytes", "count = 1291", "5164 bytes", "tag 7"):
        assert part in said


def test_unknown_transport_lists_the_known_ones(weft, program):
    said = failure(weft, program, env={"WEFT_TRANSPORTS": "self,smh"})
    assert '"smh"' in said
    assert "self, shm" in said


def test_peer_out_of_reach_is_an_error(weft, program):
    said = failure(weft, program, env={"WEFT_TRANSPORTS": "self"})
    assert "no transport in use reaches rank" in said


def test_verbose_names_the_transport(weft, program):
    env = {"WEFT_VERBOSE": "on", "WEFT_TRANSPORTS": " Self, SHM "}
    said = weft.mpiexec("-n", 2, program, ENOUGH, env=env).stderr
    assert "rank 0: reaches rank 1 through shm" in said


def test_file_size_limit_gives_an_error_and_no_signal(weft, program):
    limited = ["sh", "-c", 'ulimit -f 8 && exec "$0" "$@"', program, ENOUGH]
    result = weft.mpiexec("-n", 2, *limited, env={"WEFT_TRANSPORTS": "self,shm"}, status=None)
    assert "cannot make a shared segment (File too large)" in result.stderr


def shm_socket_of(pid):
    """The abstract name that this process, and no other, listens on."""
    inodes = set()
    for link in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            inodes.add(str(link.readlink()))
    rows = (line.split() for line in Path("/proc/net/unix").read_text().splitlines())
    name = next(row[-1] for row in rows if f"socket:[{row[6]}]" in inodes and "weft-shm" in row[-1])
    return name.replace("@", "\0")


def test_strangers_get_nothing_and_the_job_goes_on(weft, program):
    command = (weft.command("mpiexec"), "-n", 2, program, ENOUGH)
    env = {"WEFT_TRANSPORTS": "self,shm"}
    with weft.start(*command, env=env) as job, contextlib.ExitStack() as strangers:
        for name in [shm_socket_of(int(job.stdout.readline())) for _ in range(2)]:
            for text in (b"", b"GET /\r\n", b"\1\0\0\0" + os.urandom(76), bytes(5000)):
                stranger = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
                strangers.enter_context(stranger).connect(name)
                if text:
                    socket.send_fds(stranger, [text], [stranger.fileno()] * 3)
        assert job.communicate("\n", timeout=60)[1] == ""
        assert job.returncode == 0


SHORT_OF_DESCRIPTORS = """
#include "messages.h"
#include <sys/resource.h>
#include <unistd.h>
int main(int argc, char **argv)
{
    join_ring(MPI_THREAD_SINGLE);
    if (rank == 0)
        MPI_Ssend(NULL, 0, MPI_INT, 1, 0, WORLD);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){100, 100});
    while (dup(2) >= 0)
        continue;
    for (int spare = atoi(argv[argc - 1]); spare > 0; spare--)
        close(100 - spare);
    MPI_Recv(NULL, 0, MPI_INT, MPI_ANY_SOURCE, 0, WORLD, MPI_STATUS_IGNORE);
    return MPI_Finalize();
}"""

FREED_AND_TRUNCATED = """
#include "messages.h"
int main(void)
{
    int words[2] = {0};
    MPI_Request request;
    join_ring(MPI_THREAD_SINGLE);
    MPI_Irecv(&size, 1, MPI_INT, 0, 0, WORLD, &request);
    MPI_Request_free(&request);
    MPI_Send(words, 2, MPI_INT, 0, 0, WORLD);
    return MPI_Finalize();
}"""


def test_running_out_of_descriptors_is_no_hang(weft):
    program = weft.compile(SHORT_OF_DESCRIPTORS)
    for spare in range(3):
        said = failure(weft, program, spare, env={"WEFT_TRANSPORTS": "self,shm"})
        assert "Too many open files" in said
        assert "ulimit -n" in said


def test_error_of_a_freed_request_ends_the_job(weft):
    result = weft.mpiexec("-n", 1, weft.compile(FREED_AND_TRUNCATED), status=1)
    assert "has 8 bytes" in result.stderr
