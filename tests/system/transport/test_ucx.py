"""The ucx transport, on UCX's own TCP and shared memory."""

import re
from pathlib import Path

import pytest

from harness import ROOT

PROGRAMS = Path(__file__).parent
NEWEST = Path.home() / ".cache/weft-peers/openmpi/lib/libucp.so.0"
THREADED_DEADLOCK = """
#include <mpi.h>
#include <stddef.h>

int main(void)
{
    int provided, rank;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    static char data[1 << 20];
    MPI_Send(data, sizeof data, MPI_BYTE, !rank, 0, MPI_COMM_WORLD);
    return MPI_Finalize();
}
"""


def compiled(name, *flags):
    @pytest.fixture(scope="module")
    def program(module_weft):
        return module_weft.compile(PROGRAMS / f"{name}.c", *flags)

    return program


mixed = compiled("mixed_messages", "-O1")
offered = compiled("offered_messages", "-O1")
own_signals = compiled("own_signals")
send_then_exit = compiled("send_then_exit")
without_mpi = compiled("plugin_without_mpi")


@pytest.fixture
def ucx(weft):
    if not (weft.build / "lib/weft/transports/libweft_ucx.so").exists():
        pytest.skip("UCX's headers were missing when Weft was built")
    return {"WEFT_TRANSPORTS": "self,ucx", "UCX_TLS": "tcp", "UCX_NET_DEVICES": "lo"}


@pytest.fixture(params=["system", pytest.param("newest", marks=pytest.mark.heavy)])
def any_version(request, ucx):
    if request.param == "system":
        return {**ucx, "WEFT_UCX_LIBRARY": "libucp.so.0"}
    if not NEWEST.exists():
        pytest.skip("needs conda-forge's UCX")
    return {**ucx, "WEFT_UCX_LIBRARY": NEWEST}


@pytest.mark.parametrize("tls", ["tcp", "sm"])
def test_ucx_moves_messages(weft, mixed, any_version, tls):
    result = weft.mpiexec("-n", 3, mixed, env={**any_version, "UCX_TLS": tls, "WEFT_VERBOSE": 1})
    assert result.stdout == ""
    assert all(line.startswith("weft: ") for line in result.stderr.splitlines())
    assert "through ucx, UCX 1." in result.stderr


@pytest.mark.parametrize("tls", ["tcp", "sm"])
def test_offers_follow_the_model(weft, offered, any_version, tls):
    assert weft.mpiexec("-n", 2, offered, env={**any_version, "UCX_TLS": tls}).stderr == ""


@pytest.fixture
def without_pinning(weft, any_version):
    real = any_version["WEFT_UCX_LIBRARY"]
    link = [real, f"-Wl,-rpath,{NEWEST.parent}"] if real == NEWEST else ["-lucp"]
    shim = weft.compile(PROGRAMS / "ucx_without_pinning.c", "-shared", "-fPIC", *link, mpi=False)
    return {**any_version, "WEFT_UCX_LIBRARY": shim}


@pytest.mark.parametrize("tls", ["tcp", "sm"])
def test_a_receiver_that_cannot_pin_gets_its_data(weft, offered, without_pinning, tls):
    assert weft.mpiexec("-n", 2, offered, env={**without_pinning, "UCX_TLS": tls}).stderr == ""


def test_ucx_does_not_start_where_it_could_not_pin_its_buffers(weft, offered, without_pinning):
    job = ["prlimit", "--memlock=65536", weft.command("mpiexec"), "-n", 2, offered]
    result = weft.run(*job, env={**without_pinning, "NO_LOCKED_MEMORY": 1}, status=None)
    assert result.returncode != 0
    assert re.search("rank 1: .*UCX needs `ulimit -l` to allow 256 MiB", result.stderr)


def test_remote_memory_follows_the_model(weft, without_mpi, any_version):
    plugin = weft.build / "lib/weft/transports/libweft_ucx.so"
    env = {**any_version, "ucx_library": any_version["WEFT_UCX_LIBRARY"]}
    weft.run(without_mpi, plugin, "get_and_put", "atomics", "puts_then_flush", env=env)


