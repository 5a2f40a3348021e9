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
    printf("%d %d\n", current, choices);
    return MPI_Finalize();
}
"""


@pytest.mark.plain
def test_unbound_ranks_leave_mpi_init_on_different_cpus_and_free_to_move(weft):
    cpus = sorted(os.sched_getaffinity(0))[:2]
    launch = ["taskset", "-c", ",".join(map(str, cpus)), weft.command("mpiexec")]
    launch += ["--bind-to", "none", "-n", 2]
    if "oversubscribed=1" in weft.run(*launch, weft.program("unit_bootstrap")).stdout:
        unsupported("needs two CPUs")
    lines = weft.run(*launch, weft.compile(STACKED), cpus[0]).stdout.splitlines()
    assert sorted(lines) == sorted(f"{cpu} 2" for cpu in cpus)
