"""Device buffers on Weft and on Open MPI, in a time that no failure or slow case can stretch."""

import ctypes
import importlib.util
import itertools
import math
import os
import shutil
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import contest
import contestants
from contest import Rounds, Times
from contestants import SOURCES, Contestant

SHARED_PARTS = ["main", "trial", "cache_line", "messages", "reductions", "collectives", "windows"]
PROGRAM = [*(SOURCES / f"{part}.c" for part in SHARED_PARTS), *SOURCES.parent.glob("gpu/*.c")]
EXAMPLES = SOURCES.parent.parent / "examples"

# The cases of each setting, and its share of the time.
SETTINGS = {
    "shm": (["*"], 5),
    "four": (["allreduce/8B", "allreduce/4MiB", "allreduce/256MiB", "bcast", "alltoall"], 2),
    "tcp": (["pingpong", "window/16KiB", "window/4MiB"], 2),
}
CEILING, STREAM = "shm:messages/memcpy/64MiB", "shm:messages/window/64MiB"
STREAM_BYTES = 16 * 64 << 20
EXAMPLE_CASES = ["shm:examples/halo.cu", "shm:examples/halo.py"]
EXAMPLE_SECONDS = 30


def setting_of(case: str) -> str:
    return case.partition(":")[0]


def driver_library() -> str:
    """Its path, as the linker need not search where the loader does."""
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError as error:
        sys.exit(f"These cases need NVIDIA's driver: {error}")
    mappings = Path("/proc/self/maps").read_text().splitlines()
    return next(line.split(maxsplit=5)[5] for line in mappings if "/libcuda.so" in line)


def compile_program(name: str, compiler: str, *flags: str) -> list[str]:
    return contestants.compile_program(name, compiler, *flags, driver_library(), sources=PROGRAM)


def weft(prefix: Path) -> Contestant:
    return contestants.weft(prefix, compile_program("gpu-weft", f"{prefix}/bin/mpicc"))


def open_mpi(archive: Path) -> list[Contestant]:
    """With each of its two layers for device buffers. UCX is told to take any device, as it
    would otherwise step aside on a machine without InfiniBand."""
    prefix = Path("openmpi").resolve()
    prefix.mkdir()
    subprocess.run(["tar", "-xzf", archive, "-C", prefix], check=True)
    libraries = filter(None, [f"{prefix}/lib", os.environ.get("LD_LIBRARY_PATH")])
    own = Contestant(
        "ob1",
        [f"{prefix}/bin/mpiexec", "--oversubscribe", "--allow-run-as-root"],
        compile_program("gpu-openmpi", "cc", *contestants.flags_for(prefix)),
        {
            **dict.fromkeys(["OPAL_PREFIX", "PRTE_PREFIX", "PMIX_PREFIX"], str(prefix)),
            "LD_LIBRARY_PATH": ":".join(libraries),
            "OMPI_MCA_opal_cuda_support": "1",
            "OMPI_MCA_pml": "ob1",
            "OMPI_MCA_osc": "^ucx",
            "OMPI_MCA_btl": "self,sm,smcuda",
            "OMPI_MCA_plm_ssh_agent": "false",
        },
        {"OMPI_MCA_btl": "self,tcp", "OMPI_MCA_btl_tcp_if_include": "lo"},
    )
    ucx = own.variant(
        "UCX",
        OMPI_MCA_pml="ucx",
        OMPI_MCA_osc="ucx",
        OMPI_MCA_btl="self",
        OMPI_MCA_pml_ucx_tls="any",
        OMPI_MCA_pml_ucx_devices="any",
        UCX_NET_DEVICES="lo",
    )
    return [replace(ucx, over_tcp={"UCX_TLS": "self,tcp,cuda_copy"}), own]


def all_cases(prefix: Path) -> list[str]:
    names = subprocess.check_output([*weft(prefix).program, "--list"], text=True).split()
    timed = [
        f"{setting}:{name}"
        for setting, (patterns, _) in SETTINGS.items()
        for name in contest.matching(names, patterns)
    ]
    return timed + EXAMPLE_CASES


def take_turn(who: Contestant, cases: list[str], seconds: float) -> dict[str, float]:
    """Leaves out what there is no time for, and the larger sizes of a case that ends the job."""
    deadline = time.monotonic() + seconds
    times: dict[str, float] = {}
    while cases and (left := deadline - time.monotonic()) > 0.5:
        ended, fatal = contest.time_in_one_job(who, cases, left)
        times |= ended
        if not fatal or time.monotonic() > deadline - 0.1:
            break
        times[fatal] = math.inf
        operation = fatal.rpartition("/")[0] + "/"
        cases = [case for case in cases if case not in times and not case.startswith(operation)]
    return times


