#!/usr/bin/python3
"""Time a collective write of a block-cyclic 2-D array with Weft, Open MPI and MPICH, in one run.

Four ranks write 2048 by 2048 doubles into a new file, from opening to closing. A ratio is the
faster peer's time over Weft's. Exits 1 if a ratio is under 1, or if Weft fails.
"""

import argparse
import dataclasses
import sys
import tempfile
from pathlib import Path

import yardstick

RANKS = 4
BLOCKS = (4, 64, 512)
SOURCE = "collective_write.c"


def contestants(prefix: Path) -> list[yardstick.Contestant]:
    program = yardstick.build([f"{prefix}/bin/mpicc"], SOURCE, "collective_write.weft")
    everyone = [yardstick.Contestant("weft", [f"{prefix}/bin/mpiexec"], program)]
    for peer in yardstick.peers():
        if peer.name in ("openmpi", "mpich"):
            home = yardstick.CACHE / peer.name
            flags = [f"-I{home}/include", f"-L{home}/lib", f"-Wl,-rpath-link,{home}/lib", "-lmpi"]
            program = yardstick.build(["cc"], SOURCE, f"collective_write.{peer.name}", *flags)
            everyone.append(dataclasses.replace(peer, program=program))
    return everyone


def milliseconds(who: yardstick.Contestant, folder: Path, block: int) -> float | None:
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        command = [*who.mpiexec, "-n", str(RANKS), str(who.program), f"{scratch}/array", str(block)]
        return yardstick.figure(yardstick.run(command, who.env), "milliseconds")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--prefix", type=Path, default=Path("build"), help="where Weft is")
    parser.add_argument("--folder", type=Path, default=Path("build"), help="where to write")
    options = parser.parse_args()
    yardstick.install_peers()
    everyone = contestants(options.prefix.resolve())
    print(f"{'block':>6}", *(f"{who.name + ' ms':>12}" for who in everyone), f"{'ratio':>7}")
    holds = True
    for block in BLOCKS:
        times = [milliseconds(who, options.folder.resolve(), block) for who in everyone]
        ours, *theirs = times
        ratio = min((time for time in theirs if time), default=0) / ours if ours else 0
        print(f"{block:>6}", *(f"{time or 'failed':>12}" for time in times), f"{ratio:>7.2f}")
        holds &= ratio >= 1
    return 0 if holds else 1


if __name__ == "__main__":
    sys.exit(main())
