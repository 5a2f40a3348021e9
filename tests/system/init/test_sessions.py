"""Ranks that begin their sessions at different times, or never."""

import re

import pytest

PROGRAM = r"""
#include <fcntl.h>
#include <mpi.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* A rank starts MPI only once the file argv[1] exists, and makes argv[2] when it has a session. The
 * first two ranks then meet, and with a further argument all go on to MPI_Init. */
int main(int argc, char **argv)
{
    MPI_Session session;
    MPI_Group all, pair;
    MPI_Comm comm;
    int rank, one = 1, sum;
    while (access(argv[1], F_OK) != 0)
        usleep(1000);
    if (argc > 3 && strcmp(argv[3], "first") == 0)
        MPI_Init(NULL, NULL);
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    close(creat(argv[2], 0600));
    MPI_Group_from_session_pset(session, "mpi://WORLD", &all);
    MPI_Group_incl(all, 2, (int[]){0, 1}, &pair);
    MPI_Group_rank(all, &rank);
    if (rank < 2) {
        MPI_Comm_create_from_group(pair, "pair", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
        MPI_Allreduce(&one, &sum, 1, MPI_INT, MPI_SUM, comm);
        printf("pair of %d\n", sum);
        MPI_Comm_free(&comm);
    }
    if (argc > 3) {
        if (strcmp(argv[3], "last") == 0)
            MPI_Init(NULL, NULL);
        MPI_Allreduce(&one, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
        printf("world of %d\n", sum);
        MPI_Finalize();
    }
    MPI_Group_free(&pair);
    MPI_Group_free(&all);
    return MPI_Session_finalize(&session);
}
"""


@pytest.fixture(scope="module")
def program(module_weft):
    return module_weft.compile(PROGRAM)


@pytest.mark.transports
def test_a_session_waits_for_no_other_rank(weft, program):
    result = weft.mpiexec(program, ".", "first", ":", program, "first", "second", ":", "true")
    assert result.stdout == "pair of 2\n" * 2


def test_the_world_may_come_before_or_after_a_session(weft, program):
    late = [program, ".", "begun", "last"]
    result = weft.mpiexec("-n", 2, *late, ":", program, "begun", "begun", "first")
    assert result.stdout.count("world of 3") == 3


def test_a_member_that_never_begins_a_session_is_named(weft, program):
    result = weft.mpiexec(program, ".", "begun", ":", "true", status=1)
    assert re.search("rank 1 on .* exited without starting MPI, while rank 0", result.stderr)
