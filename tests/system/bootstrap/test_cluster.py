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
            "BOOT": weft.program("unit_bootstrap"),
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


LATE = """
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* The arguments are the ranks that are late to start, late to finish, and gone too soon. */
int main(int argc, char **argv)
{
    int rank = atoi(getenv("SLURM_PROCID")), *number, known;
    if (argc > 1 && rank == atoi(argv[1]))
        sleep(6);
    MPI_Init(&argc, &argv);
    MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_APPNUM, &number, &known);
    int application = known ? *number : -1;
    MPI_Alltoall(MPI_IN_PLACE, 0, MPI_INT, (int[64]){0}, 1, MPI_INT, MPI_COMM_WORLD);
    if (argc > 2 && rank == atoi(argv[2]))
        sleep(6);
    if (argc > 3 && rank == atoi(argv[3]))
        _exit(3);
    MPI_Finalize();
    printf("rank=%d application=%d\\n", rank, application);
}
"""


def test_hosts_wait_longer_than_slurms_fence(weft, cluster):
    # Slurm 22.05 times out only its ring.
    variables = "SLURM_PMIX_FENCE=ring SLURM_PMIX_TIMEOUT=2"
    srun = f"{variables} timeout 30 srun --quiet -N3 --ntasks-per-node=2 --mpi=pmix"
    program = weft.compile(LATE)
    finishing, starting, *gone = cluster(
        "--slurm --nodes 3",
        f"{srun} {program} -1 5",
        f"! {srun} --kill-on-bad-exit {program} 3 2>&1",
        *(f"{srun} {program} -1 -1 {rank} || echo status=$?" for rank in (0, 1, 5)),
    )
    assert column(finishing, "rank") == list("012345")
    assert "set SLURM_PMIX_TIMEOUT" in starting
    # The others finish, unless Slurm kills them first.
    assert {output.split()[-1] for output in gone} <= {"status=3", "status=137"}


SHOW_PMIX_GETS = r"""
#include <link.h>
#include <stdio.h>
#include <string.h>
static int (*real_get)(void *, const char *, void *, size_t, void *);
static int get(void *process, const char *key, void *info, size_t count, void *value) {
    dprintf(1, "get %s\n", key);
    return real_get(process, key, info, count, value);
}
unsigned la_version(unsigned version) { return version; }
unsigned la_objopen(struct link_map *map, Lmid_t space, uintptr_t *cookie) {
    return LA_FLG_BINDTO | LA_FLG_BINDFROM;
}
uintptr_t la_symbind64(Elf64_Sym *symbol, unsigned index, uintptr_t *from, uintptr_t *to,
                       unsigned *flags, const char *name) {
    if (!(*flags & LA_SYMB_DLSYM) || strcmp(name, "PMIx_Get") != 0) return symbol->st_value;
    real_get = (void *)symbol->st_value;
    return (uintptr_t)get;
}
"""


def test_slurms_host_map_is_read_in_one_piece(weft, cluster):
    audit = weft.compile(SHOW_PMIX_GETS, "-shared", "-fPIC", "-Wno-unused-parameter", mpi=False)
    srun = "srun --quiet -N2 -n3 --mpi=pmix --distribution"
    ways = {"block": "221", "cyclic": "212"}
    outputs = cluster("--slurm", *(f"{srun}={way} env LD_AUDIT={audit} $BOOT" for way in ways))
    for output, local_sizes in zip(outputs, ways.values(), strict=True):
        assert output.count("get pmix.anlmap") == 3
        assert "get pmix.hname" not in output
        assert column(output, "local") == list(local_sizes)


def test_appnum_is_unset_where_slurm_does_not_know_it(weft, cluster):
    program = weft.compile(LATE)
    (weft.scratch / "programs").write_text(f"0 {program}\n1 {program}\n")
    pmi2, pmix = cluster(
        "--slurm",
        "srun --quiet -n2 --mpi=pmi2 --multi-prog programs",
        "srun --quiet -n2 --mpi=pmix --multi-prog programs",
    )
    assert column(pmi2, "application") == column(pmix, "application") == ["-1", "-1"]


def test_profile_and_trace_under_srun(weft, cluster):
    example = weft.compile(ROOT / "examples/unbalanced.c")
    variables = "WEFT_PROFILE=p.html WEFT_TRACE=t.json"
    cluster("--slurm", f"{variables} srun --quiet -N2 --ntasks-per-node=2 --mpi=pmix {example}")
    assert "<b>Rank 2</b>, on node2, works" in (weft.scratch / "p.html").read_text()
    assert "rank 3 on node2" in (weft.scratch / "t.json").read_text()


def test_hydra(weft):
    hydra, boot = shutil.which("mpiexec.hydra"), weft.program("unit_bootstrap")
    if not hydra:
        pytest.skip("needs MPICH's launcher")
    result = weft.run(hydra, "-n", 4, boot, ":", "-n", 2, boot, "run", boot)
    assert sorted(column(result.stdout, "size")) == list("1666666")
    assert sorted(column(result.stdout, "application")) == list("0000011")
    weft.run(hydra, "-n", 2, boot, "abort", 37, status=37)
