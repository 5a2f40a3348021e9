"""The TCP transport's settings, and its choice of rails between hosts made of namespaces."""

import os
import re
import socket

import pytest

from harness import ROOT

LOOPBACK = {"WEFT_TRANSPORTS": "self,tcp", "WEFT_TCP_INCLUDE": "lo"}
PAIR = "mpiexec --host node1,node2 $RAILS"
MIB = 1 << 20


@pytest.fixture(scope="module")
def rails(module_weft):
    return module_weft.compile(ROOT / "tests/system/transport/rails.c")


@pytest.fixture
def cluster(weft, rails):
    """Runs a script on node1. `both` runs a command on each host, with $n as the host's number."""
    if os.geteuid() != 0:
        pytest.skip("needs root")

    def run(options, script):
        path = f"{weft.build}/bin:{os.environ['PATH']}"
        env = {"PATH": path, "RAILS": rails, "WEFT_TRANSPORTS": "self,shm,tcp"}
        both = 'both() { n=1 sh -ec "$1"; ssh -n node2 "set -e; n=2; $1"; }'
        words = [
            ROOT / "tests/cluster/cluster",
            *options.split(),
            "--",
            "sh",
            "-ec",
            f"{both}\n{script}",
        ]
        return weft.run(*words, env=env)

    return run


def mebibytes_on_rails(cluster, options, script):
    result = cluster(options, f"{script}\ncat /sys/class/net/rail*/statistics/tx_bytes")
    assert result.stderr == ""
    return [int(line) / MIB for line in result.stdout.split()]


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("tcp_include=nosuch0", "matches nothing on .* lo \\(127.0.0.1\\)"),
        ("tcp_exclude=10.0.0.0/40", 'tcp_exclude has "10.0.0.0/40"'),
        ("tcp_ports=9-1", "not a range of ports"),
        ("tcp_ports=70000", "not a range of ports"),
    ],
)
def test_a_bad_setting_is_named(weft, rails, setting, message):
    result = weft.mpiexec("--set", setting, "-n", 1, rails, 1, env=LOOPBACK, status=None)
    assert result.returncode != 0
    assert re.search(message, result.stderr)


def test_a_port_in_use_is_named(weft, rails):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        env = {**LOOPBACK, "WEFT_TCP_PORTS": taken.getsockname()[1]}
        result = weft.mpiexec("-n", 1, rails, 1, env=env, status=None)
    assert "tcp_ports needs a free one for each rank" in result.stderr


def test_ranks_of_one_host_use_one_rail(weft, rails):
    result = weft.mpiexec("-n", 3, rails, 2, env={**LOOPBACK, "WEFT_VERBOSE": "on"})
    assert re.findall("through tcp, (.*)", result.stderr) == ["to 127.0.0.1"] * 6


@pytest.mark.heavy
def test_a_host_with_only_loopback(weft, rails):
    if os.geteuid() != 0:
        pytest.skip("needs root")
    script = f"ip link set lo up; {weft.command('mpiexec')} -v -n 2 {rails} 1"
    env = {"WEFT_TRANSPORTS": "self,tcp", "WEFT_TCP_PORTS": "40000-40001"}
    assert "to 127.0.0.1" in weft.run("unshare", "--net", "sh", "-ec", script, env=env).stderr


@pytest.mark.heavy
def test_shares_follow_the_real_speeds(cluster):
    slow, fast = mebibytes_on_rails(cluster, "--rails 2 --rate 50,200", f"{PAIR} 16")
    assert fast > 1.5 * slow > 1


@pytest.mark.heavy
def test_many_ranks_connect_at_once_on_many_rails(cluster):
    script = "mpiexec --host node1:3,node2:3 --map-by node $RAILS 4"
    assert min(mebibytes_on_rails(cluster, "--rails 3 --rate 200", script)) > 0.5


@pytest.mark.heavy
def test_interfaces_can_be_chosen(cluster):
    script = (
        f"WEFT_TCP_INCLUDE='rail[01],10.77.2.0/24' WEFT_TCP_EXCLUDE=RAIL0,10.77.2.0/30 {PAIR} 4"
    )
    shares = mebibytes_on_rails(cluster, "--rails 4", script)
    assert [share > 0.5 for share in shares] == [False, True, False, False]


@pytest.mark.heavy
def test_ipv6_alone_and_beside_ipv4(cluster):
    script = f"""both 'ip -4 address flush rail1; ip address add fd77::$n/64 dev rail1 nodad'
        WEFT_TCP_INCLUDE=fd77::/64 {PAIR} 8
        {PAIR} 8"""
    old, new = mebibytes_on_rails(cluster, "--rails 2 --rate 200", script)
    assert new > 9
    assert old > 1


