"""The kernels' PTX, which is kept in the tree."""

import re
import shutil
from pathlib import Path

import pytest

from harness import ROOT

FOLDER = ROOT / "src/accelerator/kernels"
KERNELS = ["move", "reduce"]


@pytest.mark.parametrize("kernel", KERNELS)
def test_ptx_has_nothing_that_changes_bits(kernel):
    text = (FOLDER / f"{kernel}.ptx").read_text()
    # ptxas may fuse a product and a sum that name no rounding.
    unlike_the_host = r"\.ftz|\.approx|\b(?:fma|mad)\S*\.f\d+|\b(?:add|sub|mul|min|max)\.f\d+"
    assert re.findall(unlike_the_host, text) == []


@pytest.mark.heavy
def test_ptx_is_current(weft):
    if not shutil.which("clang-14"):
        pytest.skip("clang-14 is not installed")
    weft.run(ROOT / "tools/ptx.sh", weft.scratch)
    for name in (f"{kernel}.ptx" for kernel in KERNELS):
        is_current = (weft.scratch / name).read_text() == (FOLDER / name).read_text()
        assert is_current, f"{name} is out of date; run `make ptx`"


@pytest.mark.heavy
@pytest.mark.parametrize("gpu", ["sm_75", "sm_90"])
@pytest.mark.parametrize("kernel", KERNELS)
def test_ptx_assembles_into_registers(weft, kernel, gpu):
    ptxas = shutil.which("ptxas", path=f"{Path.home()}/.cache/weft-ptxas/bin:/usr/local/cuda/bin")
    if not ptxas:
        pytest.skip("ptxas is not installed")
    source = FOLDER / f"{kernel}.ptx"
    report = weft.run(ptxas, f"-arch={gpu}", "--verbose", source, "-o", "kernel.cubin").stderr
    assert " 0 bytes stack frame, 0 bytes spill stores" in report
    # With more registers, too few threads run at once to keep the memory busy.
    assert int(re.search(r"Used (\d+) registers", report)[1]) <= 48