def test_a_hello_without_the_secret_is_ignored(weft, without_mpi, ucx):
    plugin = weft.build / "lib/weft/transports/libweft_ucx.so"
    weft.run(without_mpi, plugin, "forged_hello", env={**ucx, "ucx_library": "libucp.so.0"})


def test_ucx_leaves_the_program_its_signals(weft, own_signals, any_version):
    weft.mpiexec("-n", 2, own_signals, env={**any_version, "WEFT_CRASH_STACKS": "off"})


@pytest.mark.parametrize(
    ("settings", "advice"),
    [
        ({"WEFT_UCX_LIBRARY": "libnothing.so"}, "install UCX 1.13 or later"),
        ({"WEFT_UCX_LIBRARY": "libm.so.6"}, "install UCX 1.13 or later"),
        ({"UCX_TLS": "nothing"}, "check UCX_TLS"),
    ],
)
def test_ucx_says_why_it_cannot_start(weft, mixed, ucx, settings, advice):
    result = weft.mpiexec("-n", 2, mixed, env={**ucx, **settings}, status=None)
    assert result.returncode != 0
    assert advice in result.stderr
    assert result.stdout == ""


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("nic", "node_type", "state", "outcome"),
    [
        ("mlx5_0", "1: CA", "4: ACTIVE", "libnothing.so"),
        ("mlx5_0", "1: CA", "1: DOWN", "no active InfiniBand or RoCE port"),
        ("hfi1_0", "1: CA", "4: ACTIVE", "no active InfiniBand or RoCE port"),
        ("efa_0", "7: unspecified", "4: ACTIVE", "no active InfiniBand or RoCE port"),
    ],
)
def test_ucx_is_tried_for_infiniband_and_roce_alone(weft, ucx, nic, node_type, state, outcome):
    folder = f"/sys/class/infiniband/{nic}"
    script = f"""mount -t tmpfs none /sys/class && mkdir -p {folder}/ports/1 &&
        echo '{node_type}' >{folder}/node_type && echo '{state}' >{folder}/ports/1/state && $@"""
    command = ["unshare", "--mount", "sh", "-c", script, "sh", weft.command("weft"), "info"]
    env = {"WEFT_TRANSPORTS": "^ofi", "WEFT_UCX_LIBRARY": "libnothing.so"}
    choices = weft.run(*command, env=env).stdout.partition(f"\n  {nic}\n")[2].splitlines()
    assert outcome in next(line for line in choices if line.split()[0] == "ucx")


def test_ucx_does_not_wait_for_a_peer_that_has_left(weft, any_version):
    weft.mpiexec("-n", 2, weft.compile(PROGRAMS / "leave_early.c"), env=any_version)


def test_a_message_leaves_while_its_sender_computes(weft, ucx, tmp_path):
    program = weft.compile(PROGRAMS / "send_then_compute.c")
    weft.mpiexec("-n", 2, program, tmp_path / "received", env=ucx)
    assert (tmp_path / "received").exists()


def test_a_deadlock_stays_certain_beside_ucx_s_thread(weft, any_version):
    result = weft.mpiexec("-n", 2, weft.compile(THREADED_DEADLOCK), env=any_version, status=None)
    assert result.returncode != 0
    assert "deadlock" in result.stderr
    assert "suspected" not in result.stderr


@pytest.mark.heavy
def test_a_stopped_peer_is_reported_and_waited_for(weft, send_then_exit, ucx):
    env = {**ucx, "WEFT_UCX_TIMEOUT": 1}
    result = weft.mpiexec("-n", 2, send_then_exit, "stopped_late", 3000, env=env)
    assert result.stdout == "adieu\n"
    assert "still waiting for rank 1" in result.stderr


@pytest.mark.heavy
def test_the_death_of_another_job_is_an_error(weft, any_version):
    program, env = weft.compile(ROOT / "tests/system/dpm/dynamic.c"), any_version
    with weft.start(weft.command("mpiexec"), "-n", 2, program, "await_deaths", env=env) as server:
        weft.mpiexec("-n", 2, program, "die", server.stdout.readline(), env=env, status=137)
        assert server.wait(30) == 0
