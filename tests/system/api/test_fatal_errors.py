"""What the predefined error handlers and MPI_Abort print, and how they end the job."""

import select
import socket

import pytest

PROGRAM = r"""
#include <mpi.h>
#include <string.h>

static int refuse(MPI_Comm comm, int key, void *value, void *state)
{
    (void)comm, (void)key, (void)value, (void)state;
    return MPI_ERR_QUOTA;
}

int main(int argc, char **argv)
{
    int rank, code;
    if (strcmp(argv[1], "early") == 0)
        return MPI_Barrier(MPI_COMM_WORLD) == MPI_ERR_OTHER ? 0 : 99;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (rank == 1 && strcmp(argv[1], "abort") == 0)
        MPI_Abort(MPI_COMM_WORLD, 42);
    if (rank == 1 && strcmp(argv[1], "color") == 0)
        MPI_Comm_split(MPI_COMM_WORLD, -5, 0, &(MPI_Comm){0});
    if (rank == 1 && strcmp(argv[1], "own") == 0) {
        MPI_Add_error_class(&code);
        MPI_Add_error_string(code, "the mesh is torn");
        MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ABORT);
        MPI_Comm_call_errhandler(MPI_COMM_WORLD, code);
    }
    if (strcmp(argv[1], "ownerless") == 0) {
        MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
        MPI_Group_size(MPI_GROUP_EMPTY, NULL);
    }
    if (strcmp(argv[1], "late") == 0) {
        MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
        MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, refuse, &code, NULL);
        MPI_Comm_set_attr(MPI_COMM_SELF, code, NULL);
        return MPI_Finalize() == MPI_ERR_QUOTA ? 0 : 99;
    }
    MPI_Finalize();
    if (rank == 1 && strcmp(argv[1], "again") == 0)
        MPI_Init(&argc, &argv);
    return 0;
}
"""


@pytest.fixture(scope="module")
def program(module_weft):
    return module_weft.compile(PROGRAM)


@pytest.mark.parametrize(
    ("case", "status", "parts"),
    [
        ("abort", 42, ["rank 1: MPI_Abort", "42"]),
        ("color", 13, ["rank 1: MPI_Comm_split: color is -5", "(MPI_ERR_ARG)"]),
        ("own", 1, ["rank 1: MPI_Comm_call_errhandler: the mesh is torn"]),
        ("again", 16, ["rank 1: MPI_Init: MPI cannot be initialized again"]),
        ("ownerless", 13, ["MPI_Group_size"]),
        ("early", 16, ["MPI_Barrier: MPI is not running"]),
    ],
)
def test_the_job_ends_with_a_reason(weft, program, case, status, parts):
    result = weft.mpiexec("-n", 2, program, case, status=status)
    for part in parts:
        assert part in result.stderr


@pytest.mark.parametrize("case", ["early", "color", "again"])
def test_the_initial_handler_can_be_chosen(weft, program, case):
    result = weft.mpiexec(
        "-n", 2, program, case, env={"WEFT_INITIAL_ERRHANDLER": "mpi_errors_return"}
    )
    assert result.stderr == ""


def test_errors_without_an_owner_can_go_to_the_world(weft, program):
    result = weft.mpiexec("-n", 2, program, "ownerless", env={"WEFT_ERRORS_TO_WORLD": "on"})
    assert result.stderr == ""


def test_an_error_in_finalize_goes_to_the_handler_of_self(weft, program):
    assert weft.mpiexec("-n", 2, program, "late").stderr == ""


def serve_pmi(server, lines, stderr):
    """Answers the requests of a job of one, until it has something to say."""
    replies = {"init": "response_to_init", "put": "put_result", "barrier_in": "barrier_out"}
    replies |= {"get_appnum": "appnum appnum=0", "get_universe_size": "universe_size size=1"}
    replies |= {"get_my_kvsname": "my_kvsname kvsname=store"}
    replies |= {"get": "get_result rc=0 value=(vector,(0,1,1))"}
    while stderr not in select.select([server, stderr], [], [], 60)[0]:
        request = lines.readline().split()[0].removeprefix(b"cmd=").decode()
        lines.write(f"cmd={replies[request]}\n".encode())


def test_another_launcher_hears_of_an_abort_only_after_it_has_read_why(weft):
    program = weft.compile(r"""
        #include <mpi.h>
        int main(void) {
            MPI_Init(0, 0);
            return MPI_Abort(MPI_COMM_WORLD, 37);
        }""")
    server, client = socket.socketpair()
    env = {"PMI_FD": client.fileno(), "PMI_RANK": 0, "PMI_SIZE": 1}
    with server, client, weft.start(program, env=env, pass_fds=[client.fileno()]) as rank:
        server.settimeout(60)
        lines = server.makefile("rwb", buffering=0)
        serve_pmi(server, lines, rank.stderr)
        assert select.select([server], [], [], 0.1)[0] == []
        assert "MPI_Abort" in rank.stderr.readline()
        assert lines.readline() == b"cmd=abort exitcode=37\n"
