"""Where unbound ranks begin."""

import os

import pytest

from harness import unsupported

# Plays a kernel that has put every rank on one CPU, and moves a thread only when it must.
STACKED = r"""
#include <mpi.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
static int current, choices;
int sched_getcpu(void) { return current; }
int sched_setaffinity(pid_t thread, size_t size, const cpu_set_t *mask) {
    (void)thread;
    choices = CPU_COUNT_S(size, mask);
    while (!CPU_ISSET_S(current, size, mask))
        current = (current + 1) % (int)(8 * size);
    return 0;
}
int main(int argc, char **argv) {
    current = atoi(argv[1]);
    choices = 2;
    MPI_Init(&argc, &argv);
    int rank;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    printf("%d %d %d\n", rank, current, choices);
    return MPI_Finalize();
}
"""


@pytest.mark.plain
@pytest.mark.parametrize("turns", ["01", "011001"])
def test_unbound_ranks_leave_mpi_init_spread_out_and_free_to_move(weft, turns):
    cpus = sorted(os.sched_getaffinity(0))[:2]
    if len(cpus) < 2:
        unsupported("needs two CPUs")
    launch = ["taskset", "-c", ",".join(map(str, cpus)), weft.command("mpiexec")]
    launch += ["--bind-to", "none", "-n", len(turns)]
    lines = sorted(weft.run(*launch, weft.compile(STACKED), cpus[0]).stdout.splitlines())
    assert lines in [
        [f"{rank} {order[int(turn)]} 2" for rank, turn in enumerate(turns)]
        for order in (cpus, cpus[::-1])
    ]
