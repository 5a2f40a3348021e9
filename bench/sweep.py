#!/usr/bin/python3
"""Time a ping-pong of every size from 0 B to 64 MiB on Weft and its peers, and draw the result.

    sweep.py                       through shared memory, in under three minutes
    sweep.py --tcp
    sweep.py --from 4096 --to 70000 --rounds 7

Buffers are written and read in every round, and the peers and the method are those of
yardstick.py. Exits 1 if at any size Weft is over 5% behind the fastest peer, or if its time jumps
where a protocol changes.
"""

import argparse
import math
import statistics
import sys
import time
from pathlib import Path

import yardstick
from svg import BEHIND, FAINT, GRID, OURS, TIMES, Picture
from yardstick import Contestant, Times, lead

KIB, MIB = 1024, 1024 * 1024
# Where Weft sends or copies in a new way: a cell, a fragment, pipelining, eager limit, single copy.
EDGES = (40, KIB, 4 * KIB, 8 * KIB, 64 * KIB, 256 * KIB, 2 * MIB)
SIZES = sorted(
    {0}
    | {1 << power for power in range(27)}
    | {3 << power for power in range(2, 25)}
    | {edge + step for edge in EDGES for step in (-1, 0, 1)}
)
SIZES_PER_JOB = 10  # few, so that the CPUs seldom move during a round
SLOWEST, LARGEST_STEP = 1 / 1.05, 1.15
SECONDS = 170  # after a job's share of these, it plays no further round
COLOURS = {"openmpi": "#c2453a", "ompi-nocma": "#e6a09a", "mpich": "#1f7a62", "intel": "#8a63c4"}
LEFT, RIGHT, TOP, BOTTOM = 50, 835, 70, 370


def label(size: int) -> str:
    for unit, name in ((MIB, "MiB"), (KIB, "KiB")):
        if size >= unit and size % unit == 0:
            return f"{size // unit} {name}"
    return f"{size} B"


def play_round(
    sizes: list[int], contestants: list[Contestant], group: str
) -> tuple[dict[int, Times], bool]:
    """Also says whether the CPUs stayed put."""
    times: dict[int, Times] = {size: {} for size in sizes}
    cases = [f"sweep_{size}" for size in sizes]
    hops = [yardstick.time_hop()]
    for who in contestants:
        command = [*who.mpiexec, "-n", "2", str(who.program), *cases]
        output = yardstick.run(command, {**who.env, **who.group_env.get(group, {})})
        for size, case in zip(sizes, cases, strict=True):
            times[size][who.name] = yardstick.figure(output, case)
        hops.append(yardstick.time_hop())
    return times, max(hops) < 2 * min(hops)


def play(
    sizes: list[int], contestants: list[Contestant], group: str, rounds: int, deadline: float
) -> list[dict[int, Times]]:
    """Rounds during which the CPUs stayed put; all rounds if they never did."""
    steady: list[dict[int, Times]] = []
    moved: list[dict[int, Times]] = []
    while len(steady) < rounds and (not steady + moved or time.monotonic() < deadline):
        times, stayed = play_round(sizes, contestants, group)
        (steady if stayed else moved).append(times)
    return steady or moved


def jobs_of(sizes: list[int]) -> list[list[int]]:
    """The sizes around an edge stay together, so that they are timed in the same rounds."""
    jobs: list[list[int]] = [[]]
    for size in sizes:
        if len(jobs[-1]) >= SIZES_PER_JOB and size > jobs[-1][-1] + 1:
            jobs.append([])
        jobs[-1].append(size)
    return jobs


def step_at(edge: int, played: list[dict[int, Times]]) -> float:
    """Weft's time just above the edge over that just below."""
    pairs = [(times[edge + 1]["weft"], times[edge - 1]["weft"]) for times in played]
    return statistics.median(above / below if above and below else 1.0 for above, below in pairs)


