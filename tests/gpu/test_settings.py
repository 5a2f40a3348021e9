"""The programs of programs/ on each of Weft's other ways for device data, with other seeds."""

import pytest

from harness import ROOT, unsupported

pytestmark = [pytest.mark.gpu, pytest.mark.heavy]

WAYS = {
    "default": {},
    "tcp": {"WEFT_TRANSPORTS": "self,tcp"},
    "no_ipc": {"WEFT_GPU_IPC": "off", "WEFT_GPU_PIECE_SIZE": "8K"},
    "no_kernels": {"WEFT_GPU_KERNELS": "off"},
    "no_room": {"WEFT_GPU_IPC_LIMIT": 0, "WEFT_GPU_POOL_LIMIT": 0, "WEFT_GPU_PIECE_SIZE": "8K"},
    "no_eager": {"WEFT_EAGER_BUDGET": 0, "STANDIN_DEVICES": 1},
}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("program", ["messages", "collectives", "reductions", "mixed_types"])
def test_way(weft, program, way):
    seed = int(weft.environment.get("TEST_SEED", 1)) * 100 + list(WAYS).index(way)
    weft.mpiexec("-n", 2, weft.program(f"gpu_{program}"), env={**WAYS[way], "TEST_SEED": seed})


@pytest.mark.plain
@pytest.mark.parametrize("abi", ["mpich", "openmpi"])
def test_other_abi(weft, abi):
    if abi not in weft.option("WEFT_ABIS"):
        unsupported("this build lacks the ABI")
    flags = [f"-mpi-abi={abi}", "-D_GNU_SOURCE", f"-I{ROOT}/tests/support", "-o", "traffic"]
    weft.run(weft.command("mpicc"), ROOT / "tests/gpu/programs/traffic.c", *flags)
    weft.mpiexec("-n", 2, "./traffic")
