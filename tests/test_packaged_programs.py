"""Debian's own binaries, built for Open MPI and MPICH, give right answers on Weft."""

import re
from pathlib import Path

import pytest

pytestmark = [pytest.mark.heavy, pytest.mark.plain]


def run_on_weft(weft, ranks, *command):
    """Also checks, by the dynamic loader's trace, that each rank loaded Weft and no other MPI."""
    trace = {"LD_DEBUG": "libs", "LD_DEBUG_OUTPUT": weft.scratch / "trace"}
    result = weft.mpiexec("-n", ranks, *command, env=trace)
    texts = [path.read_text() for path in weft.scratch.glob("trace.*")]
    loaded = re.findall(r"calling init: (.*/lib(?:mpi|open-pal).*)", "".join(texts))
    assert len(loaded) >= ranks
    assert all(path.startswith(f"{weft.build}/lib/weft/") for path in loaded)
    assert "weft:" not in result.stderr
    return result


def test_hpcc(weft):
    example = Path("/usr/share/doc/hpcc/examples/_hpccinf.txt").read_text()
    (weft.scratch / "hpccinf.txt").write_text(example.replace("\n1000 ", "\n200 "))
    run_on_weft(weft, 4, "hpcc")
    report = (weft.scratch / "hpccoutf.txt").read_text()
    summary = dict(re.findall(r"^(\w+)=(.*)$", report, re.MULTILINE))
    assert (summary["CommWorldProcs"], summary["Success"]) == ("4", "1")
    assert summary["MPIRandomAccess_Errors"] == "0"
    assert float(summary["MPIFFT_maxErr"]) < 1e-12
    assert set(re.findall(r"(\d+) tests completed and failed", report)) == {"0"}


@pytest.mark.parametrize("program", ["NPmpich2", "NPopenmpi"])
def test_netpipe(weft, program):
    result = run_on_weft(weft, 2, program, "-i", "-n", 5, "-u", 1 << 20)
    assert re.search(r"786433 bytes +5 times --> +Integrity check passed", result.stderr)
