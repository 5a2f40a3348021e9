"""The ofi transport, on software providers and on simulated NICs."""

from pathlib import Path

import pytest

from harness import ROOT

PROGRAMS = Path(__file__).parent
PROVIDERS = ["tcp;ofi_rxm", "sockets"]
NICS = ["verbs", "cxi", "efa", "opx", "psm3"]
LOOPBACK = {"FI_TCP_IFACE": "lo", "FI_SOCKETS_IFACE": "lo"}


@pytest.fixture(scope="module")
def stale_registrations(module_weft):
    return module_weft.compile(PROGRAMS / "stale_registrations.c")


@pytest.fixture(scope="module")
def without_mpi(module_weft):
    return module_weft.compile(PROGRAMS / "plugin_without_mpi.c")


@pytest.fixture
def ofi(weft):
    if not (weft.build / "lib/weft/transports/libweft_ofi.so").exists():
        pytest.skip("libfabric's headers were missing when Weft was built")
    return {**LOOPBACK, "WEFT_TRANSPORTS": "self,ofi", "FI_PROVIDER": PROVIDERS[0]}


@pytest.fixture
def strict(weft, ofi):
    library = weft.program("libweft_strict_fabric.so")
    return {**ofi, "WEFT_OFI_LIBRARY": library, "WEFT_OFI_REGISTRATION": "native", **like("verbs")}


def like(nic):
    return {"STRICT_FABRIC": nic, "FI_PROVIDER": "cxi" if nic == "cxi" else None}


def run_plugin(weft, without_mpi, env, *cases, **options):
    plugin = weft.build / "lib/weft/transports/libweft_ofi.so"
    library = env.get("WEFT_OFI_LIBRARY", "libfabric.so.1")
    return weft.run(without_mpi, plugin, *cases, env={**env, "ofi_library": library}, **options)


@pytest.mark.parametrize("nic", ["verbs", "cxi"])
@pytest.mark.parametrize("cache_all", [None, "on"])
def test_peers_reach_only_what_a_transfer_needs(weft, strict, nic, cache_all):
    program = weft.compile(PROGRAMS / "exposed_memory.c")
    env = {**strict, **like(nic), "WEFT_REGISTRATION_CACHE_ALL": cache_all}
    weft.mpiexec("-n", 3, program, env=env)


@pytest.mark.plain
@pytest.mark.parametrize(("registration", "repeat"), [("native", "hit"), ("basic", "miss")])
def test_receive_buffers_stay_open_only_under_weft_s_keys(
    weft, stale_registrations, ofi, registration, repeat
):
    env = {**ofi, "WEFT_OFI_REGISTRATION": registration}
    result = weft.mpiexec("-n", 2, stale_registrations, "free_mem", "no_guards", env=env)
    assert result.stdout.split() == ["current", repeat, "current"]


@pytest.mark.parametrize("nic", ["verbs", "cxi"])
def test_offloaded_windows_follow_the_model(weft, strict, nic):
    program = weft.compile(ROOT / "tests/mpi/rma/rma_passive_model.c")
    weft.mpiexec("-n", 3, program, env={**strict, **like(nic)})


def test_libfabric_leaves_no_trace_in_the_process(weft, strict):
    program = weft.compile(PROGRAMS / "untouched_process.c")
    weft.run(program, env={**strict, "STRICT_FABRIC_MEDDLE": 1})


@pytest.mark.parametrize("registration", ["native", "Basic"])
@pytest.mark.parametrize("provider", PROVIDERS)
def test_ofi_moves_messages(weft, mixed, ofi, provider, registration):
    env = {**ofi, "FI_PROVIDER": provider, "WEFT_OFI_REGISTRATION": registration, "WEFT_VERBOSE": 1}
    assert f"through ofi, {provider} on lo" in weft.mpiexec("-n", 3, mixed, env=env).stderr


@pytest.mark.parametrize("nic", NICS)
def test_ofi_keeps_the_rules_of_hardware(weft, mixed, strict, nic):
    result = weft.mpiexec("-n", 3, mixed, env={**strict, **like(nic), "WEFT_VERBOSE": 1})
    assert "on card0" in result.stderr
    assert "on card1" in result.stderr
    assert "xrc" not in result.stderr
    assert "unconfigured" not in result.stderr


