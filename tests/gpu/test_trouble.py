"""Jobs whose driver fails, whose device is slow or whose ranks die."""

import random
import re

import pytest

from harness import ROOT

pytestmark = [pytest.mark.gpu, pytest.mark.standin]

# Weft has another way when one of these fails.
DISPENSABLE = [
    "cuIpcGetMemHandle",
    "cuIpcOpenMemHandle_v2",
    "cuModuleLoadData",
    "cuModuleGetFunction",
]
NEEDED = [
    "cuPointerGetAttributes",
    "cuCtxGetId",
    "cuCtxPushCurrent_v2",
    "cuStreamCreate",
    "cuEventCreate",
    "cuEventRecord",
    "cuEventQuery",
    "cuMemHostAlloc",
    "cuMemcpyAsync",
    "cuLaunchKernel",
]


def run_with(weft, variable, **options):
    """Sets the variable for the second of two ranks."""
    program = weft.program("gpu_traffic")
    return weft.mpiexec("-n", 1, program, ":", "-n", 1, "env", variable, program, **options)


def check_failure(weft, call, number):
    """The job checks its results if it goes on."""
    result = run_with(weft, f"STANDIN_FAIL={call}:{number}", status=None)
    if result.returncode != 0:
        assert f"{call} has failed with CUDA_ERROR_" in result.stderr, result.stderr
        assert "stand-in" not in result.stderr, result.stderr
    return result.returncode


@pytest.mark.parametrize("call", NEEDED)
def test_error_names_the_call(weft, call):
    assert check_failure(weft, call, 1) != 0


@pytest.mark.parametrize("call", DISPENSABLE)
def test_refusal_on_one_rank(weft, call):
    run_with(weft, f"STANDIN_FAIL={call}")


@pytest.mark.heavy
def test_later_failures(weft):
    counts = dict(re.findall(r"(cu\w+) (\d+)", run_with(weft, "STANDIN_COUNTS=1").stderr))
    draw = random.Random(weft.environment.get("TEST_SEED", "1"))
    for call in NEEDED + DISPENSABLE:
        numbers = range(1, int(counts[call]) + 1)
        for number in draw.sample(numbers, min(4, len(numbers))):
            check_failure(weft, call, number)


@pytest.mark.parametrize("transports", ["self,shm", "self,tcp"])
def test_pending_work_is_no_deadlock(weft, transports):
    settings = {"WEFT_DEADLOCK_DELAY": 20, "WEFT_TRANSPORTS": transports}
    result = weft.mpiexec("-n", 2, weft.program("gpu_traffic"), 0.4, env=settings)
    assert result.stderr == ""


def test_a_deadlock_with_device_buffers_is_found(weft):
    program = weft.program("gpu_traffic")
    result = weft.mpiexec("-n", 2, program, "hang", env={"WEFT_DEADLOCK_DELAY": 20}, status=None)
    assert result.returncode != 0
    assert "deadlock" in result.stderr
    assert "MPI_Send" in result.stderr


def test_deaths(weft):
    program = weft.compile(ROOT / "tests/gpu/deaths.c")
    for settings in [{}, {"WEFT_GPU_IPC": "off", "WEFT_GPU_PIECE_SIZE": "8K"}]:
        result = weft.mpiexec("--with-ft", "ulfm", "-n", 9, program, env=settings)
        assert result.stderr.count("goes on without it") == 8, result.stderr
