"""What a rank says when it has to do without the kernels."""

import pytest

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize(
    ("setting", "reason"),
    [
        ({"WEFT_GPU_KERNELS": "off"}, "gpu_kernels is off"),
        ({"STANDIN_FAIL": "cuModuleLoadData"}, "cuModuleLoadData has failed"),
    ],
)
def test_reason_is_given_once_and_only_if_asked(weft, setting, reason):
    weft.use_standin()
    program = weft.program("gpu_without_kernels")
    assert weft.mpiexec("-n", 1, program, env=setting).stderr == ""
    lines = weft.mpiexec("-n", 1, program, env={**setting, "WEFT_VERBOSE": "on"}).stderr.split("\n")
    packing, reducing = (line for line in lines if reason in line)
    assert "copied row by row" in packing
    assert "reduced on the host" in reducing
