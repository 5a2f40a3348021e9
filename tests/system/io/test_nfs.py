"""Files on NFS, where system/io/nfs_client.c gives each rank the caches of a host."""

from pathlib import Path

import pytest

from jobs import script

pytestmark = pytest.mark.plain

LOCKS = "vers=3,local_lock=none"
NO_LOCKS = ["nolock,vers=3", "vers=4.1,local_lock=posix", "nolockd"]


@pytest.fixture(scope="module")
def programs(module_weft):
    folder = Path(__file__).parent
    client = module_weft.compile(folder / "nfs_client.c", "-shared", "-fPIC", "-ldl", mpi=False)
    return client, module_weft.compile(folder / "nfs_files.c")


@pytest.fixture
def on_nfs(weft, programs):
    client, program = programs
    (weft.scratch / "nfs").mkdir()

    def run(case, options, *flags, **variables):
        command = ["env", f"LD_PRELOAD={client}", program, case]
        return weft.mpiexec(*flags, "-n", 3, *command, env={"NFS_OPTIONS": options, **variables})

    return run


@pytest.mark.parametrize("options", [LOCKS, "nocto", *NO_LOCKS])
@pytest.mark.parametrize("case", ["read_write", "write_only"])
def test_sizes_and_data_follow_a_model(on_nfs, case, options):
    on_nfs(case, options)


@pytest.mark.parametrize("options", [LOCKS, "coarse"])
@pytest.mark.parametrize("case", ["delete_then_create", "renamed"])
def test_a_name_is_used_again(on_nfs, case, options):
    on_nfs(case, options)


def test_another_host_made_the_file(on_nfs):
    on_nfs("made_elsewhere", LOCKS)


def test_a_file_is_cut_during_a_collective_read(on_nfs):
    on_nfs("cut_meanwhile", NO_LOCKS[0], NFS_CUT=100)


def test_closing_flushes_what_could_be_lost(on_nfs):
    on_nfs("flush_on_close", LOCKS)


def test_a_failed_flush_fails_the_close_on_all_ranks(on_nfs):
    on_nfs("flush_fails", "full")


@pytest.mark.parametrize(
    ("options", "hosts", "outcome"),
    [
        (LOCKS, "a:2,b:1", "atomic"),
        (NO_LOCKS[0], "a:3", "atomic"),
        (NO_LOCKS[0], "a:2,b:1", "refused"),
    ],
)
def test_atomic_mode_needs_locks_between_hosts(weft, on_nfs, options, hosts, outcome):
    ssh = script(weft.scratch / "ssh", 'exec sh -c "$2"')
    result = on_nfs("atomic_mode", options, "--host", hosts, WEFT_SSH=ssh)
    assert result.stdout.split() == [outcome] * 3
