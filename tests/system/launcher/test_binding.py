"""Which CPUs ranks get. Each test has two CPUs, and a network namespace that hides other jobs."""

import os

import pytest

from harness import unsupported

CPUS = sorted(os.sched_getaffinity(0))[:2]


@pytest.fixture
def masks(weft):
    """Runs a shell command, and gives the sets of CPUs that the ranks of ./show had, in order."""
    if len(CPUS) < 2 or weft.run("unshare", "-rn", "true", status=None).returncode != 0:
        unsupported("needs two CPUs and user namespaces")
    (weft.scratch / "show").write_text("grep Cpus_allowed: /proc/self/status\n")
    (weft.scratch / "show").chmod(0o755)
    both = ",".join(map(str, CPUS))
    environment = {
        "PATH": f"{weft.build}/bin:{os.environ['PATH']}",
        "HWLOC_SYNTHETIC": f"package:1 core:{CPUS[1] + 1} pu:1",
    }

    def run(command):
        result = weft.run(
            "unshare", "-rn", "taskset", "-c", both, "sh", "-c", command, env=environment
        )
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
    ],
)
def test_ranks_are_bound_when_they_fill_the_cpus_or_on_request(masks, options, expected):
    assert masks(f"mpiexec -l {options} ./show") == expected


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
