"""Which program becomes a rank, and what it is given: each runs as one job, or says why not."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from harness import ROOT
from jobs import column, read_lines, script, wait_for_state
from test_abi import BENCH_PEERS

SIZE = r"""
#include <mpi.h>
#include <stdio.h>
#include <unistd.h>
int main(int argc, char **argv) {
    int one = 1, sum;
    MPI_Init(&argc, &argv);
    MPI_Allreduce(&one, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    printf("%d\n", sum);
    fflush(stdout);
    if (argc > 1 && fork() == 0) pause();
    return MPI_Finalize();
}
"""
PMI_CLIENT = """
import os
rank, size = int(os.environ["PMI_RANK"]), int(os.environ["PMI_SIZE"])
server = os.fdopen(int(os.environ["PMI_FD"]), "r+b", buffering=0)
def ask(line):
    server.write(f"cmd={line}\\n".encode())
    return dict(word.split("=") for word in server.readline().decode().split())
ask("init pmi_version=1 pmi_subversion=1")
store = "kvsname=" + ask("get_my_kvsname")["kvsname"]
for turn in range(2):
    ask(f"put {store} key=k{rank} value={turn}-{rank}")
    ask("barrier_in")
    for other in range(size):
        assert ask(f"get {store} key=k{other}")["value"] == f"{turn}-{other}"
    ask("barrier_in")
assert ask(f"get {store} key=absent")["rc"] != "0"
print(ask(f"get {store} key=PMI_process_mapping")["value"])
ask("finalize")
"""
MANY_KILL_SOCKETS = r"""
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>
int main(void) {
    struct sockaddr_un address = {AF_UNIX, ""};
    int length = sprintf(address.sun_path + 1, "weft-kill-%.16s", getenv("_WEFT_CONTACT"));
    for (int i = 0; i < 5000; i++) {
        int connection = socket(AF_UNIX, SOCK_STREAM, 0);
        if (connect(connection, (struct sockaddr *)&address, length + 3) != 0) return 1;
        close(connection);
    }
}
"""


@pytest.fixture
def ssh(weft):
    """Keeps what each agent is sent in a file that has its host's name."""
    login = 'env -i PATH=/usr/bin:/bin CUDA_VISIBLE_DEVICES=3 sh -c "$2"'
    weft.environment["WEFT_SSH"] = script(weft.scratch / "ssh", f'tee "$1" | {login} | cat')


def test_a_forked_child_does_not_keep_the_next_program_out(weft):
    rank = ["sh", "-c", '"$0" fork; "$0"', weft.compile(SIZE)]
    assert weft.mpiexec("--set", "kill_grace=0", "-n", 2, *rank).stdout.split() == ["2"] * 4


def test_two_programs_at_once_are_refused(weft):
    rank = '"$0" stay | (read started; "$0")'
    result = weft.mpiexec("-n", 2, "sh", "-c", rank, weft.program("unit_bootstrap"), status=1)
    assert "runs two MPI programs at once" in result.stderr


@pytest.mark.parametrize("hosts", ["localhost:3", "localhost:1,a:2"])
def test_ranks_with_a_cleared_environment_make_one_job(weft, ssh, hosts):
    result = weft.mpiexec("--host", hosts, "env", "-i", weft.program("unit_bootstrap"))
    assert column(result.stdout, "rank") == list("012")
    assert column(result.stdout, "size") == list("333")


def test_a_child_with_a_cleared_environment_is_a_job_of_one(weft):
    cleared = ["/usr/bin/env", "-i", weft.program("unit_bootstrap")]
    result = weft.mpiexec("-n", 2, *cleared, "run", *cleared)
    assert sorted(column(result.stdout, "size")) == list("122")


def test_a_cleared_environment_joins_the_innermost_job(weft):
    inner = [weft.command("mpiexec"), "-n", 3, "env", "-i", weft.program("unit_bootstrap")]
    assert column(weft.mpiexec("-n", 2, *inner).stdout, "size") == ["3"] * 6


def test_a_child_behind_a_wrapper_is_a_job_of_one(weft):
    result = weft.mpiexec("-n", 2, "sh", "-c", '"$0" run "$0"; :', weft.program("unit_bootstrap"))
    assert sorted(column(result.stdout, "size")) == list("122")


@pytest.mark.parametrize(
    ("words", "mapping"),
    [
        ("-n 3", "(0,1,3)"),
        ("--host a:2,b:2,c:1 --set fan_out=1", "(0,2,2),(2,1,1)"),
        ("--host localhost,a -n 5 --map-by node", "(0,2,1)"),
    ],
)
def test_the_agent_serves_pmi(weft, ssh, words, mapping):
    result = weft.mpiexec(*words.split(), sys.executable, "-c", PMI_CLIENT)
    assert set(result.stdout.split()) == {f"(vector,{mapping})"}


@pytest.mark.parametrize("line", ["cmd=init pmi_version=3", "mcmd=spawn", "x" * 5000])
def test_a_request_that_cannot_be_served_is_named(weft, line):
    rank = 'echo "$0" >&$PMI_FD; exec sleep 99'
    assert "Weft cannot serve" in weft.mpiexec("bash", "-c", rank, line, status=1).stderr


def test_a_pmi2_request_that_cannot_be_served_is_named(weft):
    rank = r"printf 'cmd=init pmi_version=2\n17    cmd=name-publish;' >&$PMI_FD; exec sleep 99"
    assert "request 'name-publish' Weft" in weft.mpiexec("bash", "-c", rank, status=1).stderr


PMI2_CLIENT = r"""
#include "check.h"
#include <slurm/pmi2.h>
int main(int argc, char **argv) {
    int spawned, size, rank, application, length, found;
    char job[256], key[64], value[1024], expected[64];
    CHECK(PMI2_Init(&spawned, &size, &rank, &application) == 0 && !spawned);
    CHECK(PMI2_Job_GetId(job, sizeof job) == 0);
    if (argc > 1 && rank == 1) PMI2_Abort(1, argv[1]);
    sprintf(key, "k%d", rank);
    sprintf(value, "a=b; %d;", rank);
    CHECK(PMI2_KVS_Put(key, value) == 0 && PMI2_KVS_Fence() == 0);
    for (int other = 0; other < size; other++) {
        sprintf(key, "k%d", other);
        CHECK(PMI2_KVS_Get(job, PMI2_ID_NULL, key, value, sizeof value, &length) == 0);
        sprintf(expected, "a=b; %d;", other);
        CHECK_TEXT(value, expected);
    }
    CHECK(PMI2_KVS_Get(job, PMI2_ID_NULL, "absent", value, sizeof value, &length) != 0);
    CHECK(PMI2_Info_GetNodeAttr("absent", value, sizeof value, &found, 0) == 0 && !found);
    sprintf(key, "%d", rank);
    if (rank % 2 == 1) CHECK(PMI2_Info_PutNodeAttr("odd", key) == 0);
    CHECK(PMI2_Info_GetNodeAttr("odd", value, sizeof value, &found, 1) == 0 && found);
    CHECK_EQUAL(atoi(value), rank | 1);
    CHECK(PMI2_Info_GetJobAttr("PMI_process_mapping", value, sizeof value, &found) == 0 && found);
    puts(value);
    return PMI2_Finalize();
}
"""


@pytest.mark.heavy
def test_the_agent_serves_slurms_pmi2_library(weft, ssh):
    if not Path("/usr/include/slurm/pmi2.h").exists():
        pytest.skip("needs libpmi2")
    job = ["--host", "a:2,b:2", weft.compile(PMI2_CLIENT, "-lpmi2", mpi=False)]
    assert weft.mpiexec(*job).stdout.split() == ["(vector,(0,2,2))"] * 4
    assert "rank 1 aborts: why" in weft.mpiexec(*job, "why", status=1).stderr


def test_the_jobs_variables_pass_apptainers_cleanenv(weft):
    """The stand-in keeps only what Apptainer keeps then."""
    kept = "$(env | sed -n 's/^APPTAINERENV_\\([^ ]*\\)$/\\1/p')"
    runtime = script(weft.scratch / "apptainer", f'exec env -i {kept} "$@"')
    shown = "echo $PMI_RANK/$PMI_SIZE $WEFT_SPIN_TIME $WEFT_NAME_SCOPE $OTHER"
    env = {"OTHER": "x", "WEFT_NAME_SCOPE": "$(date)"}
    result = weft.mpiexec("-n", 2, "--set", "spin_time=7", runtime, "sh", "-c", shown, env=env)
    assert sorted(result.stdout.splitlines()) == ["0/2 7", "1/2 7"]


@pytest.mark.parametrize(("view", "is_kept"), [("", True), ("test() { false; }", False)])
def test_apptainer_gets_the_audit_library_only_if_it_is_bound(weft, view, is_kept):
    """The stand-in evaluates the variable as Apptainer does, in the container's view of files."""
    evaluate = r'''eval "echo \"$APPTAINERENV_LD_AUDIT\""'''
    runtime = script(weft.scratch / "apptainer", f"{view}\n{evaluate}")
    audit = f"{weft.build}/lib/weft/audit.so"
    assert weft.mpiexec("-n", 1, runtime).stdout.strip(":\n") == (audit if is_kept else "")
    assert weft.mpiexec("-n", 1, runtime, "--compat").stdout.strip() == audit


def renamed_copy(weft, compiler, soname):
    """A program with a private copy of a peer's library, as a wheel has."""
    try:
        shown = subprocess.check_output([compiler, "-show"], text=True).split()
    except FileNotFoundError:
        pytest.skip(f"needs {compiler}")
    library = Path(weft.run(compiler, f"-print-file-name={soname}").stdout.strip())
    name = soname.replace(".so", "_so")
    (weft.scratch / name).write_bytes(library.read_bytes().replace(soname.encode(), name.encode()))
    flags = [word for word in shown if word.startswith("-I")]
    return weft.compile(SIZE, *flags, weft.scratch / name, "-Wl,-rpath,$ORIGIN", mpi=False)


@pytest.mark.heavy
def test_a_private_mpich_runs_as_one_job(weft):
    program = renamed_copy(weft, "mpicc.mpich", "libmpich.so.12")
    result = weft.mpiexec("-n", 2, "sh", "-c", '"$0"; :', program, env={"UCX_TLS": "sm,self"})
    assert result.stdout.split() == ["2"] * 2


@pytest.mark.heavy
@pytest.mark.plain
def test_a_private_mpich_runs_on_several_hosts(weft):
    if os.geteuid() != 0:
        pytest.skip("needs root")
    program = built_on(weft, BENCH_PEERS / "mpich")
    job = [weft.command("mpiexec"), "--host", "node1:2,node2:2", "env", "-u", "LD_AUDIT", program]
    assert weft.run(ROOT / "tests/cluster/cluster", "--", *job).stdout.split() == ["4"] * 4


@pytest.mark.heavy
def test_a_private_open_mpi_does_not_run_alone(weft):
    program = renamed_copy(weft, "mpicc.openmpi", "libmpi.so.40")
    assert "has an Open MPI of its own" in weft.mpiexec("-n", 2, program, status=126).stderr
    assert "an Open MPI of its own" in weft.mpiexec("-n", 2, "env", program, status=126).stderr
    unseen = weft.mpiexec("-n", 2, "env", "-u", "LD_AUDIT", program, status=None)
    assert unseen.returncode != 0
    assert "1" not in unseen.stdout.splitlines()


def built_on(weft, peer):
    if not peer.exists():
        pytest.skip(f"needs {peer.name} 5")
    flags = [f"-I{peer}/include", f"{peer}/lib/libmpi.so", f"-Wl,-rpath,{peer}/lib"]
    return weft.compile(SIZE, *flags, mpi=False)


@pytest.mark.heavy
@pytest.mark.plain
def test_an_mpich_5_that_weft_cannot_see_runs_as_one_job(weft):
    hidden = ["env", "-u", "LD_AUDIT", "-u", "LD_LIBRARY_PATH", "UCX_TLS=sm,self"]
    program = built_on(weft, BENCH_PEERS / "mpich")
    assert weft.mpiexec("-n", 2, *hidden, program).stdout.split() == ["2"] * 2


@pytest.mark.heavy
@pytest.mark.plain
def test_an_open_mpi_5_that_weft_cannot_see_fails(weft):
    """Its own launcher still works inside a job."""
    peer = BENCH_PEERS / "openmpi"
    hidden = ["env", "-u", "LD_AUDIT", "-u", "LD_LIBRARY_PATH", "OMPI_MCA_btl=self,sm"]
    program = built_on(weft, peer)
    assert weft.mpiexec("-n", 1, *hidden, program).stdout == "1\n"
    result = weft.mpiexec("-n", 2, *hidden, program, status=None)
    assert result.returncode != 0
    assert "PMIx_Init failed" in result.stderr
    inner = [peer / "bin/mpirun", "--allow-run-as-root", "--oversubscribe", "-n", 2, program]
    assert weft.mpiexec(*hidden, *inner, ":", "true").stdout.split() == ["2"] * 2


@pytest.mark.parametrize(
    ("extra", "status", "message"),
    [("", 1, "never joined this job"), ("int ompi_mpi_comm_world;", 126, "an Open MPI of its own")],
)
def test_a_static_mpi_that_would_run_alone_fails(weft, extra, status, message):
    source = f"{extra} int PMPI_Init(void) {{ return 0; }} int main(void) {{ return PMPI_Init(); }}"
    program = weft.compile(source, "-static", mpi=False)
    assert message in weft.mpiexec("-n", 2, program, status=status).stderr
    weft.mpiexec("-n", 1, program)


@pytest.mark.parametrize("host", ["localhost", "a"])
@pytest.mark.parametrize(
    ("words", "expected"),
    [("-genvlist KEPT,ABSENT", "k|"), ("-envnone", "|"), ("-genvnone -x KEPT", "k|")],
)
def test_a_list_withholds_other_variables(weft, ssh, host, words, expected):
    show = ["sh", "-c", 'echo "$KEPT|$PRIVATE"']
    env = {"KEPT": "k", "PRIVATE": "a token"}
    assert weft.mpiexec("--host", host, *words.split(), *show, env=env).stdout == f"{expected}\n"
    assert host == "localhost" or b"a token" not in (weft.scratch / host).read_bytes()


def test_a_list_for_one_program_keeps_variables_from_its_hosts(weft, ssh):
    show = ["sh", "-c", "echo $PMI_RANK$PRIVATE"]
    words = ["--host", "a", "-envnone", *show, ":", "--host", "b", *show]
    assert sorted(weft.mpiexec(*words, env={"PRIVATE": "token"}).stdout.split()) == ["0", "1token"]
    assert b"token" not in (weft.scratch / "a").read_bytes()


def test_a_host_keeps_its_own_devices(weft, ssh):
    show, env = ["printenv", "CUDA_VISIBLE_DEVICES"], {"CUDA_VISIBLE_DEVICES": 0}
    assert weft.mpiexec("--host", "a", *show, env=env).stdout == "3\n"
    assert weft.mpiexec("--host", "a", "-x", show[1], *show, env=env).stdout == "0\n"


def test_the_environment_holds_only_the_agents_public_name_and_the_rank(weft):
    rank = "echo $_WEFT_CONTACT; read go"
    with weft.start(weft.command("mpiexec"), "sh", "-c", rank) as job:
        agent, rest = re.fullmatch(r"(.{16})(.*)\n", job.stdout.readline()).groups()
        assert f"@weft-agent-{agent}" in Path("/proc/net/unix").read_text()
        assert rest == "0" * 16


@pytest.mark.heavy
def test_another_user_is_not_given_the_secret(weft):
    """Unless that is what a rank of root has become."""
    if os.geteuid() != 0:
        pytest.skip("needs root")
    hello = """import os, socket, struct, sys
os.setuid(65534)
agent = socket.socket(socket.AF_UNIX)
agent.connect("\\0weft-agent-" + sys.argv[1][:16])
try:
    agent.send(struct.pack("<IIiiI", 0, 4, 0, 0, VERSION))
    print(bool(agent.recv(99)))
except ConnectionError:
    print(False)"""
    protocol = (ROOT / "src/bootstrap/launcher_protocol.h").read_text()
    hello = hello.replace("VERSION", re.search(r"PROTOCOL_VERSION = (\d+)", protocol)[1])
    rank = 'echo $_WEFT_CONTACT; read go; "$0" -c "$1" $_WEFT_CONTACT'
    with weft.start(weft.command("mpiexec"), "sh", "-c", rank, sys.executable, hello) as job:
        assert weft.run(sys.executable, "-c", hello, job.stdout.readline()).stdout == "False\n"
        assert job.communicate("go\n")[0] == "True\n"


def test_256_wrapped_ranks_fit_in_4096_open_files(weft):
    limits = 'ulimit -Sn 1024; ulimit -Hn 4096; exec "$@"'
    job = [weft.command("mpiexec"), "-n", 256, "sh", "-c", 'timeout 99 "$0"; :', weft.compile(SIZE)]
    assert weft.run("sh", "-c", limits, "sh", *job).stdout.split() == ["256"] * 256


def test_a_late_program_still_dies_with_the_agent(weft):
    """It follows more kill-on-close connections than the kernel queues."""
    many = weft.compile(MANY_KILL_SOCKETS, mpi=False)
    rank = ["sh", "-c", '"$0" && setsid "$1" stay; :', many, weft.program("unit_bootstrap")]
    with weft.start(weft.command("mpiexec"), "--timeout", 30, *rank) as job:
        (pid,) = column(read_lines(job, 1), "pid")
        job.kill()
        wait_for_state([pid], "Z")
