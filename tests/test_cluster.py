"""Real ssh, Slurm and Hydra. cluster/cluster makes the hosts out of namespaces."""

import os
import shutil

import pytest

from harness import ROOT
from jobs import column

pytestmark = [pytest.mark.heavy, pytest.mark.plain]

TWO_AND_TWO = ["node1", "node1", "node2", "node2"]


@pytest.fixture
def cluster(weft):
    """Runs shell commands on node1, and gives the standard output of each."""
    if os.geteuid() != 0:
        pytest.skip("needs root")

    def run(rig, *commands):
        paths = {
            "PATH": f"{weft.build}/bin:{os.environ['PATH']}",
            "BOOT": weft.program("unit_boot"),
        }
        text = "; echo ======; ".join(commands)
        words = [ROOT / "tests/cluster/cluster", *rig.split(), "--", "sh", "-ec", text]
        return weft.run(*words, env=paths, seconds=180).stdout.split("======\n")

    return run


def test_ssh(cluster):
    placed, word, refused = cluster(
        "",
        "mpiexec --host node1:2,node2:2 $BOOT",
        """A='$(b) "c"' mpiexec --host node2 printenv A""",
        "! mpiexec --host node1,node9 $BOOT 2>&1",
    )
    assert column(placed, "host") == TWO_AND_TWO
    assert word == '$(b) "c"\n'
    assert "node9: ssh: Could not resolve hostname" in refused
    assert "cannot start the agent on node9" in refused


def test_32_hosts(cluster):
    (output,) = cluster("--nodes 32", "mpiexec --host 'node[1-32]' $BOOT 2>&1")
    assert column(output, "host") == [f"node{number}" for number in range(1, 33)]
    assert len(output.splitlines()) == 32


def test_slurm(cluster):
    shape = "--quiet -N2 --ntasks-per-node=2"
    pmix, pmi2, allocation, mute = cluster(
        "--slurm",
        f"srun {shape} --mpi=pmix $BOOT run $BOOT",
        f"srun {shape} --mpi=pmi2 --distribution=cyclic $BOOT",
        f"WEFT_SSH=false salloc {shape} mpiexec $BOOT 2>&1",
        f"! srun {shape} --mpi=none $BOOT 2>&1",
    )
    assert sorted(column(pmix, "size")) == list("14444")
    assert sorted(column(pmix, "local")) == list("12222")
    assert column(pmi2, "host") == ["node1", "node2"] * 2
    assert column(pmi2, "local") == ["2"] * 4
    assert column(allocation, "host") == TWO_AND_TWO
    assert len(allocation.splitlines()) == 4
    assert mute.count("one of 4 copies") == 4


def test_profile_and_trace_under_srun(weft, cluster):
    example = weft.compile(ROOT / "examples/unbalanced.c")
    variables = "WEFT_PROFILE=p.html WEFT_TRACE=t.json"
    cluster("--slurm", f"{variables} srun --quiet -N2 --ntasks-per-node=2 --mpi=pmix {example}")
    assert "<b>Rank 2</b>, on node2, works" in (weft.scratch / "p.html").read_text()
    assert "rank 3 on node2" in (weft.scratch / "t.json").read_text()


def test_hydra(weft):
    hydra, boot = shutil.which("mpiexec.hydra"), weft.program("unit_boot")
    if not hydra:
        pytest.skip("needs MPICH's launcher")
    result = weft.run(hydra, "-n", 4, boot, ":", "-n", 2, boot, "run", boot)
    assert sorted(column(result.stdout, "size")) == list("1666666")
    assert sorted(column(result.stdout, "application")) == list("0000011")
    weft.run(hydra, "-n", 2, boot, "abort", 37, status=37)
