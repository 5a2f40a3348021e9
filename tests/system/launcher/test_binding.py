"""Which CPUs ranks get. Each test has two CPUs, and a network namespace that hides other jobs."""

import os
import re

import pytest

from harness import unsupported

CPUS = sorted(os.sched_getaffinity(0))[:2]
FIXED = "WEFT_BINDING_MONITOR=off"  # on a loaded machine, even ./show may be released


@pytest.fixture
def masks(weft):
    """Runs a shell command, and gives the sets of CPUs that the ranks of ./show had, in order."""
    unshare = ["unshare", "-rn" if os.geteuid() else "-n"]
    if len(CPUS) < 2 or weft.run(*unshare, "true", status=None).returncode != 0:
        unsupported("needs two CPUs and user namespaces")
    (weft.scratch / "show").write_text("grep Cpus_allowed: /proc/self/status\n")
    (weft.scratch / "show").chmod(0o755)
    both = ",".join(map(str, CPUS))
    environment = {
        "PATH": f"{weft.build}/bin:{os.environ['PATH']}",
        "HWLOC_SYNTHETIC": f"package:1 core:{CPUS[1] + 1} pu:1",
    }

    def run(command):
        result = weft.run(*unshare, "taskset", "-c", both, "sh", "-c", command, env=environment)
        lines = sorted(result.stdout.splitlines())
        numbers = [int(line.split()[-1].replace(",", ""), 16) for line in lines]
        return [{i for i, cpu in enumerate(CPUS) if number >> cpu & 1} for number in numbers]

    return run


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("-n 1", [{0, 1}]),
        ("-n 2", [{0}, {1}]),
        ("-n 3", [{0, 1}] * 3),
        ("-n 2 --bind-to none", [{0, 1}] * 2),
        ("-n 1 --bind-to core", [{0}]),
        ("-n 3 --bind-to core", [{0}, {1}, {0}]),
        ("-n 2 --bind-to socket", [{0, 1}] * 2),
        ("-n 1 --map-by core:PE=2", [{0, 1}]),
        ("-n 3 -bind-to rr", [{0}, {1}, {0}]),
        (f"-n 2 -bind-to user:{CPUS[-1]},{CPUS[0]}", [{1}, {0}]),
        (f"-n 2 --cpu-set {CPUS[-1]}", [{1}] * 2),
    ],
)
def test_ranks_are_bound_when_they_fill_the_cpus_or_on_request(masks, options, expected):
    assert masks(f"{FIXED} mpiexec -l {options} ./show") == expected


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("-n 1 --bind-to core", "-n 1 --bind-to core", [{1}]),
        ("-n 1 --bind-to core", "-n 2", [{0, 1}] * 2),
        ("-n 2", "-n 1 --bind-to core", [{0, 1}]),
    ],
)
def test_a_second_job_keeps_off_the_cores_of_the_first(masks, first, second, expected):
    holder = "echo started; until test -e done; do sleep 0.01; done"
    command = (
        f"mpiexec {first} sh -c '{holder}' | (read a; mpiexec {second} ./show; touch done; cat >&2)"
    )
    assert masks(command) == expected


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ("OMP_NUM_THREADS=1", [{0}, {1}]),
        ("OMP_NUM_THREADS=4", [{0, 1}] * 2),
        ("OMP_NUM_THREADS=1,2", [{0, 1}] * 2),
        ("OMP_NUM_THREADS=4 OMP_PROC_BIND=close", [{0}, {1}]),
        ("OMP_NUM_THREADS=many", [{0}, {1}]),
        ("SLURM_CPUS_PER_TASK=2", [{0}, {1}]),
    ],
)
def test_ranks_whose_threads_do_not_fit_are_unbound(masks, variables, expected):
    assert masks(f"{FIXED} {variables} mpiexec -l -n 2 ./show") == expected