def play(
    cases: list[str], everyone: list[Contestant], rounds: int, seconds: float
) -> dict[str, Rounds]:
    """Of one setting. A turn gets an equal share of the time that is left. A further round is
    played if there is time for it, with the cases that went well."""
    deadline = time.monotonic() + seconds
    results: dict[str, Rounds] = {case: [] for case in cases}
    open_cases = {who.name: cases for who in everyone}
    for _ in range(rounds):
        began, turns = time.monotonic(), {}
        for index, who in enumerate(everyone):
            share = (deadline - time.monotonic()) / (len(everyone) - index)
            times = turns[who.name] = take_turn(who, open_cases[who.name], share)
            open_cases[who.name] = [case for case in times if times[case] < math.inf]
        for case in cases:
            results[case].append({name: each[case] for name, each in turns.items() if case in each})
        if time.monotonic() - began > deadline - time.monotonic():
            break
    return results


def ratio(times: Times) -> float | None:
    """The faster other's time, divided by Weft's."""
    theirs = min((time for name, time in times.items() if name != "Weft"), default=math.inf)
    ours = times.get("Weft", math.inf)
    return theirs / ours if max(ours, theirs) < math.inf else None


def figures(rounds: Rounds) -> Times:
    """The middle one of the complete rounds. A failure counts in whichever round it was."""
    complete = [times for times in rounds if times.keys() == rounds[0].keys()]
    failures = {name: math.inf for times in rounds for name in times if times[name] == math.inf}
    return contest.middle_round(complete, lambda times: ratio(times) or 0) | failures


def show(results: dict[str, Times], names: list[str]) -> None:
    def cell(time: float | None) -> str:
        return "-" if time is None else "failed" if time == math.inf else f"{time:.5g}"

    for case, times in results.items():
        cells = "".join(f"{cell(times.get(name)):>11}" for name in names)
        gain = ratio(times) if case != CEILING else None
        print(f"{case:36}{cells}" + (f"{gain:9.2f}" if gain else ""), flush=True)


def show_stream(results: dict[str, Times]) -> None:
    for name, stream in results.get(STREAM, {}).items():
        ceiling = results.get(CEILING, {}).get(name, math.inf)
        if max(stream, ceiling) < math.inf:
            print(
                f"{name}: 64 MiB messages stream at {STREAM_BYTES / stream / 1e3:.0f} GB/s, "
                f"{ceiling / stream:.0%} of the driver's own copies"
            )


def example_program(name: str, prefix: Path) -> list[str] | None:
    source = str(EXAMPLES / name)
    if name.endswith(".py"):
        is_runnable = all(map(importlib.util.find_spec, ["cupy", "mpi4py"]))
        return [sys.executable, source] if is_runnable else None
    if not shutil.which("nvcc"):
        return None
    subprocess.run(["nvcc", "-ccbin", f"{prefix}/bin/mpicxx", source, "-o", "halo"], check=True)
    return ["./halo"]


def run_example(name: str, prefix: Path) -> bool:
    program = example_program(name, prefix)
    if not program:
        print(f"{name} is left out, for want of nvcc, or of CuPy and mpi4py")
        return True
    # mpi4py's wheel has a module for each ABI, and would search for an MPI to choose by.
    who = replace(weft(prefix), program=program, variables={"MPI4PY_MPIABI": "openmpi"})
    output, ended_well = contest.launch(who, "four", 4, [], EXAMPLE_SECONDS)
    print(f"{name}: {output.strip() if ended_well else 'failed'}", flush=True)
    return ended_well


def compare(cases: list[str], everyone: list[Contestant], rounds: int, seconds: int) -> bool:
    names = [who.name for who in everyone]
    print(f"{'microseconds; - was not run':36}" + "".join(f"{name:>11}" for name in names), end="")
    print("    ratio" if len(names) > 1 else "", flush=True)
    groups = {setting: list(members) for setting, members in itertools.groupby(cases, setting_of)}
    shares = {setting: SETTINGS[setting][1] for setting in groups}
    deadline = time.monotonic() + seconds
    results: dict[str, Times] = {}
    for setting, members in groups.items():
        share = (deadline - time.monotonic()) * shares[setting] / sum(shares.values())
        del shares[setting]
        played = play(members, everyone, rounds, share)
        chosen = {case: figures(each) for case, each in played.items()}
        show(chosen, names)
        results |= chosen
    show_stream(results)
    return all(times.get("Weft", math.inf) < math.inf for times in results.values())


def run(cases: list[str], prefix: Path, peer: Path | None, rounds: int, seconds: int) -> bool:
    """Returns whether Weft ran all cases, and got them right."""
    timed = [case for case in cases if case not in EXAMPLE_CASES]
    everyone = [weft(prefix), *(open_mpi(peer) if peer and timed else [])]
    outcomes = [compare(timed, everyone, rounds, seconds)] if timed else []
    outcomes += [run_example(Path(case).name, prefix) for case in cases if case in EXAMPLE_CASES]
    return all(outcomes)
