"""What users are told when messaging goes wrong, and what unauthenticated callers get."""

import contextlib
import os
import socket
from pathlib import Path

import pytest

from harness import ROOT

ENOUGH = 1733


@pytest.fixture(scope="module")
def program(module_weft):
    return module_weft.compile(ROOT / "tests/system/p2p/two_ranks.c")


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


def test_unauthenticated_callers_get_nothing_and_the_job_goes_on(weft, program):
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


ABSENT_RECEIVERS = """
#include "messages.h"
#include <sys/prctl.h>
#include <unistd.h>
int main(int argc, char **argv)
{
    enum { FIRST_ABSENT = 26 };
    int word = 0, count = 0;
    MPI_Request requests[FIRST_ABSENT];
    join_ring(MPI_THREAD_SINGLE);
    prctl(PR_SET_DUMPABLE, atoi(argv[argc - 1]));
    if (rank >= FIRST_ABSENT) {
        while (access("met", F_OK) != 0)
            usleep(100000);
        for (int sender = 2; sender < FIRST_ABSENT; sender++) {
            MPI_Recv(&word, 1, MPI_INT, sender, 0, WORLD, MPI_STATUS_IGNORE);
            CHECK_EQUAL(word, sender);
        }
    } else if (rank >= 2) {
        for (int receiver = FIRST_ABSENT; receiver < size; receiver++)
            MPI_Isend(&rank, 1, MPI_INT, receiver, 0, WORLD, &requests[count++]);
        fputc('.', fopen("sent", "a"));
        fflush(NULL);
        while (access("met", F_OK) != 0)
            usleep(100000);
        MPI_Waitall(count, requests, MPI_STATUSES_IGNORE);
    } else {
        FILE *sent = fopen("sent", "a");
        while (fseek(sent, 0, SEEK_END) == 0 && ftell(sent) < FIRST_ABSENT - 2)
            usleep(20000);
        MPI_Sendrecv_replace(&word, 1, MPI_INT, 1 - rank, 0, 1 - rank, 0, WORLD, MPI_STATUS_IGNORE);
        fclose(fopen("met", "w"));
    }
    return MPI_Finalize();
}"""


@pytest.mark.parametrize("dumpable", [1, 0])
def test_first_contact_does_not_wait_for_other_ranks(weft, dumpable):
    """Unread descriptors count against the user's limit. /proc hides those of the undumpable."""
    program = weft.compile(ABSENT_RECEIVERS)
    weft.mpiexec("-n", 50, program, dumpable, env={"WEFT_TRANSPORTS": "self,shm"})


WINDOW_CHURN = """
#include "messages.h"
int main(void)
{
    join_ring(MPI_THREAD_SINGLE);
    for (int i = 0; i < 100; i++) {
        MPI_Win window;
        char *base;
        MPI_Win_allocate_shared(1 << 20, 1, MPI_INFO_NULL, WORLD, &base, &window);
        MPI_Win_free(&window);
    }
    return MPI_Finalize();
}"""


def test_windows_come_and_go_under_a_file_size_limit(weft):
    limited = ["prlimit", f"--fsize={64 << 20}", weft.compile(WINDOW_CHURN)]
    weft.mpiexec("-n", 2, *limited, env={"WEFT_TRANSPORTS": "self,shm"})


PRINTS_ITS_TRACER = """
#include "messages.h"
#include <stdarg.h>
#include <sys/prctl.h>
int prctl(int option, ...)
{
    va_list rest;
    va_start(rest, option);
    if (option == PR_SET_PTRACER)
        printf("%d\\n", va_arg(rest, int));
    va_end(rest);
    return 0;
}
int main(void)
{
    join_ring(MPI_THREAD_SINGLE);
    return MPI_Finalize();
}"""


def test_ranks_behind_wrappers_may_copy_from_each_other(weft):
    """Yama admits the descendants of the named process, which must be both ranks' ancestor."""
    wrapped = ["sh", "-c", 'echo $PPID; "$0"; true', weft.compile(PRINTS_ITS_TRACER)]
    pids = weft.mpiexec("-n", 2, *wrapped, env={"WEFT_TRANSPORTS": "self,shm"}).stdout.split()
    assert len(pids) >= 4
    assert len(set(pids)) == 1
