"""Runs cases on contestants in turns. A case is SETTING:FAMILY/OPERATION/SIZE."""

import fnmatch
import itertools
import math
import os
import subprocess
import sys
import time
from collections.abc import Callable

from contestants import Contestant

RANKS = {"shm": 2, "four": 4, "crowd": 3 * len(os.sched_getaffinity(0)), "tcp": 2, "solo": 1}
JOB_SECONDS = 90

Times = dict[str, float]  # microseconds by contestant; infinite if it failed or was wrong
Rounds = list[Times]


def family_of(case: str) -> str:
    return case.partition("/")[0]


def matching(cases: list[str], patterns: list[str]) -> list[str]:
    """A pattern is a glob for whole parts of a name, such as `files` or `tcp:*/8B`."""

    def matches(case: str, pattern: str) -> bool:
        whole = f"/{case}/".replace(":", "/")
        return fnmatch.fnmatchcase(whole, f"*/{pattern.strip(':/')}/*".replace(":", "/"))

    for pattern in patterns:
        if not any(matches(case, pattern) for case in cases):
            sys.exit(f"No case matches {pattern}; --list names them.")
    return [case for case in cases if not patterns or any(matches(case, p) for p in patterns)]


def launch(
    who: Contestant, setting: str, ranks: int, names: list[str], seconds: float = JOB_SECONDS
) -> tuple[str, bool]:
    """The job's output, and whether it ended well."""
    variables = os.environ | who.variables | (who.over_tcp if setting == "tcp" else {})
    # Without a launcher, nothing binds the threads to one CPU.
    launcher = [] if setting == "solo" else [*who.launcher, "-n", str(ranks)]
    job = subprocess.run(
        ["timeout", "--kill-after=5", f"{seconds:.1f}", *launcher, *who.program, *names],
        env=variables,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=None if who.name == "Weft" or "BENCH_VERBOSE" in os.environ else subprocess.DEVNULL,
        text=True,
        errors="replace",
    )
    return job.stdout, job.returncode == 0


def time_start(who: Contestant, case: str) -> float:
    began = time.perf_counter()
    _, ended_well = launch(who, case.partition(":")[0], int(case.rpartition("/")[2]), [])
    return (time.perf_counter() - began) * 1e6 if ended_well else math.inf


def time_in_one_job(
    who: Contestant, cases: list[str], seconds: float = JOB_SECONDS
) -> tuple[dict[str, float], str | None]:
    """Of one setting. Gives the times of the cases that ended, and the case that ended the job."""
    setting = cases[0].partition(":")[0]
    names = [case.partition(":")[2] for case in cases]
    output, _ = launch(who, setting, RANKS[setting], names, seconds)
    times = {
        f"{setting}:{words[0]}": math.inf if words[1] == "wrong" else float(words[1])
        for words in map(str.split, output.splitlines())
        if len(words) == 2 and words[0] in names
    }
    return times, next((case for case in cases if case not in times), None)


def time_cases(who: Contestant, cases: list[str]) -> dict[str, float]:
    """Of one setting. After a case that ends the job, another job goes on with the next."""
    if family_of(cases[0]).endswith(":start"):
        return {case: time_start(who, case) for case in cases}
    times: dict[str, float] = {}
    while left := [case for case in cases if case not in times]:
        ended, fatal = time_in_one_job(who, left)
        times |= ended | ({fatal: math.inf} if fatal else {})
    return times


def play_family(cases: list[str], contestants: list[Contestant], rounds: int) -> dict[str, Rounds]:
    """Leaves out the rounds in which the CPUs moved, unless they did in all. The first contestant
    must be Weft with the C program."""

    def cache_line() -> float:
        return float(subprocess.check_output([*contestants[0].program, "--cache-line"]))

    playing = [who for who in contestants if cases[0].partition(":")[0] not in who.skips]
    failed: set[tuple[str, str]] = set()
    played: list[tuple[bool, dict[str, dict[str, float]]]] = []
    for number in range(rounds + 1):
        if number == rounds and 2 * sum(steady for steady, _ in played) > rounds:
            break
        probes, times = [cache_line()], {}
        first = number % len(playing)
        for who in playing[first:] + playing[:first]:
            left = [case for case in cases if (who.name, case) not in failed]
            times[who.name] = time_cases(who, left) if left else {}
            failed |= {(who.name, case) for case in left if times[who.name][case] == math.inf}
            probes.append(cache_line())
        played.append((max(probes) < 2 * min(probes), times))
    kept = [times for steady, times in played if steady] or [times for _, times in played]
    return {
        case: [
            {
                name: math.inf if (name, case) in failed else of_one[case]
                for name, of_one in times.items()
            }
            for times in kept
        ]
        for case in cases
    }


def play(cases: list[str], contestants: list[Contestant], rounds: int) -> dict[str, Rounds]:
    results: dict[str, Rounds] = {}
    for family, members in itertools.groupby(cases, family_of):
        began = time.perf_counter()
        results |= play_family(list(members), contestants, rounds)
        print(f"timed {family} in {time.perf_counter() - began:.0f} s", file=sys.stderr)
    return results


def middle_round(rounds: Rounds, ratio: Callable[[Times], float]) -> Times:
    """The one with the median ratio, or of two the lower."""
    return sorted(rounds, key=ratio)[(len(rounds) - 1) // 2]
