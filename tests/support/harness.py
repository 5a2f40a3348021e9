"""Compiles and runs programs against one build of Weft, always under a time limit."""

import contextlib
import os
import re
import shlex
import signal
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
TIME_LIMIT = 60
GRACE_SECONDS = 3
UNSUPPORTED = "unsupported here"

# The leak check runs in a process of its own, which remarks on a rank that is killed meanwhile.
INTERRUPTED_LEAK_CHECK = re.compile(
    r"^==\d+==(Unable to get registers from thread|Running thread \d+ was not suspended).*\n", re.M
)


def unsupported(reason):
    """Skips a test that no package would let this machine or this kind of build run."""
    pytest.skip(f"{UNSUPPORTED}: {reason}")


class Weft:
    """A build folder, and the environment in which its programs are tested."""

    def __init__(self, build, scratch, settings):
        self.build = build
        self.scratch = scratch
        self.sanitizers = self.option("WEFT_SANITIZE")
        self.environment = {
            name: value for name, value in os.environ.items() if not name.startswith("WEFT_")
        }
        self.environment["HOME"] = str(scratch)  # hides the developer's parameter file
        self.environment["WEFT_TRANSPORT_PATH"] = str(build / "tests/transports")
        # gcc 12's leak check crashes on the thread-local storage of libraries opened later.
        self.environment["ASAN_OPTIONS"] = "intercept_tls_get_addr=0"
        self.environment.update(settings)

    def option(self, name):
        """The value of one of the build's CMake variables."""
        lines = (self.build / "CMakeCache.txt").read_text().splitlines()
        return next(line.partition("=")[2] for line in lines if line.startswith(f"{name}:"))

    def use_standin(self):
        """Makes programs find the stand-in for CUDA's driver, even if the real one is there."""
        folders = [self.program("standin"), self.environment.get("LD_LIBRARY_PATH")]
        self.environment["LD_LIBRARY_PATH"] = os.pathsep.join(map(str, filter(None, folders)))

    def command(self, name):
        return self.build / "bin" / name

    def program(self, target):
        """The test program that the build made, such as "mpi_ring"."""
        path = self.build / "tests" / target
        if not path.exists():
            pytest.fail(f"{path} is missing; build the target {target} or `tests`", pytrace=False)
        return path

    def compile(self, source, *flags, name=None, mpi=True):
        """Builds a C file (a Path) or C text (a str) into the scratch folder."""
        if isinstance(source, str):
            path = self.scratch / f"{name or 'program'}.c"
            path.write_text(source)
            source = path
        output = self.scratch / (name or source.stem)
        command = [self.option("CMAKE_C_COMPILER"), "-g", "-D_GNU_SOURCE", "-Wall", "-Wextra"]
        command += ["-Werror", f"-I{ROOT}/tests/support", source, "-o", output, *flags]
        if mpi:
            command += [f"-I{self.build}/include", f"-L{self.build}/lib", "-lmpi_abi", "-lm"]
            command += [f"-Wl,-rpath,{self.build}/lib"]
            command += [f"-fsanitize={self.sanitizers}"] if self.sanitizers else []
        self.run(*command)
        return output

    @contextlib.contextmanager
    def start(self, *command, env=None, **options):
        """Gives a running Popen with text pipes, and ends its process group afterwards."""
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        defaults = {**pipes, "cwd": self.scratch, "text": True, "start_new_session": True}
        variables = {**self.environment, **(env or {})}
        with subprocess.Popen(
            [str(word) for word in command],
            env={name: str(value) for name, value in variables.items() if value is not None},
            **{**defaults, **options},
        ) as process:
            try:
                yield process
            finally:
                stop(process)

    def run(self, *command, input=None, status=0, seconds=TIME_LIMIT, **options):
        """Gives a CompletedProcess. The exit status must be `status`, unless that is None."""
        with self.start(*command, **options) as process:
            problem = None
            try:
                stdout, stderr = process.communicate(input, timeout=seconds)
            except subprocess.TimeoutExpired as expired:
                stdout, stderr = (
                    (text or b"").decode(errors="replace")
                    for text in (expired.stdout, expired.stderr)
                )
                problem = f"ran for over {seconds} s"
        if not problem and status not in (None, process.returncode):
            problem = f"ended with status {process.returncode}, not {status}"
        if problem:
            output = "".join(str(text or "")[-6000:] for text in (stdout, stderr))
            pytest.fail(f"{shlex.join(process.args)}\n{problem}\n{output}", pytrace=False)
        if isinstance(stderr, str):
            stderr = INTERRUPTED_LEAK_CHECK.sub("", stderr)
        return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)

    def mpiexec(self, *arguments, **options):
        return self.run(self.command("mpiexec"), *arguments, **options)


def stop(process):
    """Asks first, so that a launcher can end its ranks."""
    for number in (signal.SIGTERM, signal.SIGKILL):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, number)
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(GRACE_SECONDS)
