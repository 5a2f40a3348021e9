"""A bad argument's message names the rank, call, argument, value and what is allowed."""

import pytest

MISTAKES = {
    "MPI_Send(data, 1, MPI_INT, 4813, 0, MPI_COMM_WORLD)": "dest is 4813|size 3|0 to 2",
    "MPI_Recv(data, -4, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE)": "count is -4|0 or more",
    "MPI_Probe(0, -7, MPI_COMM_WORLD, MPI_STATUS_IGNORE)": "tag is -7|MPI_ANY_TAG",
    "MPI_Bcast(NULL, 5, MPI_INT, 0, MPI_COMM_WORLD)": "buffer is a null pointer|count is 5",
    "MPI_Barrier(MPI_COMM_NULL)": "comm is MPI_COMM_NULL|valid communicator",
    "MPI_Type_size((MPI_Datatype)0xbad, data)": "datatype is 0xbad|no datatype",
    "MPI_Type_match_size(3, 4, &type)": "typeclass is 3|one of MPI_TYPECLASS_INTEGER, ",
    "MPI_Type_indexed(2, data, data, MPI_INT, &type)": "array_of_blocklengths[1] is -1",
    "MPI_Ssend(data, 1, type, 0, 0, MPI_COMM_WORLD)": "datatype is not committed|MPI_Type_commit",
}

PROGRAM = """
#include <mpi.h>
#include <stdlib.h>

int main(int argc, char **argv)
{
    int rank, data[] = {1, -1};
    MPI_Datatype type;
    if (argc == 1)
        MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Type_contiguous(2, MPI_INT, &type);
    switch (rank == 1 ? atoi(argv[1]) : -1) { CASES }
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Finalize();
}
"""


@pytest.fixture(scope="module")
def program(module_weft):
    cases = "".join(f"case {number}: {call}; break;" for number, call in enumerate(MISTAKES))
    return module_weft.compile(PROGRAM.replace("CASES", cases))


@pytest.mark.parametrize("call", MISTAKES, ids=lambda call: call.partition("(")[0])
def test_message(weft, program, call):
    result = weft.mpiexec("-n", 3, program, list(MISTAKES).index(call), status=None)
    assert result.returncode != 0
    for words in ["rank 1", call.partition("(")[0], *MISTAKES[call].split("|")]:
        assert words in result.stderr


def test_call_before_init(weft, program):
    result = weft.run(program, status=None)
    assert result.returncode != 0
    assert "MPI_Comm_rank" in result.stderr
    assert "after MPI_Init" in result.stderr
