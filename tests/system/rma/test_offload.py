"""Windows whose origins go past the target: by a NIC, and by shared memory within a host."""

from pathlib import Path

import pytest

from harness import ROOT
from jobs import script

PROGRAMS = Path(__file__).parent
MODEL = ROOT / "tests/mpi/rma/rma_passive_model.c"
NIC = {"WEFT_TRANSPORTS": "self,test", "TEST_OFFLOAD": 1}
WITHOUT_ATOMICS = {"TEST_OFFLOAD": "accesses"}
CALM = {"TEST_TRANSPORT": "calm"}
BREAKING = {"WEFT_TRANSPORTS": "self,test,tcp", "WEFT_TCP_INCLUDE": "lo"}
BETWEEN_HOSTS = {
    "nic": {**NIC, "WEFT_TRANSPORTS": "self,shm,test"},
    "tcp": {"WEFT_TRANSPORTS": "self,shm,tcp", "WEFT_TCP_INCLUDE": "lo"},
}


def on_two_hosts(weft, source, *arguments, env, each=2, **options):
    """The ranks of a host share memory only with each other."""
    program = weft.compile(source, PROGRAMS / "separate_hosts.c", "-rdynamic")
    ssh = script(weft.scratch / "ssh", 'FAKE_HOST=$1 exec sh -c "$2"')
    command = ["--host", f"a:{each},b:{each}", "-n", 2 * each, program, *arguments]
    return weft.mpiexec(*command, env={**env, "WEFT_SSH": ssh}, **options)


@pytest.mark.parametrize(
    "setting",
    [{}, {"WEFT_PROGRESS_THREAD": "off"}, WITHOUT_ATOMICS],
    ids=["atomics", "no_thread", "no_atomics"],
)
def test_passive_epochs_complete_on_a_stopped_target(weft, setting):
    """However many origins there are, it registers its memory and its locks once."""
    program = weft.compile(PROGRAMS / "stopped_target.c")
    result = weft.mpiexec("-n", 4, program, env=NIC | CALM | setting)
    assert result.stdout.splitlines() == ["2 registrations"] * 2


def test_cpus_and_a_nic_contend_for_a_stopped_target(weft):
    env = BETWEEN_HOSTS["nic"] | CALM
    on_two_hosts(weft, PROGRAMS / "stopped_target.c", "allocated", env=env)


@pytest.mark.parametrize(
    "setting",
    [CALM, {}, {"WEFT_RMA_CONNECT_LIMIT": 0, "WEFT_RMA_OFFLOAD_BLOCKS": 2}, WITHOUT_ATOMICS],
    ids=["calm", "faults", "first_use", "no_atomics"],
)
def test_cpus_nics_and_messages_follow_the_model(weft, setting):
    on_two_hosts(weft, MODEL, env=BETWEEN_HOSTS["nic"] | setting)


def test_a_rank_whose_nic_has_no_atomics_uses_none_on_the_others(weft):
    program = weft.compile(MODEL)
    other_nic = ["env", "TEST_OFFLOAD=accesses", program]
    weft.mpiexec("-n", 2, program, ":", "-n", 1, *other_nic, env=NIC | CALM)


def test_a_target_s_threads_take_turns_with_messages_for_its_accumulate_lock(weft):
    program = weft.compile(ROOT / "tests/mpi/rma/rma_atomics.c", "-pthread")
    by_messages = ["env", "TEST_OFFLOAD=accesses", program]
    weft.mpiexec("-n", 2, program, ":", "-n", 1, *by_messages, env=NIC | CALM)


@pytest.mark.parametrize("setting", [{}, WITHOUT_ATOMICS], ids=["atomics", "no_atomics"])
def test_a_batch_of_accumulates_writes_only_what_it_updates(weft, setting):
    program = weft.compile(PROGRAMS / "store_beside_update.c")
    weft.mpiexec("-n", 2, program, env=NIC | CALM | setting)


def test_cpus_and_messages_follow_the_model(weft):
    on_two_hosts(weft, MODEL, env=BETWEEN_HOSTS["tcp"])


@pytest.mark.parametrize(("network", "way"), [("nic", "rdma"), ("tcp", "messages")])
def test_a_window_that_spans_hosts_is_mapped_within_each(weft, network, way):
    result = on_two_hosts(weft, PROGRAMS / "ways_taken.c", env=BETWEEN_HOSTS[network] | CALM)
    assert result.stdout.split() == ["mapped", way, way]


def test_long_puts_spread_over_the_rails(weft):
    """Only the transport with faults has two rails, and it refuses some registrations."""
    program = weft.compile(PROGRAMS / "ways_taken.c")
    plugin = weft.program("transports/libweft_test.so")
    result = weft.mpiexec("-n", 8, program, plugin, env=NIC)
    assert result.stdout.split()[-1] == "2"


def test_a_lost_atomic_ends_the_job_and_names_the_way_out(weft):
    program = weft.compile(PROGRAMS / "ways_taken.c")
    env = NIC | CALM | {"TEST_LOSE_ATOMICS": 1}
    result = weft.mpiexec("-n", 2, program, env=env, status=None)
    assert result.returncode != 0
    assert "WEFT_RMA_OFFLOAD=off" in result.stderr
    weft.mpiexec("-n", 2, program, env=env | {"WEFT_RMA_OFFLOAD": "off"})


def test_atomics_that_a_rail_refuses_go_by_messages(weft):
    """Each route is hit once, at some step of a lock, an unlock or a batch of accumulates."""
    program = weft.compile(MODEL)
    for period in (1, 4, 9, 14, 23):
        weft.mpiexec("-n", 4, program, env=NIC | CALM | {"TEST_REFUSE_ATOMICS": period})


def test_a_lock_held_through_a_nic_outlives_its_rail(weft):
    """With these seeds the rails break late. A refused registration keeps a run off the NIC."""
    program = weft.compile(PROGRAMS / "lost_rails.c")
    env = BREAKING | {"TEST_OFFLOAD": 1, "WEFT_TEST_BREAK": "all-error"}
    runs = (
        weft.mpiexec("-n", 2, program, env=env | {"TEST_SEED": seed})
        for seed in (16, 57, 37, 8, 35, 47, 50, 49)
    )
    assert any(run.stdout == "nic\n" and "over tcp" in run.stderr for run in runs)


def test_puts_and_gets_outlive_a_silent_rail(weft):
    env = BREAKING | {"WEFT_TEST_BREAK": "rail-silent", "WEFT_FABRIC_STALL_TIME": 100}
    weft.mpiexec("-n", 2, weft.compile(PROGRAMS / "lost_rails.c"), env=env)


@pytest.mark.parametrize("ranks_a_host", [1, 2])
def test_a_deadlock_of_offloaded_locks_is_certain(weft, ranks_a_host):
    mistakes = ROOT / "tests/system/tools/mistakes.c"
    env = BETWEEN_HOSTS["nic"] | CALM | {"WEFT_DEADLOCK_DELAY": 50}
    result = on_two_hosts(weft, mistakes, "remote_locks", env=env, each=ranks_a_host, status=1)
    assert "for an exclusive lock on rank 1 of grid, and holds an exclusive lock" in result.stderr