def test_jobs_that_start_at_once_never_bind_to_the_same_cpu(masks):
    rank = "./show; touch $$.ran; until test $(ls *.ran | wc -l) = 6; do sleep 0.01; done"
    found = masks(f"for job in a b c; do {FIXED} mpiexec -n 2 sh -c '{rank}' & done; wait")
    assert sorted(map(sorted, found)) == [[0], *[[0, 1]] * 4, [1]]


# Rank 0 computes in so many threads until they may all use both CPUs.
COMPUTE = r"""
#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <unistd.h>
static void *compute(void *unused) {
    cpu_set_t cpus[8];
    do
        sched_getaffinity(0, sizeof cpus, cpus);
    while (CPU_COUNT_S(sizeof cpus, cpus) < 2);
    return unused;
}
int main(int argc, char **argv) {
    pthread_t threads[8];
    int count = atoi(getenv("PMI_RANK")) == 0 ? atoi(argv[argc - 1]) : 0;
    alarm(30);
    for (int i = 0; i < count; i++)
        pthread_create(&threads[i], NULL, compute, NULL);
    for (int i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
    return count ? system("./show") != 0 : 0;
}
"""


def test_a_rank_with_more_busy_threads_than_cpus_is_released(weft, masks):
    assert masks(f"mpiexec -n 2 sh -c '{weft.compile(COMPUTE)} 4; exit'") == [{0, 1}]


def test_a_rank_whose_cpu_has_other_work_is_released(weft, masks):
    other = f"taskset -c {CPUS[0]} timeout 40 sh -c 'while :; do :; done'"
    command = f"{other} & mpiexec -n 2 {weft.compile(COMPUTE)} 1; ended=$?; kill $!; exit $ended"
    assert masks(command) == [{0, 1}]


# Computes until it may use so many CPUs, or for so many seconds.
AWAIT_CPUS = r"""
#include <sched.h>
#include <stdlib.h>
#include <time.h>
int main(int argc, char **argv) {
    cpu_set_t cpus[8];
    time_t end = time(NULL) + atoi(argv[argc - 1]);
    do
        sched_getaffinity(0, sizeof cpus, cpus);
    while (CPU_COUNT_S(sizeof cpus, cpus) != atoi(argv[1]) && time(NULL) < end);
    return 0;
}
"""


@pytest.mark.heavy  # so that no other test runs meanwhile
def test_oversubscribed_ranks_are_bound_only_while_they_use_all_cpus(weft, masks):
    """Then two ranks of one CPU go on alone. The first of those to be released ends the job."""
    program = weft.compile(AWAIT_CPUS)
    rank = f"""{program} 1 10; ./show; touch $PMI_RANK.bound
        until test $(ls *.bound | wc -l) = 4; do :; done
        case $PMI_RANK in 0|3) {program} 2 20; echo released $(./show); exit 3;; esac"""
    found = masks(f"mpiexec -l -n 4 sh -c '{rank}' >log; grep -v released log")
    if {0, 1} in found:
        unsupported("other work keeps the CPUs busy")
    assert found in ([{0}, {1}, {1}, {0}], [{1}, {0}, {0}, {1}])
    assert masks("grep -m 1 released log") == [{0, 1}]


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("variable", "other_work"),
    [("", 2), ("OMP_NUM_THREADS=2", 0), ("OMP_PROC_BIND=close", 0), (FIXED, 0)],
)
def test_they_stay_unbound_beside_other_work_or_threads(weft, masks, variable, other_work):
    program = weft.compile(AWAIT_CPUS)
    job = f"{variable} mpiexec -n 3 sh -c '{program} 1 2; ./show'"
    assert masks(f"{program} 0 3 & " * other_work + f"{job} && wait") == [{0, 1}] * 3


@pytest.mark.parametrize("variable", ["OMP_PROC_BIND=close", "KMP_AFFINITY=compact"])
def test_a_rank_whose_openmp_binds_threads_is_never_released(weft, masks, variable):
    """An OpenMP that started meanwhile would bind to the other ranks' CPUs."""
    rank = f"timeout 0.7 {weft.compile(COMPUTE)} 4; ./show"
    assert masks(f"{variable} mpiexec -l -n 2 sh -c '{rank}'") == [{0}, {1}]