@pytest.mark.parametrize("nic", NICS)
def test_atomics_and_flushes_keep_the_rules_of_hardware(weft, without_mpi, strict, nic):
    env = {**strict, **like(nic), "STRICT_FABRIC_CALM": 1}
    run_plugin(weft, without_mpi, env, "atomics", "pending_puts")


def test_a_refused_put_does_not_fail_later_flushes(weft, without_mpi, ofi):
    run_plugin(weft, without_mpi, {**ofi, "FI_PROVIDER": "sockets"}, "flush", "atomics")


def test_an_atomic_that_the_provider_forgets_fails_the_peer(weft, without_mpi, strict):
    env = {**strict, "STRICT_FABRIC_CALM": 1, "STRICT_FABRIC_FORGETFUL": 1, "ofi_timeout": 1}
    result = run_plugin(weft, without_mpi, env, "atomics", status=1)
    assert "an access to its memory has not completed" in result.stderr


def test_a_nic_without_atomics_is_used(weft, send_then_exit, strict):
    env = {**strict, "STRICT_FABRIC_NO_ATOMICS": 1}
    assert weft.mpiexec("-n", 2, send_then_exit, env=env).stdout == "adieu\n"


def test_an_error_of_efa_s_own_is_reported_and_ends_nothing(weft, send_then_exit, strict):
    env = {**strict, **like("efa"), "STRICT_FABRIC_OWN_ERROR": 1}
    result = weft.mpiexec("-n", 2, send_then_exit, "sender", 200, env=env)
    assert result.stdout == "adieu\n"
    assert "a packet may have been lost by efa on card" in result.stderr


def test_rxd_is_taken_only_by_name(weft, send_then_exit, strict):
    env = {**strict, "STRICT_FABRIC_NO_IPOIB": 1, "WEFT_VERBOSE": 1}
    result = weft.mpiexec("-n", 2, send_then_exit, env=env, status=None)
    assert result.returncode != 0
    assert "give it an IP address (IPoIB)" in result.stderr
    result = weft.mpiexec("-n", 2, send_then_exit, env={**env, "FI_PROVIDER": "verbs;ofi_rxd"})
    assert "verbs;ofi_rxd on card0" in result.stderr


def test_libfabric_s_variables_are_the_user_s_to_set(weft, send_then_exit, strict):
    env = {**strict, "FI_UNIVERSE_SIZE": 1024}
    result = weft.mpiexec("-n", 2, send_then_exit, env=env, status=None)
    assert "did not open: Invalid argument" in result.stderr


@pytest.mark.parametrize(("nic", "names"), [("verbs", " other, CARD1 "), ("efa", "device1")])
def test_ofi_uses_only_the_named_nics(weft, send_then_exit, strict, nic, names):
    env = {**strict, **like(nic), "WEFT_OFI_CARDS": names, "WEFT_VERBOSE": 1}
    result = weft.mpiexec("-n", 2, send_then_exit, env=env)
    assert "on card0" not in result.stderr
    assert "on card1" in result.stderr


def test_a_failed_send_is_reported(weft, stale_registrations, strict):
    env = {**strict, "STRICT_FABRIC_CUT": 1, "WEFT_OFI_CARDS": "card0"}
    result = weft.mpiexec("-n", 2, stale_registrations, "munmap", env=env, status=None)
    assert result.returncode != 0
    assert "sending by verbs;ofi_rxm on card0 failed: Input/output error" in result.stderr


@pytest.mark.parametrize("registration", ["native", "basic"])
def test_ofi_admits_only_the_secret_and_the_key(weft, without_mpi, ofi, registration):
    env = {**ofi, "FI_PROVIDER": "sockets", "ofi_registration": registration}
    run_plugin(weft, without_mpi, env, "slow_lookup")
    run_plugin(weft, without_mpi, env, "forged_frames", "get_and_put", "wrong_key")


@pytest.mark.parametrize(
    ("settings", "advice"),
    [
        ({"WEFT_OFI_LIBRARY": "libnothing.so"}, "install libfabric"),
        ({"FI_PROVIDER": "nothing"}, "check FI_PROVIDER"),
        ({"WEFT_OFI_CARDS": "nothing"}, "no NIC that ofi_cards names"),
    ],
)
def test_ofi_says_why_it_cannot_start(weft, mixed, ofi, settings, advice):
    result = weft.mpiexec("-n", 2, mixed, env={**ofi, **settings}, status=None)
    assert result.returncode != 0
    assert advice in result.stderr


