"""`weft doctor`, and what `weft info` says of NICs."""

import os
import re

import pytest

from harness import ROOT
from jobs import script

FIGURES = r" +\d+\.\d\d us +(\d+) MB/s"


@pytest.fixture
def doctor(weft):
    """A script stands in for ssh, and first runs the lines that are given for host b."""

    def run(*words, on_b=":", status=0, **settings):
        login = f'if [ "$1" = b ]; then {on_b}; fi; exec sh -c "$2"'
        env = {"WEFT_SSH": script(weft.scratch / "ssh", login), "WEFT_TCP_INCLUDE": "lo"}
        env["WEFT_TRANSPORTS"] = "self,tcp"
        return weft.run(
            weft.command("weft"), "doctor", *words, env={**env, **settings}, status=status
        )

    return run


@pytest.fixture
def ucx(weft):
    if not (weft.build / "lib/weft/transports/libweft_ucx.so").exists():
        pytest.skip("UCX's headers were missing when Weft was built")
    return {"WEFT_TRANSPORTS": "self,tcp,ucx", "UCX_TLS": "tcp", "UCX_NET_DEVICES": "lo"}


def test_healthy_hosts_have_no_problem(doctor):
    output = doctor("--host", "a:4,b:4").stdout
    assert re.search(r"^Launch +2 hosts in ", output, re.M)
    assert re.search(r"^Versions +all hosts: Weft \d", output, re.M)
    assert re.search(f"the job's own choice{FIGURES}", output)
    assert output.endswith("No problems were found.\n")


def test_one_host_is_surveyed(doctor):
    assert "not timed: name two hosts" in doctor().stdout


def test_a_host_that_does_not_start_is_a_problem(doctor):
    result = doctor("--host", "a,b", on_b="exit 255", status=1)
    assert "A job does not start on these hosts" in result.stdout
    assert re.search(r"\bb\b", result.stderr)


def test_a_host_that_hangs_is_a_problem(doctor):
    result = doctor("--host", "a,b", "--timeout", 1, on_b="exec sleep 50", status=1)
    assert "A job hangs as it starts" in result.stdout


def test_hosts_without_a_flag_are_refused(doctor):
    assert "weft doctor --host a,b" in doctor("a,b", status=2).stderr


def test_little_locked_memory_is_a_problem_for_a_fabric(doctor, ucx):
    output = doctor("--host", "a,b", on_b="ulimit -l 64", status=1, **ucx).stdout
    assert re.search(f"ucx lo{FIGURES}", output)
    assert ": 64 KiB of locked memory is too little for RDMA" in output


def test_info_says_which_transport_takes_a_nic(weft, ucx):
    env = {**ucx, "WEFT_TCP_INCLUDE": "lo"}
    listing = weft.run(weft.command("weft"), "info", env=env).stdout
    choices = re.search(r"^  lo\n((?:      .*\n)+)", listing, re.M)[1]
    assert "ucx    takes it" in choices
    assert "tcp    no: it is the loopback interface, or has no address" in choices


@pytest.fixture
def cluster(weft):
    if os.geteuid() != 0:
        pytest.skip("needs root")

    def run(options, commands, status):
        env = {"PATH": f"{weft.build}/bin:{os.environ['PATH']}", "WEFT_TRANSPORTS": "self,shm,tcp"}
        words = [ROOT / "tests/cluster/cluster", *options.split(), "--", "sh", "-ec", commands]
        return weft.run(*words, env=env, status=status).stdout

    return run


@pytest.mark.heavy
def test_each_rail_is_timed_alone(cluster):
    output = cluster("--rails 2 --rate 0,200 --decoy", "weft doctor --host node1,node2", 0)
    assert re.search(f"tcp rail0{FIGURES}", output)
    # The rail is shaped to 25 MB/s, which no load on the machine can raise.
    assert int(re.search(f"tcp rail1{FIGURES}", output)[1]) <= 40
    assert re.search("tcp docker0 +not timed: node2 has the same address", output)


@pytest.mark.heavy
def test_a_rail_that_drops_everything_is_named(cluster):
    cut = "ssh -n node2 tc qdisc replace dev rail1 root pfifo limit 0"
    output = cluster("--rails 2", f"{cut}; weft doctor --host node1,node2 --set tcp_timeout=1", 1)
    assert re.search(f"tcp rail0{FIGURES}", output)
    assert "A job over tcp rail1" in output.partition("Problems")[2]