@pytest.mark.heavy
def test_addresses_that_lead_astray_are_dropped(cluster):
    """From node1, rail 1 swallows packets, and node2's address on rail 2 is rank 0's own port."""
    script = f"""both 'ip neighbour add 10.77.1.$((3 - n)) lladdr 02:00:00:00:00:99 dev rail1'
        both 'ip address add 10.77.2.$((3 - n))/32 dev rail2'
        WEFT_TCP_PORTS=40000 WEFT_TCP_TIMEOUT=1000 {PAIR} 4"""
    shares = mebibytes_on_rails(cluster, "--rails 3 --decoy", script)
    assert [share > 0.5 for share in shares] == [True, False, False]


@pytest.mark.heavy
def test_an_unreachable_peer_is_named_with_the_addresses(cluster):
    script = f"""both 'ip neighbour add 10.77.1.$((3 - n)) lladdr 02:00:00:00:00:99 dev rail1'
        both 'ip route add unreachable 10.77.2.$((3 - n))'
        ! WEFT_TCP_EXCLUDE=rail0 WEFT_TCP_TIMEOUT=1 {PAIR} 1"""
    assert re.search(
        r"node\d cannot reach port \d+ of node(\d), having tried "
        r"10.77.1.\1 \(no answer\), 10.77.2.\1 \(No route to host\)",
        cluster("--rails 3", script).stderr,
    )


@pytest.mark.heavy
def test_a_source_address_without_a_way_back_is_replaced(cluster):
    """Each host has the other in a subnet of rail 2, but only their routes over rail 1 work."""
    script = f"""both 'ip address add 10.9.$n.1/24 dev rail1
            ip address add 10.9.$((3 - n)).9/24 dev rail2
            ip route add 10.9.$((3 - n)).1 dev rail1 src 10.9.$n.1
            ip route add blackhole 10.9.$n.9'
        WEFT_TCP_INCLUDE=10.9.0.0/16 WEFT_TCP_TIMEOUT=1 {PAIR} 4"""
    shares = mebibytes_on_rails(cluster, "--rails 3", script)
    assert [share > 0.5 for share in shares] == [False, True, False]


HALF_A_BUFFER = """
#include "messages.h"
#include <sys/mman.h>
int main(int argc, char **argv)
{
    enum { HALF = 2 << 20 };
    join_ring(MPI_THREAD_SINGLE);
    char *buffer = mmap(0, 2 * HALF, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (int round = 0; round <= atoi(argv[argc - 1]); round++) {
        if (rank == atoi(argv[1]) && round == atoi(argv[argc - 1]))
            mprotect(buffer + HALF + HALF / 2, HALF / 2, PROT_NONE);
        if (rank == 0)
            MPI_Send(buffer, 2 * HALF, MPI_BYTE, 1, 0, WORLD);
        else
            MPI_Recv(buffer, 2 * HALF, MPI_BYTE, 0, 0, WORLD, MPI_STATUS_IGNORE);
    }
    return MPI_Finalize();
}"""


@pytest.mark.parametrize(
    ("culprit", "words"), [(0, "to rank 1 cannot be read"), (1, "from rank 0 cannot be written")]
)
def test_a_bad_buffer_is_not_blamed_on_the_network(weft, culprit, words):
    program = weft.compile(HALF_A_BUFFER)
    said = weft.mpiexec("-n", 2, program, culprit, 0, env=LOOPBACK, status=1).stderr
    assert f"rank {culprit}: the buffer of a message {words}" in said
    assert "network" not in said


@pytest.mark.plain
@pytest.mark.parametrize("culprit", [0, 1])
def test_a_bad_buffer_in_shared_memory_crashes_its_own_rank(weft, culprit):
    """Single copy and fragments take turns in the first rounds."""
    program = weft.compile(HALF_A_BUFFER)
    env = {"WEFT_TRANSPORTS": "self,shm"}
    for rounds in range(6):
        said = weft.mpiexec("-n", 2, program, culprit, rounds, env=env, status=139).stderr
        assert f"rank {1 - culprit}" not in said
        assert f"rank {culprit}" in said


@pytest.mark.heavy
def test_the_backlog_follows_somaxconn(weft):
    if os.geteuid() != 0:
        pytest.skip("needs root")
    program = weft.compile(
        "#include <mpi.h>\n#include <stdlib.h>\n"
        'int main(void) { MPI_Init(0, 0); return system("ss -Hltn") || MPI_Finalize(); }'
    )
    script = 'ip link set lo up; echo 20000 >/proc/sys/net/core/somaxconn; "$0"'
    listener = weft.run("unshare", "-n", "sh", "-ec", script, program, env=LOOPBACK).stdout
    assert listener.split()[2] == "20000"


@pytest.mark.parametrize("transport", ["shm", "tcp"])
def test_a_forked_child_hides_no_death_from_a_connected_job(weft, transport):
    program = weft.compile(ROOT / "tests/system/transport/surviving_child.c")
    env = LOOPBACK | {"WEFT_TRANSPORTS": f"self,{transport}"}
    with (
        weft.start(program, env=env) as server,
        weft.start(program, server.stdout.readline(), env=env),
    ):
        assert server.wait(30) == 0, server.stderr.read()
        (weft.scratch / "seen").touch()