@pytest.mark.heavy
def test_ofi_is_chosen_for_a_nic_and_not_for_software(weft, without_mpi, strict):
    with_nic = "mount -t tmpfs none /sys/class && mkdir -p /sys/class/infiniband/mlx5_0 && $@"
    command = ["unshare", "--mount", "sh", "-c", with_nic, "sh", without_mpi]
    command.append(weft.build / "lib/weft/transports/libweft_ofi.so")
    weft.run(*command, env={**strict, "ofi_library": strict["WEFT_OFI_LIBRARY"]})
    result = weft.run(*command, env={**strict, "ofi_library": "libfabric.so.1"}, status=1)
    assert "only software providers" in result.stderr


@pytest.mark.parametrize("provider", PROVIDERS)
def test_ofi_does_not_wait_for_a_peer_that_has_left(weft, ofi, provider):
    program = weft.compile(PROGRAMS / "leave_early.c")
    weft.mpiexec("-n", 2, program, env={**ofi, "FI_PROVIDER": provider})


@pytest.mark.parametrize("busy", [None, 1])
def test_ofi_does_not_wait_on_any_rail_for_a_peer_that_has_left(weft, strict, busy):
    env = {**strict, "STRICT_FABRIC_BUSY": busy}
    weft.mpiexec("-n", 2, weft.compile(PROGRAMS / "leave_early.c"), env=env)


def test_an_injected_message_leaves_while_the_sender_computes(weft, strict, tmp_path):
    program = weft.compile(PROGRAMS / "send_then_compute.c")
    env = {**strict, **like("cxi"), "STRICT_FABRIC_LAZY": 1, "WEFT_OFI_CARDS": "card0"}
    weft.mpiexec("-n", 2, program, tmp_path / "received", env=env)
    assert (tmp_path / "received").exists()


def test_a_lost_packet_fails_the_peer(weft, send_then_exit, strict):
    env = {**strict, "STRICT_FABRIC_DROP": "adieu", "WEFT_OFI_TIMEOUT": 2}
    result = weft.mpiexec("-n", 2, send_then_exit, env=env, status=None)
    assert result.returncode != 0
    assert "no contact with rank 0: packets that it sent have not come" in result.stderr


def test_a_failed_flush_is_reported_at_once(weft, send_then_exit, strict):
    env = {**strict, "STRICT_FABRIC_NO_ACKS": 1, "WEFT_OFI_CARDS": "card0", "WEFT_OFI_TIMEOUT": 0}
    result = weft.mpiexec("-n", 2, send_then_exit, env=env, status=None)
    assert "may lack messages: sending by verbs;ofi_rxm on card0 failed" in result.stderr


def test_a_sender_stays_until_an_overtaken_packet_has_arrived(weft, send_then_exit, strict):
    env = {**strict, "STRICT_FABRIC_LATE": "adieu"}
    assert weft.mpiexec("-n", 2, send_then_exit, env=env).stdout == "adieu\n"


@pytest.mark.parametrize("thread", ["on", "off"])
def test_a_peer_that_cannot_be_reached_is_failed(weft, send_then_exit, strict, thread):
    env = {**strict, "STRICT_FABRIC_NO_ROUTE": 1, "WEFT_OFI_TIMEOUT": 1}
    env["WEFT_PROGRESS_THREAD"] = thread
    result = weft.mpiexec("-n", 2, send_then_exit, env=env, status=None)
    assert result.returncode != 0
    assert "it has not answered by verbs;ofi_rxm on card" in result.stderr


@pytest.mark.parametrize(
    ("who", "thread", "limit"),
    [("receiver", "on", 3), ("between_sessions", "on", 2), ("receiver", "off", 1)],
)
def test_a_peer_that_computes_is_not_failed(weft, send_then_exit, ofi, who, thread, limit):
    env = {**ofi, "WEFT_PROGRESS_THREAD": thread, "WEFT_OFI_TIMEOUT": limit}
    result = weft.mpiexec("-n", 2, send_then_exit, who, 1000 * (limit + 1), env=env)
    assert result.stdout == "adieu\n"


