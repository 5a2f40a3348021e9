"""The window programs of programs/ on each of the other ways that a one-sided operation takes."""

import pytest

from harness import ROOT
from jobs import script

pytestmark = [pytest.mark.gpu, pytest.mark.heavy]

TCP = {"WEFT_TRANSPORTS": "self,tcp", "WEFT_TCP_INCLUDE": "lo"}
NIC = {"WEFT_TRANSPORTS": "self,test", "TEST_OFFLOAD": 1}
WAYS = {
    "tcp": TCP,
    "no_ipc": {"WEFT_GPU_IPC": "off", "WEFT_RMA_BULK_THRESHOLD": 256},
    "no_kernels": {"WEFT_GPU_KERNELS": "off", "WEFT_RMA_BULK_THRESHOLD": "4K"},
    "nic": NIC,
    "refused_handles": {"STANDIN_FAIL": "cuIpcOpenMemHandle_v2"},
}
FOR_STANDIN = {"nic", "refused_handles"}


def seed_for(weft, number):
    return {"TEST_SEED": int(weft.environment.get("TEST_SEED", 1)) * 100 + number}


@pytest.mark.parametrize(
    "way", [pytest.param(way, marks=[pytest.mark.standin] * (way in FOR_STANDIN)) for way in WAYS]
)
@pytest.mark.parametrize("program", ["window_model", "window_contention"])
def test_way(weft, program, way):
    env = WAYS[way] | seed_for(weft, list(WAYS).index(way))
    weft.mpiexec("-n", 2, weft.program(f"gpu_{program}"), env=env)


@pytest.mark.parametrize(
    "program", ["window_ways", pytest.param("window_failures", marks=pytest.mark.standin)]
)
def test_over_tcp(weft, program):
    weft.mpiexec("-n", 2, weft.program(f"gpu_{program}"), env=TCP)


@pytest.mark.standin
@pytest.mark.parametrize("network", ["tcp", "test"])
def test_two_ranks_on_one_host_and_one_on_another(weft, network):
    """The first two map each other's allocated memory, and a NIC updates that too."""
    sources = ["tests/gpu/programs/window_model.c", "tests/system/rma/separate_hosts.c"]
    program = weft.compile(*(ROOT / source for source in sources), "-rdynamic", "-O1")
    ssh = script(weft.scratch / "ssh", 'FAKE_HOST=$1 exec sh -c "$2"')
    env = TCP | NIC | {"WEFT_TRANSPORTS": f"self,shm,{network}", "WEFT_SSH": ssh}
    weft.mpiexec("--host", "a:2,b:1", "-n", 3, program, env=env | seed_for(weft, len(network)))


@pytest.mark.standin
def test_a_death_leaves_no_work_behind(weft):
    program = weft.compile(ROOT / "tests/gpu/window_death.c")
    for number in range(4):
        env = seed_for(weft, number) | (TCP if number % 2 else {})
        result = weft.mpiexec("--with-ft", "ulfm", "-n", 3, program, env=env)
        assert result.stdout.split() == ["survived"] * 2
