"""The demo, which checks its own result."""

import pytest

from harness import ROOT

pytestmark = pytest.mark.transports


@pytest.fixture(scope="module")
def heat(module_weft):
    return module_weft.compile(ROOT / "examples/heat.c")


@pytest.mark.parametrize(("ranks", "side"), [(1, 1), (4, 4), (3, 50)])
def test_heat_finds_the_exact_answer(weft, heat, ranks, side):
    assert weft.mpiexec("-n", ranks, heat, side).stdout.endswith(": correct\n")


def test_heat_refuses_fewer_rows_than_ranks(weft, heat):
    assert "give from 2 to" in weft.mpiexec("-n", 2, heat, 1, status=2).stderr
