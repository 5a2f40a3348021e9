#!/usr/bin/python3
"""Times Weft. docs/reference/performance.md says how.

    run.py                              all cases, beside Open MPI, MPICH and Intel MPI
    run.py files 'tcp:*/allreduce/8B'   families, cases or any other whole parts of their names
    run.py --suite interfaces           Fortran, the other ABIs, mpi4py, --check and --profile
    run.py --suite applications lammps  time inside MPI, on Weft and on the program's own MPI
    run.py --suite libfabric            beside MPICH on the same provider, or on $FI_PROVIDER
    run.py --suite gpu faces            device buffers, beside the Open MPI of --peer
    run.py --suite registration         with the registration cache and the pipeline off

The other MPIs are installed from conda-forge into ~/.cache/weft-peers, or into $YARDSTICK_PEERS.
Their messages are shown if $BENCH_VERBOSE is set.
Programs and their files go into $TMPDIR. Exits 1 if Weft fails or gives a wrong result.
"""

import argparse
import contextlib
import sys
import tempfile
from pathlib import Path

sys.dont_write_bytecode = True
import applications  # noqa: E402
import broad  # noqa: E402
import chart  # noqa: E402
import contest  # noqa: E402
import contestants  # noqa: E402
import gpu_suite  # noqa: E402
import variants  # noqa: E402


def absolute(name: str) -> Path:
    return Path(name).resolve()


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("patterns", nargs="*")
    suites = ["broad", "applications", "gpu", *variants.SUITES]
    parser.add_argument("--suite", choices=suites, default="broad")
    parser.add_argument("--list", action="store_true", help="only name the cases")
    parser.add_argument("--weft", type=absolute, default="build", help="holds bin/ and lib/")
    parser.add_argument("--rounds", type=int, default=3, choices=range(1, 100), metavar="N")
    parser.add_argument("--chart", type=absolute, metavar="SVG", help="draw the broad figure")
    parser.add_argument(
        "--profile", action="store_true", help="applications: Weft with and without --profile"
    )
    parser.add_argument("--peer", type=absolute, help="gpu: an archive from gpu_peer.py")
    parser.add_argument("--seconds", type=int, default=300, help="gpu: the time for all cases")
    options = parser.parse_args()
    if not (options.weft / "bin/mpicc").exists():
        parser.error(f"there is no {options.weft}/bin/mpicc; build Weft first")
    if options.peer and not options.peer.is_file():
        parser.error(f"there is no {options.peer}; `make gpu-peer` packs it")
    if options.chart and not options.chart.parent.is_dir():
        parser.error(f"there is no folder {options.chart.parent} for the chart")
    return options


def cases_of_suite(options: argparse.Namespace) -> list[str]:
    if options.suite == "applications":
        return applications.CASES
    if options.suite == "gpu":
        return gpu_suite.all_cases(options.weft)
    if options.suite in variants.SUITES:
        return variants.SUITES[options.suite][0]
    return broad.all_cases(contestants.weft(options.weft))


def run(options: argparse.Namespace) -> bool:
    cases = contest.matching(cases_of_suite(options), options.patterns)
    if options.list:
        print(*cases, sep="\n")
        return True
    if options.suite == "applications":
        return applications.compare_all(cases, options.weft, options.rounds, options.profile)
    if options.suite == "gpu":
        return gpu_suite.run(cases, options.weft, options.peer, options.rounds, options.seconds)
    weft = contestants.weft(options.weft)
    if options.suite in variants.SUITES:
        everyone = variants.SUITES[options.suite][1](weft, options.weft)
        return variants.show(contest.play_family(cases, everyone, options.rounds), everyone)
    report = broad.Report(contest.play(cases, [weft, *contestants.peers()], options.rounds))
    report.show()
    if options.chart and report.cases and not report.weft_failed:
        chart.draw(report).save(options.chart)
    return not report.weft_failed


def main() -> int:
    options = parse_arguments()
    contestants.stay_on_loopback()
    with tempfile.TemporaryDirectory(prefix="weft-bench-") as folder, contextlib.chdir(folder):
        return 0 if run(options) else 1


if __name__ == "__main__":
    sys.exit(main())
