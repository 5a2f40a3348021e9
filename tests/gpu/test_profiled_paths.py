"""A profile says which way device data took."""

import json

import pytest

pytestmark = [pytest.mark.gpu, pytest.mark.standin]


@pytest.mark.parametrize("ipc", ["on", "off"])
def test_profile_counts_device_bytes(weft, ipc):
    words = ["-n", 2, "--profile", "p.json", weft.program("gpu_traffic")]
    env = {"WEFT_GPU_IPC": ipc, "WEFT_TRANSPORTS": None}
    stderr = weft.mpiexec(*words, env=env).stderr
    counts = json.loads((weft.scratch / "p.json").read_text())["gpu"]
    assert all(counts.values())
    assert ("gpu_ipc_bytes" in counts) == (ipc == "on")
    assert ipc == "on" or "gpu_staged_refused_bytes" in counts
    assert stderr.count("weft: rank 0: GPU bytes") == sum("_bytes" in name for name in counts)
