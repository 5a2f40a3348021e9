"""Reports name the lines of a Python program.

The light tests call MPI through ctypes, which releases the GIL as mpi4py does. TEST_PYTHONS names
further interpreters for them, with colons between.
"""

import json
import os
import random
import re
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.plain

PYTHONS = [sys.executable, *filter(None, os.environ.get("TEST_PYTHONS", "").split(":"))]
CONDA_PYTHON = Path.home() / ".cache/weft-petsc/bin/python"
AT_ONCE = {"WEFT_DEADLOCK_DELAY": 100}

BINDING = """
import ctypes
mpi = ctypes.CDLL("{library}")
WORLD, SELF, BYTE = (ctypes.c_void_p(value) for value in (0x101, 0x102, 0x247))
data, rank = ctypes.create_string_buffer(8), ctypes.c_int()
def start(level=0):
    mpi.MPI_Init_thread(None, None, level, data)
    mpi.MPI_Comm_rank(WORLD, ctypes.byref(rank))
    return rank.value
"""


@pytest.fixture(params=PYTHONS)
def python(request, weft):
    binding = BINDING.format(library=weft.build / "lib/libmpi_abi.so")
    (weft.scratch / "binding.py").write_text(binding)
    return request.param


@pytest.fixture(params=["/usr/bin/python3", CONDA_PYTHON], ids=["debian", "conda"])
def with_mpi4py(request):
    return request.param


def save(weft, text, name="job.py"):
    (weft.scratch / name).write_text(text)
    return name


def waits(stderr):
    return re.findall(r"^  rank (\d) (?:waits|is) in (MPI_\w+) at (.*?)(?: for |$)", stderr, re.M)


def barrier_places(weft):
    events = json.loads((weft.scratch / "t.json").read_text())["traceEvents"]
    return [each["args"]["at"] for each in events if each["name"] == "MPI_Barrier"]


def test_deadlock_report_names_the_lines(weft, python):
    job = """from binding import *
def receive(source):
    mpi.MPI_Recv(data, 1, BYTE, source, 0, WORLD, None)
if start() == 0:
    receive(1)
else:
    mpi.MPI_Barrier(WORLD)
"""
    result = weft.mpiexec("-n", 2, python, save(weft, job, "größe€.py"), env=AT_ONCE, status=1)
    assert waits(result.stderr) == [
        ("0", "MPI_Recv", "größe€.py:3"),
        ("1", "MPI_Barrier", "größe€.py:7"),
    ]


def test_line_is_found_while_another_thread_keeps_the_gil(weft, python):
    """It is read from outside the rank here, and from inside for the trace."""
    job = """from binding import *
import os, signal, threading
start(4096)
def receive():
    ctypes.CDLL(mpi._name).MPI_Sendrecv(data, 1, BYTE, 0, 1, data, 1, BYTE, 0, 2, SELF, None)
threading.Thread(target=receive, daemon=True).start()
mpi.MPI_Probe(0, 1, SELF, None)
ctypes.PyDLL(None).system(b"sleep 0.1; kill %d; exec sleep 60" % os.getppid())
"""
    result = weft.mpiexec("-n", 1, python, save(weft, job), status=None)
    assert waits(result.stderr) == [("0", "MPI_Sendrecv", "job.py:5")]


def test_library_is_named_with_the_line_that_called_it(weft, python):
    source = "#include <mpi.h>\nint solve(void) { return MPI_Barrier(MPI_COMM_WORLD) + 1; }"
    weft.compile(source, "-shared", "-fPIC", name="solver")
    job = "from binding import *\nstart()\nctypes.CDLL('./solver').solve()\nmpi.MPI_Finalize()"
    weft.run(python, save(weft, job), env={"WEFT_TRACE": "t.json"})
    assert "solver.c:2 from job.py:3" in (weft.scratch / "t.json").read_text()