def test_a_process_that_took_all_cpus_keeps_them_after_a_release(weft, masks):
    wide = f'taskset -c {CPUS[0]},{CPUS[1]} sh -c "sleep 6; ./show"'
    rank = f"test $PMI_RANK = 1 && exit; {wide} & {weft.compile(COMPUTE)} 4; wait"
    assert masks(f"mpiexec -n 2 sh -c '{rank}'") == [{0, 1}] * 2


SERVER = "package:2 [numa] l3:2 core:4 pu:2"


def placed(weft, options, **variables):
    """Each rank's CPUs on a synthetic host, where core N has CPUs 2N and 2N + 1."""
    environment = {"WEFT_SYNTHETIC_TOPOLOGY": SERVER, **variables}
    result = weft.mpiexec("--report-bindings", *options.split(), "true", env=environment)
    lists = re.findall(r"synthetic CPUs? (\S+)|unbound", result.stderr)
    ends = [(cpus.split(",")[0], cpus.split(",")[-1]) for cpus in lists]
    return " ".join(first if first == last else f"{first}-{last}" for first, last in ends)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("-n 2", "0-15 16-31"),
        ("-n 4", "0-7 8-15 16-23 24-31"),
        ("-n 3 -x OMP_NUM_THREADS=2", "0-7 8-15 16-31"),
        ("-n 1 -env OMP_NUM_THREADS 8 true : -n 4", "0-15 16-19 20-23 24-27 28-31"),
        ("-n 3 --bind-to core", "0-1 2-3 4-5"),
        ("-n 3 --bind-to hwthread", "0 1 2"),
        ("-n 2 --bind-to core:3", "0-5 6-11"),
        ("-n 4 --bind-to numa", "0-15 0-15 16-31 16-31"),
        ("-n 4 --map-by package --bind-to core", "0-1 8-9 16-17 24-25"),
        ("-n 2 --map-by socket:PE=3", "0-5 16-21"),
        ("--map-by ppr:2:socket", "0-7 8-15 16-23 24-31"),
        ("--map-by ppr:2:numa:PE=2", "0-3 4-7 16-19 20-23"),
        ("--map-by ppr:1:L3:pe=1:hwtcpus", "0 8 16 24"),
        ("--map-by ppr:2:package --rank-by span", "0-7 16-23 8-15 24-31"),
        ("--map-by ppr:1:l3cache --bind-to package", "0-15 0-15 16-31 16-31"),
        ("--npersocket 1", "0-15 16-31"),
        ("-n 4 --map-by socket --bind-to core --rank-by socket", "0-1 16-17 8-9 24-25"),
        ("-n 2 --cpus-per-proc 2", "0-3 4-7"),
        ("-n 2 --cpu-set 2-3,8-9", "4-7 16-19"),
        ("-n 3 --cpu-list 5,1 --bind-to cpu-list:ordered", "10-11 2-3 10-11"),
        ("-n 2 --map-by pe-list=3,6-7:ordered", "6-7 12-13"),
        ("-n 2 -bind-to user:4+5,9", "4-5 9"),
        ("-n 2 -bind-to l3cache:2", "0-15 16-31"),
        ("-n 2 -binding domain=4;order=compact", "0-3 4-7"),
        ("-n 2 --mca hwloc_base_binding_policy core", "0-1 2-3"),
        ("-n 2 -genv I_MPI_PIN_DOMAIN=omp -genv OMP_NUM_THREADS=6", "0-5 16-21"),
    ],
)
def test_placement_on_a_server(weft, options, expected):
    assert placed(weft, options) == expected


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({"I_MPI_PIN": "off", "I_MPI_PIN_DOMAIN": "core"}, " "),
        ({"I_MPI_PIN": 1, "I_MPI_PIN_DOMAIN": "cache3"}, "0-7 16-23"),
        ({"I_MPI_PIN_DOMAIN": "[0x0f,f00]"}, "0-3 8-11"),
        ({"I_MPI_PIN_PROCESSOR_LIST": "7,2-4"}, "7 2"),
        ({"I_MPI_PIN_PROCESSOR_LIST": "allcores:map=scatter"}, "0-1 16-17"),
        ({"I_MPI_PIN_PROCESSOR_EXCLUDE_LIST": "0-15"}, "16-23 24-31"),
        ({"HYDRA_BINDING": "core:2", "HYDRA_MAPPING": "socket"}, "0-3 16-19"),
        ({"OMPI_MCA_hwloc_base_binding_policy": "none"}, " "),
        ({"PRTE_MCA_rmaps_default_mapping_policy": "ppr:2:l3cache"}, "0-3 4-7"),
    ],
)
def test_the_variables_of_other_mpis_bind_unless_an_option_does(weft, variables, expected):
    assert placed(weft, "-n 2", **variables) == expected
    options = "-n 2 --map-by core --cpu-set 0-3 --bind-to hwthread"
    assert placed(weft, options, **variables) == "0 1"


