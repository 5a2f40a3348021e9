#!/usr/bin/python3
"""Time Debian's hpcc, LAMMPS, GROMACS and NWChem binaries on their own MPI and on Weft.

    apps.py                           all of them, on 2 and on 8 ranks
    apps.py lammps --ranks 2 --rounds 5
    apps.py lammps --profile          Weft with `mpiexec --profile` against Weft without

The two take turns, and each time is the median of the rounds. "Whole" is the launcher's time from
start to exit, and "running" that of the slowest rank from MPI_Init to MPI_Finalize. A ratio is the
first time over the second, so more is better. Exits 1 if Weft is over 3% slower, fails, or gives
another answer.
"""

import argparse
import math
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path

import yardstick

TIME_LIMIT, TIMED_OUT = 90, 124
SLOWEST = 1 / 1.03

LAMMPS = """units lj
lattice fcc 0.8442
region box block 0 20 0 20 0 20
create_box 1 box
create_atoms 1 box
mass 1 1.0
velocity all create 3.0 87287 loop geom
pair_style lj/cut 2.5
pair_coeff 1 1 1.0 1.0 2.5
neigh_modify every 20 delay 0 check no
fix 1 all nve
run 300
"""
GROMACS = {
    "topol.top": '#include "oplsaa.ff/forcefield.itp"\n#include "oplsaa.ff/spce.itp"\n'
    "[ system ]\nwater\n[ molecules ]\n",
    "grompp.mdp": "nsteps=1500\ndt=0.002\ncoulombtype=PME\nrcoulomb=0.8\nrvdw=0.8\n"
    "gen-vel=yes\ngen-seed=1\n",
}
NWCHEM = """geometry
O -1.551 -0.115 0
H -1.934 0.763 0
H -0.600 0.041 0
O 1.351 0.111 0
H 1.680 -0.374 -0.759
H 1.680 -0.374 0.759
end
basis
* library cc-pvtz
end
task mp2
"""
# The problem's size, and a grid of 1 by RANKS.
HPCC = (
    'sed "s/^1000 .*Ns/1500/; s/^2 .*Ps/1/; s/^2 .*Qs/$RANKS/" '
    "/usr/share/doc/hpcc/examples/_hpccinf.txt >hpccinf.txt"
)


@dataclass
class Application:
    command: str
    answer: str  # a pattern, whose last match holds a number that both MPIs must give
    tolerance: float  # relative
    files: dict[str, str] = field(default_factory=dict)
    setup: str = "true"
    report: str = ""  # the file that has the answer, if not standard output
    mpi: str = "openmpi"


APPLICATIONS = {
    "hpcc": Application("hpcc", r"^Success=(1)", 0, setup=HPCC, report="hpccoutf.txt"),
    "lammps": Application("lmp -in melt", r"^ +300(?: +\S+){3} +(\S+)", 1e-3, {"melt": LAMMPS}),
    "gromacs": Application(
        "gmx_mpi mdrun -ntomp 1 -pin off -notunepme",
        r"Potential.*\n(?: +\S+){3} +(\S+)",
        1e-2,
        GROMACS,
        "gmx solvate -cs spc216 -box 3.72412 -o conf.gro -p && gmx grompp",
        "md.log",
    ),
    **{
        f"nwchem-{mpi}": Application(
            f"nwchem.{mpi} job.nw", r"Total MP2 energy:? +(\S+)", 1e-7, {"job.nw": NWCHEM}, mpi=mpi
        )
        for mpi in ("openmpi", "mpich")
    },
}


@dataclass
class Result:
    whole: float
    running: float
    answer: float


def launchers(application: Application, args: argparse.Namespace) -> list[list[str]]:
    preload = str(yardstick.CACHE / "stopwatch.so")
    weft = [str(args.weft.resolve() / "bin/mpiexec"), "-genv", "LD_PRELOAD", preload]
    if args.profile:
        return [weft, [*weft, "--profile", "report.html"]]
    own = {
        "openmpi": ["--oversubscribe", "--allow-run-as-root", "-x", f"LD_PRELOAD={preload}"],
        # Without the first setting, NWChem does not converge on Debian's MPICH.
        "mpich": ["-genv", "ARMCI_USE_WIN_ALLOCATE", "0", "-genv", "LD_PRELOAD", preload],
    }
    return [[f"mpiexec.{application.mpi}", *own[application.mpi]], weft]