@pytest.mark.parametrize("who", ["stopped_early", "stopped_late"])
def test_a_stopped_peer_is_reported_and_waited_for(weft, send_then_exit, ofi, who):
    result = weft.mpiexec("-n", 2, send_then_exit, who, 5000, env={**ofi, "WEFT_OFI_TIMEOUT": 1})
    assert result.stdout == "adieu\n"
    assert "still waiting for rank 1" in result.stderr
    assert "may lack" not in result.stderr


def test_a_dead_job_is_told_from_a_stopped_one(weft, ofi):
    program, env = weft.compile(ROOT / "tests/system/dpm/dynamic.c"), {**ofi, "WEFT_OFI_TIMEOUT": 1}
    with weft.start(weft.command("mpiexec"), "-n", 2, program, "await_deaths", env=env) as server:
        weft.mpiexec("-n", 2, program, "die", server.stdout.readline(), env=env, status=137)
        assert server.wait(30) == 0


def test_a_rank_learns_of_a_dead_job_from_another_rank(weft, ofi):
    program = weft.compile(PROGRAMS / "late_contact.c")
    env = {**ofi, "WEFT_OFI_TIMEOUT": 1, "WEFT_PROGRESS_THREAD": "off"}
    with weft.start(weft.command("mpiexec"), "-n", 4, program, env=env) as server:
        weft.mpiexec("-n", 2, program, server.stdout.readline(), env=env, status=137)
        assert server.wait(30) == 0


def test_a_revocation_ends_though_unconnected_peers_have_exited(weft, ofi):
    program = weft.compile(PROGRAMS / "late_revocation.c")
    weft.mpiexec("-n", 8, program, env={**ofi, "WEFT_OFI_TIMEOUT": 0})


def test_a_rank_wakes_though_the_provider_does_not_tell(weft, send_then_exit, strict):
    env = {**strict, "STRICT_FABRIC": "psm3", "WEFT_DEADLOCK": "off"}
    assert weft.mpiexec("-n", 2, send_then_exit, "sender", 2500, env=env).stdout == "adieu\n"


def test_a_nic_s_own_provider_comes_before_psm3(weft, send_then_exit, strict):
    env = {**strict, "STRICT_FABRIC_ALSO_PSM3": 1, "WEFT_VERBOSE": 1}
    assert "psm3" not in weft.mpiexec("-n", 2, send_then_exit, env=env).stderr
    chosen = weft.mpiexec("-n", 2, send_then_exit, env={**env, "STRICT_FABRIC": "psm3"}).stderr
    assert "psm3 on card1" in chosen
    assert "autoselect" not in chosen


def test_libfabric_is_not_loaded_unless_it_is_needed(weft, mixed, ofi):
    env = {**ofi, "WEFT_TRANSPORTS": None, "LD_DEBUG": "files"}
    loaded = weft.mpiexec("-n", 2, mixed, env=env).stderr
    assert "libweft_ofi.so" in loaded
    assert "libfabric" not in loaded


def test_info_starts_ofi_outside_a_job(weft, ofi):
    assert "ofi    usable" in weft.run(weft.command("weft"), "info", env=ofi).stdout


@pytest.mark.parametrize("provider", PROVIDERS)
def test_a_finalized_process_still_confirms_packets(weft, ofi, provider):
    program = weft.compile(PROGRAMS / "late_flush.c")
    result = weft.run(program, env={**ofi, "FI_PROVIDER": provider})
    assert result.stdout == "child done\n"


def test_a_session_that_outlives_the_world_still_confirms_packets(weft, ofi):
    program = weft.compile(PROGRAMS / "late_session_flush.c")
    weft.mpiexec("-n", 2, program, env={**ofi, "FI_PROVIDER": "sockets"})


@pytest.mark.parametrize("fault", ["CUT", "NO_ROUTE"])
def test_a_job_outlives_a_fault_of_ofi(weft, mixed, strict, fault):
    env = {**strict, f"STRICT_FABRIC_{fault}": 20, "WEFT_TRANSPORTS": "self,ofi,tcp"}
    result = weft.mpiexec("-n", 2, mixed, env={**env, "WEFT_FABRIC_STALL_TIME": 200})
    assert "nothing is lost" in result.stderr
