#!/usr/bin/python3
"""Draw the table that yardstick.py prints, and pass it on.

    yardstick.py | speed_chart.py docs/images/speed.svg

Exits 1 if the table is empty or a case in it is short of its target.
"""

import argparse
import math
import sys
from pathlib import Path

from svg import BEHIND, FAINT, GRID, INK, OURS, TIMES, Picture

GROUPS = {
    "shm": "Shared memory, 2 ranks",
    "threads": "With MPI_THREAD_MULTIPLE",
    "crowd": "8 ranks on 2 CPUs",
    "tcp": "TCP, 2 ranks",
    "start": "Starting and ending a job",
}
ROW, TOP, COLUMN, LABELS, BARS = 17, 72, 430, 150, 230
LOWEST, HIGHEST = 0.5, 64  # longer bars are cut


def ratios_in(lines: list[str]) -> dict[str, dict[str, float]]:
    """By group and case. A ratio is the last number but one in its row."""
    groups: dict[str, dict[str, float]] = {}
    for words in (line.replace("SHORT", "").split() for line in lines):
        group, _, case = words[0].partition(":") if words else ("", "", "")
        if group in GROUPS:
            groups.setdefault(group, {})[case] = float(words[-2])
    return groups


def position(ratio: float) -> float:
    part = math.log(min(max(ratio, LOWEST), HIGHEST) / LOWEST) / math.log(HIGHEST / LOWEST)
    return LABELS + BARS * part


def row_count(groups: dict[str, dict[str, float]]) -> int:
    return sum(1 + len(cases) for cases in groups.values())


def draw_column(picture: Picture, left: int, groups: dict[str, dict[str, float]]) -> None:
    for mark in (1, 2, 4, 16, 64):
        x = left + position(mark)
        ends = [(x, TOP + 4.0), (x, TOP + 6.0 + ROW * row_count(groups))]
        picture.line(ends, FAINT if mark == 1 else GRID)
        picture.text(x, TOP - 2, f"{mark}{TIMES}", "middle")
    y = TOP
    for group, cases in groups.items():
        y += ROW
        picture.text(left + 16, y, GROUPS[group], colour=INK)
        for case, ratio in cases.items():
            y += ROW
            start, end = sorted([left + position(1), left + position(ratio)])
            picture.text(left + 28, y, case.replace("_", " "))
            picture.box(start, y - 10, end - start, 12, OURS if ratio >= 1 else BEHIND)
            digits = 2 if ratio < 1.5 else 1 if ratio < 10 else 0
            picture.text(
                end + 5, y, f"{ratio:.{digits}f}{TIMES}" if ratio else "failed", colour=INK
            )


def draw(groups: dict[str, dict[str, float]]) -> Picture:
    first, *others = groups
    columns = [{first: groups[first]}, {group: groups[group] for group in others}]
    height = TOP + ROW * (max(map(row_count, columns)) + 1)
    picture = Picture(2 * COLUMN, height, "Weft's speed, as a multiple of the fastest peer's")
    picture.text(16, 44, "The peer is the best of Open MPI, MPICH and Intel MPI in each case.")
    for index, column in enumerate(filter(None, columns)):
        draw_column(picture, index * COLUMN, column)
    return picture


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("picture", type=Path)
    path = parser.parse_args().picture
    lines = []
    for line in sys.stdin:
        print(line, end="", flush=True)
        lines.append(line)
    groups = ratios_in(lines)
    if not groups:
        sys.exit("There is no case to draw; give the output of yardstick.py on standard input.")
    draw(groups).save(path)
    print(f"drew {path}")
    return 1 if any("SHORT" in line for line in lines) else 0


if __name__ == "__main__":
    sys.exit(main())
