#!/usr/bin/python3
"""Runs the linters on the given files, or on the whole project."""

import argparse
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
RUFF = str(Path.home() / ".cache/weft-lint/bin/ruff")

Command = list[str]


def absolute(name: str) -> Path:
    return Path(name).resolve()


def git_lines(*arguments: str) -> list[str]:
    return subprocess.check_output(["git", *arguments], text=True).splitlines()


def project_files() -> list[str]:
    return git_lines("ls-files", "--cached", "--others", "--exclude-standard")


def changed_files(revision: str) -> list[str]:
    base = git_lines("merge-base", revision, "HEAD")[0]
    untracked = git_lines("ls-files", "--others", "--exclude-standard")
    return git_lines("diff", "--name-only", base) + untracked


def c_commands(files: list[str], build: Path, fix: bool) -> list[Command]:
    sources = [name for name in files if name.endswith((".c", ".h", ".cpp"))]
    if not sources:
        return []
    database = json.loads((build / "compile_commands.json").read_text())
    # A file that is compiled once per ABI is checked once.
    entries = {entry["file"]: entry for entry in reversed(database)}
    (build / "lint").mkdir(exist_ok=True)
    (build / "lint/compile_commands.json").write_text(json.dumps(list(entries.values())))

    tidy = ["clang-tidy", "--quiet", "-p", str(build / "lint")]
    # Programs that the tests compile for themselves have no entry.
    unlisted = ["--", "-D_GNU_SOURCE", "-Wall", "-Wextra", "-Itests/support", f"-I{build}/include"]
    commands = [["clang-format", *(["-i"] if fix else ["--dry-run", "--Werror"]), *sources]]
    for name in sources:
        if str(ROOT / name) in entries:
            commands.append([*tidy, name])
        elif name.endswith(".c") and not name.startswith("src/"):
            commands.append([*tidy, name, *unlisted])
    return commands


def python_commands(files: list[str], fix: bool) -> list[Command]:
    scripts = [name for name in files if name.endswith(".py")]
    typed = [name for name in scripts if not name.startswith("tests/")]
    commands = []
    if scripts:
        commands.append([RUFF, "format", "--quiet", *([] if fix else ["--diff"]), *scripts])
        commands.append([RUFF, "check", "--quiet", *(["--fix"] if fix else []), *scripts])
    if typed:
        commands.append(["mypy", "--strict", *typed])
    return commands


def passes(command: Command) -> bool:
    result = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if result.returncode != 0:
        print(result.stdout, end="", flush=True)
    return result.returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=absolute)
    parser.add_argument(
        "--changed",
        nargs="?",
        const="origin/main",
        metavar="REVISION",
        help="the files that differ from REVISION (default: origin/main)",
    )
    parser.add_argument("--fix", action="store_true", help="format the files in place")
    parser.add_argument("--build", type=absolute, default=ROOT / "build")
    options = parser.parse_args()

    os.chdir(ROOT)
    if options.files:
        files = [os.path.relpath(name) for name in options.files]
    else:
        files = changed_files(options.changed) if options.changed else project_files()
        files = [name for name in files if os.path.exists(name)]
    commands = c_commands(files, options.build, options.fix)
    commands += python_commands(files, options.fix)

    # Files that are being rewritten must not be read at the same time.
    with ThreadPoolExecutor(1 if options.fix else len(os.sched_getaffinity(0))) as pool:
        failures = list(pool.map(passes, commands)).count(False)
    print(f"lint: {failures} of {len(commands)} checks failed" if failures else "lint: clean")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