def run(application: Application, launcher: list[str], ranks: int) -> Result | str:
    """The result, or why there is none."""
    variables = {**os.environ, "RANKS": str(ranks), "OMP_NUM_THREADS": "1"}
    with tempfile.TemporaryDirectory(prefix="weft-apps-") as name:
        folder = Path(name)

        def execute(*command: str) -> subprocess.CompletedProcess[str]:
            return subprocess.run(
                command, cwd=folder, env=variables, input="", capture_output=True, text=True
            )

        for file, text in application.files.items():
            (folder / file).write_text(text)
        if execute("sh", "-c", application.setup).returncode:
            return "no input"
        limit = ["timeout", "--kill-after=5", str(TIME_LIMIT)]
        began = time.perf_counter()
        job = execute(*limit, *launcher, "-n", str(ranks), *application.command.split())
        whole = time.perf_counter() - began
        if job.returncode:
            return f"over {TIME_LIMIT} s" if job.returncode == TIMED_OUT else "failed"
        output = (folder / application.report).read_text() if application.report else job.stdout
        answers = re.findall(application.answer, output, re.MULTILINE)
        running = max(map(float, (folder / "stopwatch").read_text().split()))
        return Result(whole, running, float(answers[-1])) if answers else "no answer"


def compare(application: Application, ranks: int, args: argparse.Namespace) -> tuple[str, bool]:
    """The row's figures, and whether Weft holds its own. A side that fails is not run again."""
    results: list[list[Result]] = [[], []]
    failures = ["", ""]
    sides = list(enumerate(launchers(application, args)))
    for round_number in range(args.rounds):
        # Going first in turn keeps a load that comes and goes from always hitting one side.
        for side, launcher in reversed(sides) if round_number % 2 else sides:
            result = failures[side] or run(application, launcher, ranks)
            if isinstance(result, str):
                failures[side] = result
            else:
                results[side].append(result)
    row, holds = "", not failures[1]
    for kind in ("whole", "running"):
        times = [
            math.nan if failure else statistics.median(getattr(each, kind) for each in side)
            for side, failure in zip(results, failures, strict=True)
        ]
        ratio = times[0] / times[1]
        row += f"{times[0]:10.2f}{times[1]:10.2f}{ratio:7.2f}".replace("nan", "  -")
        holds &= not ratio < SLOWEST
    answers = [each.answer for side in results for each in side]
    if not all(math.isclose(each, answers[0], rel_tol=application.tolerance) for each in answers):
        return f"{row}  ANSWERS DIFFER: {answers}", False
    if any(failures):
        return f"{row}  {' / '.join(each or 'ran' for each in failures)}", holds
    return row + "  SLOWER" * (not holds), holds


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("names", nargs="*", help=", ".join(APPLICATIONS))
    parser.add_argument("--weft", type=Path, default=Path("build"), help="holds bin/ and lib/")
    parser.add_argument("--ranks", type=int, action="append", choices=range(2, 9), metavar="N")
    parser.add_argument("--rounds", type=int, default=3, choices=range(1, 100), metavar="N")
    parser.add_argument("--profile", action="store_true")
    args = parser.parse_args()
    if unknown := set(args.names) - set(APPLICATIONS):
        parser.error(f"there is no {min(unknown)}; choose from {', '.join(APPLICATIONS)}")
    if not (args.weft / "bin/mpiexec").exists():
        parser.error(f"no {args.weft}/bin/mpiexec: build Weft first")
    return args


def main() -> int:
    args = parse_arguments()
    yardstick.stay_on_loopback()
    yardstick.CACHE.mkdir(parents=True, exist_ok=True)
    yardstick.build(["cc"], "stopwatch.c", "stopwatch.so", "-shared", "-fPIC")
    sides = ("weft", "profiled") if args.profile else ("own MPI", "weft")
    print(f"{'seconds':22}{'whole':^27}{'running':^27}")
    print(f"{'ranks':>22}" + f"{sides[0]:>10}{sides[1]:>10}  ratio" * 2)
    all_hold = True
    for name in args.names or APPLICATIONS:
        for ranks in args.ranks or (2, 8):
            row, holds = compare(APPLICATIONS[name], ranks, args)
            print(f"{name:17}{ranks:5}{row}", flush=True)
            all_hold &= holds
    return 0 if all_hold else 1


if __name__ == "__main__":
    sys.exit(main())