def random_program(generator):
    """Each call notes its own line. Long gaps and statements reach every form of a line table."""
    call = "mpi.MPI_Barrier(note(sys._getframe().f_lineno))"
    shapes = [
        call,
        f"for _ in range(2):\n    if _: {call}",
        f"try:\n    1 / 0\nexcept ZeroDivisionError:\n    {call}\nfinally:\n    {call}",
        f"[{call} for _ in 'a']",
        f"next({call} for _ in 'a')",
        f"class Made:\n    def __init__(self): {call}\nfor _ in range(30): Made()",
        f"def later():\n    {call}\nin_thread(later)",
        f"exec(compile('\\n' * 7 + '{call}', 'job.py', 'exec'))",
        "[" + "rank, " * 400 + "]",
        "max(" + "\n" * 200 + "1, len(lines))",
    ]
    parts = [
        "from binding import *\nimport json, sys, threading\nlines = []",
        "def note(line):\n    lines.append(line)\n    return SELF",
        "def in_thread(run):\n    each = threading.Thread(target=run); each.start(); each.join()",
        "start(4096)",
        *(
            "\n" * generator.choice([0, 0, 1, 2, 5, 300]) + generator.choice(shapes)
            for _ in range(200)
        ),
        "mpi.MPI_Finalize()\nprint(json.dumps(lines))",
    ]
    return "\n".join(parts)


def test_lines_are_those_that_python_gives(weft, python):
    job = save(weft, random_program(random.Random(os.environ.get("TEST_SEED", "1"))))
    lines = json.loads(weft.run(python, job, env={"WEFT_TRACE": "t.json"}).stdout)
    assert barrier_places(weft) == [f"job.py:{line}" for line in lines]


def test_code_at_the_address_of_freed_code_has_its_own_lines(weft, python):
    job = """from binding import *
start()
for gap in range(5, 25):
    exec(compile("\\n" * gap + "mpi.MPI_Barrier(SELF)", "cell", "exec"))
mpi.MPI_Finalize()
"""
    weft.run(python, save(weft, job), env={"WEFT_TRACE": "t.json"})
    assert barrier_places(weft) == [f"cell:{line}" for line in range(6, 26)]


@pytest.mark.parametrize("version", ["3.11.0a3 (main)", "3.12.0b1 (main)", "3.99.0", "4.11.0"])
def test_unknown_interpreter_is_not_read(weft, version):
    """Offsets move until a version's first release candidate."""
    source = """#include <mpi.h>
        const void *PyType_Type[4], *PyCode_Type[4] = {0, PyType_Type}, *_PyRuntime[64];
        const char *Py_GetVersion(void) { return VERSION; }
        int Py_IsInitialized(void) { return 1; }
        void *PyGILState_GetThisThreadState(void) { return (void *)8; }
        int main(void) { MPI_Init(0, 0); MPI_Barrier(MPI_COMM_SELF); return MPI_Finalize(); }"""
    program = weft.compile(source, "-rdynamic", f'-DVERSION="{version}"')
    weft.run(program, env={"WEFT_TRACE": "t.json"})
    assert barrier_places(weft) == ["program.c:6"]


@pytest.mark.heavy
def test_mpi4py_deadlock(weft, with_mpi4py):
    job = """from mpi4py import MPI
from mpi4py.util import pkl5
world = MPI.COMM_WORLD
if world.rank == 0:
    world.recv(source=1)
elif world.rank == 1:
    pkl5.Intracomm(world).mprobe(source=0)
elif world.rank == 2:
    world.Barrier()
else:
    raise ValueError
"""
    env = AT_ONCE | {"MPI4PY_RC_THREAD_LEVEL": "single"}
    result = weft.mpiexec("-n", 4, with_mpi4py, save(weft, job), env=env, status=1)
    assert waits(result.stderr) == [
        ("0", "MPI_Mprobe", "job.py:5"),
        ("1", "MPI_Mprobe", "job.py:7"),
        ("2", "MPI_Barrier", "job.py:9"),
        ("3", "MPI_Finalize", "Python's exit"),
    ]


@pytest.mark.heavy
def test_mpi4py_mistakes(weft, with_mpi4py):
    job = """from mpi4py import MPI
world, data = MPI.COMM_WORLD, bytearray(8)
if world.rank == 0:
    world.Send([data, MPI.DOUBLE], 1)
else:
    world.Recv([data, MPI.INT], 0)
world.Allreduce(MPI.IN_PLACE, [data, MPI.INT], MPI.MAX if world.rank else MPI.SUM)
"""
    words = ["-n", 2, "--check", with_mpi4py, "-m", "mpi4py", save(weft, job)]
    stderr = weft.mpiexec(*words, status=None).stderr
    assert re.search(r"\[types\].*MPI_Send(_c)? at job.py:4", stderr)
    assert re.search(r"\[types\].*MPI_Recv(_c)? at job.py:6", stderr)
    assert re.search(r"called MPI_Allreduce(_c)? with MPI_(MAX|SUM) at job.py:7", stderr)
