"""What the commands take and say about the kinds of memory."""

import pytest

PROGRAM = """#include <mpi.h>
#include <stdio.h>

int main(void)
{
    MPI_Info info;
    char value[MPI_MAX_INFO_VAL];
    MPI_Init(NULL, NULL);
    MPI_Comm_get_info(MPI_COMM_WORLD, &info);
    MPI_Info_get_string(info, "mpi_memory_alloc_kinds", &(int){sizeof value}, value, &(int){0});
    puts(value);
    MPI_Info_free(&info);
    return MPI_Finalize();
}
"""


@pytest.fixture(scope="module")
def program(module_weft):
    return module_weft.compile(PROGRAM)


@pytest.mark.parametrize(
    ("flags", "added"),
    [
        ("--mca opal_cuda_support 1", ""),
        ("-memory-alloc-kinds rocm,cuda:device", ",cuda:device"),
        ("--mca mpi_memory_alloc_kinds cuda:host", ",cuda:host"),
    ],
)
def test_mpiexec_passes_on_the_kinds_without_a_warning(weft, program, flags, added):
    result = weft.mpiexec(*flags.split(), "-n", 1, program)
    assert (result.stdout, result.stderr) == (f"mpi,system,cuda{added}\n", "")


def test_info_says_that_cuda_is_supported(weft):
    assert "\n  cuda   supported" in weft.run(weft.command("weft"), "info").stdout
