"""What the launcher's tests share. Most run unit/bootstrap/bootstrap.c, which says where it is."""

import time
from pathlib import Path

from harness import TIME_LIMIT


def reports(output):
    """The lines of unit/bootstrap/bootstrap.c as dictionaries, in the order of their ranks."""
    lines = [line.split() for line in output.splitlines() if line.startswith("rank=")]
    fields = [dict(word.split("=") for word in words) for words in lines]
    return sorted(fields, key=lambda report: int(report["rank"]))


def column(output, name):
    return [report[name] for report in reports(output)]


def read_lines(process, count):
    return "".join(process.stdout.readline() for _ in range(count))


def state_of(pid):
    """The process's state letter, or "Z" if it has gone."""
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]
    except (FileNotFoundError, ProcessLookupError):
        return "Z"


def wait_for_state(pids, state):
    deadline = time.monotonic() + TIME_LIMIT
    while any(state_of(pid) != state for pid in pids):
        assert time.monotonic() < deadline, f"{pids} did not all reach the state {state}"
        time.sleep(0.01)


def script(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return path