@pytest.mark.parametrize(
    "text",
    [
        "rank 0=localhost slot=1:1-2\nrank 1=localhost slot=3\nrank 2=localhost slot=0:*\n",
        "\ufeff# ranks\r\n\r\nRANK 2 = +n0\tslot = 0:0-3;0:4-7  # all\r\n"
        "\trank\t1=127.0.0.1 slots=3\r\nrank 0=+n0 slot=9, 10",
    ],
)
def test_rankfiles_in_every_style(weft, text):
    (weft.scratch / "ranks").write_bytes(text.encode())
    assert placed(weft, "--rankfile ranks") == "18-21 6-7 0-15"
    assert placed(weft, "-n 2 --map-by rankfile:file=ranks") == "18-21 6-7"


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("rank 0=localhost slot=1", 2, "ranks:2: rank 0 has a line already"),
        ("rank 1=localhost slot=3-1", 2, "ranks:2: '3-1' is no list of cores"),
        ("rank 1=-oProxy", 2, "ranks:2: '-oProxy' is not a host"),
        ("localhost slots=2", 2, "ranks:2: the line is not understood"),
        ("rank 2=localhost", 2, "no line for rank 1"),
        ("rank 1=+n1", 2, "there is no host +n1"),
        ("rank 1=localhost slot=1:7-8", 1, "the list 1:7-8 names cores that the job does not have"),
    ],
)
def test_a_bad_rankfile_starts_nothing(weft, line, status, message):
    (weft.scratch / "ranks").write_text(f"rank 0=localhost slot=0\n{line}\n")
    environment = {"WEFT_SYNTHETIC_TOPOLOGY": SERVER}
    result = weft.mpiexec("-rf", "ranks", "echo", env=environment, status=status)
    assert message in result.stderr
    assert result.stdout == ""


def test_a_rank_learns_its_package_numa_node_and_cache(weft):
    environment = {"WEFT_SYNTHETIC_TOPOLOGY": SERVER}
    show = ["-l", "sh", "-c", "echo $_WEFT_PLACE"]
    lines = sorted(weft.mpiexec("-n", 3, *show, env=environment).stdout.splitlines())
    assert lines == ["[0] 0,0,0", "[1] 0,0,1", "[2] 1,1,-1"]


def test_cores_overlap_only_with_a_warning_or_leave(weft):
    def errors(*options):
        return weft.mpiexec(*options, "true", env={"WEFT_SYNTHETIC_TOPOLOGY": SERVER}).stderr

    assert "3 ranks on" in errors("-n", 3, "--bind-to", "core:6")
    assert "do not fit the 16" in errors("-n", 1, "--bind-to", "core:17")
    assert errors("-n", 4, "--bind-to", "core:4") == ""
    assert errors("-n", 17, "--bind-to", "core:overload-allowed") == ""