def draw(results: dict[int, Times], rivals: list[str], title: str) -> Picture:
    def x_of(size: int) -> float:
        return LEFT + (RIGHT - LEFT) * (math.log2(max(size, 0.5)) + 1) / 27

    def y_of(ratio: float) -> float:
        return BOTTOM - (BOTTOM - TOP) * (math.log2(min(max(ratio, 0.25), 4)) + 2) / 4

    def speed(name: str, times: Times) -> float:
        return lead({**times, "weft": times[name]}, rivals)

    picture = Picture(RIGHT + 25, BOTTOM + 30, title)
    for ratio in (0.25, 0.5, 1, 1.5, 2, 3, 4):
        picture.line([(LEFT, y_of(ratio)), (RIGHT, y_of(ratio))], FAINT if ratio == 1 else GRID)
        picture.text(LEFT - 6, y_of(ratio) + 4, f"{ratio}{TIMES}", "end")
    for size in (0, *(1 << power for power in range(2, 27, 2))):
        picture.line([(x_of(size), TOP), (x_of(size), BOTTOM)], GRID)
        picture.text(x_of(size), BOTTOM + 16, label(size), "middle")
    for index, name in enumerate([*rivals, "weft"]):
        colour, width = (OURS, 2.5) if name == "weft" else (COLOURS[name], 1.2)
        points = [(x_of(size), y_of(speed(name, times))) for size, times in results.items()]
        picture.line(points, colour, width)
        picture.line([(16 + 120 * index, 46), (36 + 120 * index, 46)], colour, width)
        picture.text(41 + 120 * index, 50, name)
    for size, times in results.items():
        if lead(times, rivals) < SLOWEST:
            picture.box(x_of(size) - 3, y_of(lead(times, rivals)) - 3, 6, 6, BEHIND)
    return picture


def parse_arguments() -> tuple[argparse.Namespace, list[int]]:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--weft", type=Path, default=Path("build"), help="holds bin/ and lib/")
    parser.add_argument("--tcp", action="store_true")
    parser.add_argument("--from", dest="lowest", type=int, default=0, metavar="BYTES")
    parser.add_argument("--to", dest="highest", type=int, default=SIZES[-1], metavar="BYTES")
    parser.add_argument("--rounds", type=int, default=3, choices=range(1, 100), metavar="N")
    parser.add_argument("--picture", type=Path, default=Path("build/sweep.svg"))
    args = parser.parse_args()
    sizes = [size for size in SIZES if args.lowest <= size <= args.highest]
    if not sizes:
        parser.error("the sweep has no size in that range")
    if not (args.weft / "bin/mpicc").exists():
        parser.error(f"no {args.weft}/bin/mpicc: build Weft first")
    return args, sizes


def main() -> int:
    args, sizes = parse_arguments()
    group = "tcp" if args.tcp else "shm"
    yardstick.install_peers()
    yardstick.stay_on_loopback()
    end = time.monotonic() + SECONDS
    yardstick.build(["cc"], "floor.c", "floor")
    contestants = [who for who in yardstick.peers() if not who.only or group in who.only]
    rivals = [who.name for who in contestants]
    contestants.append(yardstick.weft(args.weft.resolve()))
    names = [*rivals, "weft"]
    print(f"{'microseconds':12}" + "".join(f"{name:>11}" for name in names) + "   ratio")

    results: dict[int, Times] = {}
    faults = []
    jobs = jobs_of(sizes)
    for index, job in enumerate(jobs):
        share = (end - time.monotonic()) / (len(jobs) - index + 1)  # the last takes longest
        played = play(job, contestants, group, args.rounds, time.monotonic() + share)
        for size in job:
            ranked = sorted((each[size] for each in played), key=lambda times: lead(times, rivals))
            times = results[size] = ranked[(len(ranked) - 1) // 2]
            ratio = lead(times, rivals)
            line = f"{label(size):>12}" + "".join(f"{times[name] or 0:11.4g}" for name in names)
            print(f"{line}{ratio:8.2f}" + "  BEHIND" * (ratio < SLOWEST), flush=True)
            faults += [f"behind at {label(size)} ({ratio:.2f})"] * (ratio < SLOWEST)
        for edge in (edge for edge in EDGES if {edge - 1, edge + 1} <= set(job)):
            step = step_at(edge, played)
            if not 1 / LARGEST_STEP <= step <= LARGEST_STEP:
                faults.append(f"a step at {label(edge)} ({step:.2f} times as long above it)")
    way = "TCP" if args.tcp else "shared memory"
    title = f"Ping-pong over {way}: speed as a multiple of the fastest peer's"
    draw(results, rivals, title).save(args.picture)
    print(f"drew {args.picture}\n" + ("\n".join(faults) or "nowhere behind, and no step"))
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
