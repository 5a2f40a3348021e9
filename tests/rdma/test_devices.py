"""What only real verbs can show. These run with --guest, and one of ofi and ucx in --transports."""

import re

import pytest

from guest import DEVICES, SYSTEM_PATH
from harness import ROOT
from jobs import script

PROGRAMS = ROOT / "tests/system/transport"
LONG = 4 << 20
EXCHANGE = [
    "* barrier",
    f"0 send {LONG}",
    f"1 receive {LONG}",
    f"1 send {LONG}",
    f"0 receive {LONG}",
]
PACKET_SIZE = 4096  # at most


@pytest.fixture(scope="module")
def rail_steps(module_weft):
    return module_weft.compile(PROGRAMS / "rail_steps.c", "-O1")


@pytest.fixture(scope="module")
def stale_registrations(module_weft):
    return module_weft.compile(PROGRAMS / "stale_registrations.c", "-O1")


@pytest.fixture
def ofi(weft):
    if "ofi" not in weft.environment["WEFT_TRANSPORTS"]:
        pytest.skip("only ofi does this")


def packets_sent(weft):
    counter = "/sys/class/infiniband/rxe{}/ports/1/hw_counters/sent_pkts"
    return [int(n) for n in weft.run("cat", *map(counter.format, range(DEVICES))).stdout.split()]


def test_each_device_carries_traffic(weft, rail_steps):
    before = packets_sent(weft)
    assert weft.mpiexec("-n", 2, rail_steps, *EXCHANGE).stderr == ""
    for first, last in zip(before, packets_sent(weft), strict=True):
        assert (last - first) * PACKET_SIZE > LONG / DEVICES


def test_messages_of_all_sizes_and_layouts_arrive(weft):
    program = weft.compile(PROGRAMS / "mixed_messages.c", "-O1")
    assert weft.mpiexec("-n", 3, program).stderr == ""


@pytest.mark.usefixtures("ofi")
def test_remote_access_follows_the_model_and_needs_the_key(weft):
    program = weft.compile(PROGRAMS / "plugin_without_mpi.c")
    plugin = weft.build / "lib/weft/transports/libweft_ofi.so"
    env = {"ofi_library": "libfabric.so.1", "ofi_cards": "rxe0"}
    weft.run(program, plugin, "get_and_put", "pending_puts", "atomics", "wrong_key", env=env)


@pytest.mark.parametrize("way", ["munmap", "mmap_over", "madvise_dontneed", "free", "free_mem"])
def test_a_buffer_that_is_mapped_again_sends_its_new_bytes(weft, stale_registrations, way):
    assert weft.mpiexec("-n", 2, stale_registrations, way).stdout.split() == ["current"] * 2


def test_passive_epochs_complete_on_a_stopped_target(weft):
    weft.mpiexec("-n", 3, weft.compile(ROOT / "tests/system/rma/stopped_target.c", "-O1"))


def test_a_first_message_waits_for_a_stopped_rank(weft):
    weft.mpiexec("-n", 2, weft.compile(ROOT / "tests/rdma/stopped_at_first_contact.c"))


@pytest.mark.parametrize("tenth", range(10))
def test_a_hundred_jobs_in_a_row_end_cleanly(weft, rail_steps, tenth):
    for job in range(10 * tenth, 10 * tenth + 10):
        size = 96 << 10 >> job % 3 * 5
        steps = [f"0 send {size}", f"1 receive {size}", f"1 send {size}", f"0 receive {size}"]
        assert weft.mpiexec("-n", 2, rail_steps, *steps).stderr == ""


@pytest.mark.usefixtures("ofi")
def test_pinned_memory_hardly_grows_with_the_peers(weft):
    def pinned_kib(ranks):
        output = weft.mpiexec("-n", ranks, program).stdout
        return max(map(int, re.findall(r"VmPin:\s+(\d+) kB", output)))

    program = weft.compile(ROOT / "tests/rdma/pinned_memory.c")
    assert pinned_kib(12) - pinned_kib(2) < 10 * 256


@pytest.fixture
def two_hosts(weft):
    """Settings with which --host a,b is this machine twice, and any transport but shm is used."""
    fabric = weft.environment["WEFT_TRANSPORTS"].removeprefix("self,")
    return {
        "WEFT_SSH": script(weft.scratch / "ssh", 'exec sh -c "$2"'),
        "WEFT_TRANSPORTS": "^shm,test" + (",ucx" if fabric == "ofi" else ""),
        "WEFT_TCP_INCLUDE": "lo",
    }, fabric


def test_doctor_times_each_device(weft, two_hosts):
    env, fabric = two_hosts
    output = weft.run(weft.command("weft"), "doctor", "--host", "a,b", env=env).stdout
    for n in range(DEVICES):
        assert re.search(rf"{fabric} rxe{n}(:1)? +[\d.]+ us +\d+ MB/s", output)


def test_info_says_which_transport_takes_each_device(weft, two_hosts):
    env, fabric = two_hosts
    output = weft.run(weft.command("weft"), "info", env=env).stdout
    for n in range(DEVICES):
        assert re.search(rf"^  rxe{n}\n(      .*\n)*      {fabric} +takes it", output, re.M)


def test_a_job_on_two_hosts_takes_the_fabric_by_itself(weft, rail_steps, two_hosts):
    env, fabric = two_hosts
    result = weft.mpiexec("--host", "a,b", rail_steps, *EXCHANGE, env=env | {"WEFT_VERBOSE": 1})
    assert re.search(rf"rank 1\b.* {fabric}\b.*rxe", result.stderr)


def test_a_job_that_can_pin_little_goes_on_over_tcp(weft, rail_steps, two_hosts):
    job = [weft.command("mpiexec"), "--host", "a,b", rail_steps, *EXCHANGE]
    env, _ = two_hosts
    lines = weft.run("prlimit", f"--memlock={8 << 20}", *job, env=env).stderr.splitlines()
    assert 1 <= len(lines) <= 2  # one for each fabric
    assert all("goes on over tcp" in line and "ulimit -l" in line for line in lines)


@pytest.fixture
def restored_devices(weft):
    """A device that has been down is made anew."""
    yield
    for n in range(DEVICES):
        weft.run("ip", "link", "set", f"net{n}", "up", env={"PATH": SYSTEM_PATH}, as_root=True)
        for change in (
            ["delete", f"rxe{n}"],
            ["add", f"rxe{n}", "type", "rxe", "netdev", f"net{n}"],
        ):
            weft.run("rdma", "link", *change, env={"PATH": SYSTEM_PATH}, as_root=True)
    weft.run("sh", "-c", "chmod 666 /dev/infiniband/*", as_root=True)


@pytest.mark.usefixtures("ofi", "restored_devices")
@pytest.mark.parametrize("device", range(DEVICES))
@pytest.mark.parametrize("work", ["traffic", "epochs"])
def test_a_job_outlives_the_loss_of_a_device(weft, rail_steps, work, device):
    """The link goes down amid checked messages or epochs, which go on for some more rounds."""
    lines = f"""
        after_rounds() {{ : >rounds; until [ $(wc -c <rounds) -ge $1 ]; do sleep 1; done; }}
        (after_rounds 2; ip link set net{device} down; after_rounds 3; touch stop) &
        "$@"; status=$?
        [ -e stop ] || kill $!
        exit $status"""
    job = [weft.command("mpiexec"), "-n", 2, rail_steps, f"* {work}", *EXCHANGE]
    result = weft.run("sh", "-c", lines, "sh", *job, env={"PATH": SYSTEM_PATH}, as_root=True)
    assert re.search(rf"on rxe{device} to rank \d is down", result.stderr)
