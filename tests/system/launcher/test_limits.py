"""Input past the limits of docs/reference/limits.md is refused without being worked through."""

import socket
import struct
import subprocess

import pytest

MIB = 1 << 20
NO_SSH = {"WEFT_SSH": "false"}
REPEATED_NAME = "a" + "[1,1,1,1]" * 8 + "\n"  # 65,536 times the same name


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        pytest.param("n[1-4097]", "a job can span 4096 hosts", id="hosts"),
        pytest.param("n[1-999999999]", "can have 65536 entries", id="entries"),
        pytest.param(REPEATED_NAME * 100000, "name each host once", id="repeats"),
        pytest.param("n" * 256, "is not a host", id="name"),
        pytest.param("n" + "[1]" * 9, "is not a host", id="brackets"),
        pytest.param("n[1" + ",1" * 32768 + "]", "is not a host", id="pattern"),
        pytest.param("n slots=1048577", "from 0 to 1048576", id="slots"),
        pytest.param("n" + " " * (15 * MIB) + "?", "is not understood", id="spaces"),
        pytest.param("#" * (16 * MIB + 1), "over the limit of 16777216 bytes", id="size"),
    ],
)
def test_a_hostfile_past_a_limit(weft, text, complaint):
    (weft.scratch / "hosts").write_text(text)
    assert complaint in weft.mpiexec("--hostfile", "hosts", "true", env=NO_SSH, status=2).stderr


@pytest.mark.parametrize(
    "words", [["--hostfile", "/dev/zero"], ["--set", "parameter_file=/dev/zero"]]
)
def test_an_endless_file(weft, words):
    assert "is over the limit" in weft.mpiexec(*words, "true", env=NO_SSH, status=2).stderr


def test_an_agent_does_not_wait_for_a_message_that_is_too_long(weft):
    with weft.start(weft.command("mpiexec"), "--agent", text=False) as agent:
        agent.stdin.write(struct.pack("=IIii", 0, 64 * MIB + 1, -1, -2))
        agent.stdin.flush()
        assert agent.wait(60) == 1


@pytest.fixture(scope="module")
def huge_message(module_weft):
    return module_weft.compile("""
        #include <mpi.h>
        int main(void)
        {
            static char byte;
            MPI_Init(0, 0);
            return MPI_Send_c(&byte, (1LL << 62) + 1, MPI_BYTE, 0, 0, MPI_COMM_WORLD);
        }""")


def test_a_message_that_is_too_long(weft, huge_message):
    result = weft.run(huge_message, status=None)
    assert "more than the 2^62 bytes allowed" in result.stderr


def test_a_rank_does_not_wait_for_the_end_of_a_pmi_line_that_is_too_long(weft, huge_message):
    server, client = socket.socketpair()
    with server, client:
        server.sendall(b"x" * 4096)
        env = {"PMI_FD": client.fileno(), "PMI_RANK": 0, "PMI_SIZE": 1}
        options = {"pass_fds": [client.fileno()], "stdin": subprocess.DEVNULL}
        assert "the launcher" in weft.run(huge_message, env=env, status=1, **options).stderr
