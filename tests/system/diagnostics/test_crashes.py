"""The stack of a rank that dies of a signal or of a fatal error."""

import platform
import re
import shutil
import signal
from pathlib import Path

import pytest

from harness import unsupported
from test_deadlocks import two_hosts  # noqa: F401
from test_python import python, save  # noqa: F401

SOURCE = Path(__file__).with_name("crashes.c")
FORTRAN = SOURCE.with_suffix(".f90")
SEGV = 128 + signal.SIGSEGV
PATIENT = {"WEFT_KILL_GRACE": 60}
# Only x86-64 tells a handler whether the access was a write.
READ, WRITE = ("read of", "write to") if platform.machine() == "x86_64" else ("access to",) * 2
NEAR_NULL = f"SIGSEGV: {WRITE} address 0x18, which is at or near a null pointer"


def at(function, mark, source=SOURCE):
    lines = source.read_text().splitlines()
    number = next(i for i, line in enumerate(lines, 1) if re.search(rf"[*!] {mark}\b", line))
    return f"{function} at {source.name}:{number}"


def called_from(mark):
    return [at("run", mark), at("main", "MAIN")]


UPDATE = [at("store", "STORE"), at("update_cell", "UPDATE")]


def entries(text):
    """Each line of Weft's that has frames below it, and those."""
    found = re.findall(r"^weft: (.*)\n((?:    \S.*\n)+)", text, re.M)
    return {head: [line.strip() for line in frames.splitlines()] for head, frames in found}


def only_entry(result):
    assert len(entries(result.stderr)) == 1, result.stderr
    return entries(result.stderr).popitem()


@pytest.fixture(scope="module")
def crashes(module_weft):
    return module_weft.compile(SOURCE)


@pytest.fixture(scope="module")
def optimised(module_weft):
    return module_weft.compile(SOURCE, "-O2", "-fno-optimize-sibling-calls", name="optimised")


@pytest.mark.plain
@pytest.mark.parametrize("program", ["crashes", "optimised"])
def test_the_whole_report_of_a_segfault(weft, request, program):
    result = weft.mpiexec("-n", 2, request.getfixturevalue(program), "null", status=SEGV)
    first, *rest = result.stderr.splitlines()
    assert re.fullmatch("weft: mpiexec: rank 1 on .* killed by SIGSEGV .*stack is below", first)
    frames = [*UPDATE, *called_from("RUN_NULL")]
    assert rest == [f"weft: rank 1: {NEAR_NULL}", *(f"    {frame}" for frame in frames)]


ADDRESS = "address 0x[0-9a-f]+"
OVERFLOW = f"SIGSEGV: stack overflow at {ADDRESS}; raise `ulimit -s`.*"
CASES = {
    "no_function": (
        "SIGSEGV: jump to address 0x0, which is at or near a null pointer",
        ["? in no file", *called_from("RUN_JUMP")],
    ),
    "assert": ("SIGABRT", [at("fail_assertion", "ASSERT"), *called_from("RUN_ASSERT")]),
    "large_array": (OVERFLOW, called_from("RUN_LARGE")),
    "recursion": (
        OVERFLOW,
        [at("recurse", "RECURSE"), "(recursion)", "(the outer calls are too many to follow)"],
    ),
    "overrun": (
        f"SIGSEGV in MPI_Pack: {READ} {ADDRESS}, which is protected; "
        r"that is [4-8]\d\d\d bytes past the start of the argument inbuf",
        ["MPI_Pack", at("pack_too_much", "PACK"), *called_from("RUN_PACK")],
    ),
    "gather": (
        "SIGSEGV in MPI_Gather: .*; that is 4096 bytes past the start of the argument recvbuf",
        ["MPI_Gather", at("gather_too_much", "GATHER"), *called_from("RUN_GATHER")],
    ),
    "read_only": (
        f"SIGSEGV in MPI_Recv: {WRITE} {ADDRESS}, which is read-only; that is the argument buf",
        ["MPI_Recv", at("receive_into_constant", "RECEIVE"), *called_from("RUN_RECEIVE")],
    ),
    "bad_output": (
        "SIGSEGV in MPI_Type_contiguous: .*; that is the argument newtype",
        ["MPI_Type_contiguous", *called_from("RUN_OUTPUT")],
    ),
    "op": (
        f"SIGSEGV: {WRITE} address 0x8, .*pointer",
        [
            *UPDATE,
            at("faulty_op", "OP"),
            "MPI_Reduce_local",
            at("reduce", "REDUCE"),
            *called_from("RUN_OP"),
        ],
    ),
    "threads": (NEAR_NULL, [*UPDATE, at("crash_together", "THREAD")]),
}
if platform.machine() == "x86_64":
    CASES["division"] = ("SIGFPE: integer division by zero", called_from("RUN_DIVISION"))


@pytest.mark.plain
@pytest.mark.parametrize("case", CASES)
def test_the_cause_and_the_place(weft, crashes, case):
    cause, outer_frames = CASES[case]
    status = 128 + signal.Signals[re.match("SIG[A-Z]+", cause)[0]]
    limited = ["prlimit", f"--stack={8 << 20}"]
    head, frames = only_entry(weft.mpiexec("-n", 2, *limited, crashes, case, status=status))
    assert re.fullmatch(f"rank 1: {cause}", head)
    assert frames[-len(outer_frames) :] == outer_frames
    assert len(frames) <= len(outer_frames) + 2  # at most one of Weft's and one of libc's


@pytest.mark.parametrize(
    ("case", "status", "head", "call"),
    [("error", 6, "MPI_ERR_RANK in MPI_Send", "MPI_Send"), ("abort", 7, "MPI_Abort", "MPI_Abort")],
)
def test_a_fatal_error_has_its_message_and_a_stack(weft, crashes, case, status, head, call):
    result = weft.mpiexec("-n", 2, crashes, case, status=status)
    assert result.stderr.startswith(f"weft: rank 1: {call}")
    assert only_entry(result) == (f"rank 1: {head}", [call, *called_from(f"RUN_{case.upper()}")])


@pytest.mark.plain
def test_ranks_that_die_alike_are_folded(weft, crashes, two_hosts):  # noqa: F811
    result = weft.mpiexec(*two_hosts, "-n", 4, crashes, "all_two_ways", env=PATIENT, status=None)
    assert entries(result.stderr).keys() == {f"ranks 1, 3: {NEAR_NULL}", "ranks 0, 2: SIGABRT"}
    result = weft.mpiexec("-n", 6, crashes, "all_own_address", env=PATIENT, status=SEGV)
    head, frames = only_entry(result)
    assert head.startswith(f"ranks 0-5: SIGSEGV, on rank 0: {WRITE} address 0x0,")
    assert frames == [*UPDATE, *called_from("RUN_OWN")]


def test_the_same_error_on_all_ranks_has_one_stack(weft, crashes):
    result = weft.mpiexec("-n", 8, crashes, "all_error", env=PATIENT, status=6)
    assert only_entry(result)[0] == "ranks 0-7: MPI_ERR_RANK in MPI_Send"
    assert "weft: rank 3: MPI_Send: " in result.stderr


@pytest.mark.plain
@pytest.mark.parametrize("case", ["handler_before", "handler_after", "child", "cpu_limit"])
def test_a_fault_that_the_program_survives_is_not_reported(weft, crashes, case):
    assert weft.mpiexec("-n", 2, crashes, case).stderr == ""


@pytest.mark.plain
@pytest.mark.parametrize(("case", "output"), [("chained", "passing on\n"), ("restored", "")])
def test_a_handler_may_pass_the_signal_on_or_be_taken_back(weft, crashes, case, output):
    result = weft.mpiexec("-n", 2, crashes, case, status=SEGV)
    head, frames = only_entry(result)
    assert (head, result.stdout) == ("rank 1: SIGSEGV", output)
    assert frames[-4:-2] == UPDATE


@pytest.mark.plain
def test_without_a_launcher_and_when_turned_off(weft, crashes):
    result = weft.run(crashes, "null", status=-signal.SIGSEGV)
    assert only_entry(result) == (f"rank 0: {NEAR_NULL}", [*UPDATE, *called_from("RUN_NULL")])
    off = {"WEFT_CRASH_STACKS": "off"}
    assert weft.run(crashes, "null", env=off, status=-signal.SIGSEGV).stderr == ""
    assert entries(weft.run(crashes, "error", env=off, status=6).stderr) == {}


@pytest.mark.plain
def test_without_debug_information_symbols_or_libdw(weft, crashes):
    weft.run("strip", "--strip-debug", crashes, "-o", "plain")
    frames = only_entry(weft.mpiexec("-n", 1, "./plain", "null", status=SEGV))[1]
    assert frames == ["update_cell in plain", "run in plain", "main in plain"]
    weft.run("strip", crashes, "-o", "bare")
    frames = only_entry(weft.mpiexec("-n", 1, "./bare", "null", status=SEGV))[1]
    offsets = [frame.removeprefix("bare+") for frame in frames]
    names = weft.run("addr2line", "-f", "-e", crashes, *offsets).stdout.splitlines()[::2]
    assert names == ["store", "run", "main"]
    (weft.scratch / "libdw.so.1").touch()
    result = weft.mpiexec("-n", 1, "./bare", "null", env={"LD_LIBRARY_PATH": "."}, status=SEGV)
    advice = "(install libdw, from elfutils, to see the whole stack)"
    assert only_entry(result) == (f"rank 0: {NEAR_NULL}", [frames[0], advice])


@pytest.mark.plain
def test_fortran_keeps_its_own_backtrace(weft):
    if not weft.command("mpifort").exists():
        pytest.skip("Weft was built without its Fortran modules")
    weft.run(weft.command("mpifort"), "-g", FORTRAN, "-o", "heat")
    result = weft.mpiexec("-n", 1, "./heat", status=SEGV)
    marks = {"update": "UPDATE", "relax": "RELAX", "heat": "MAIN"}
    assert only_entry(result)[1] == [at(*mark, FORTRAN) for mark in marks.items()]
    assert "Program received signal SIGSEGV" in result.stderr
    head, frames = only_entry(weft.mpiexec("-n", 1, "./heat", "short", status=SEGV))
    assert re.fullmatch("rank 0: SIGSEGV in MPI_Barrier: .* including ierror", head)
    assert frames == ["MPI_Barrier", at("heat", "BARRIER", FORTRAN)]


@pytest.mark.plain
@pytest.mark.parametrize(
    ("mistake", "status", "head"),
    [
        ("mpi.MPI_Send(data, 1, BYTE, 9, 0, WORLD)", 6, "MPI_ERR_RANK in MPI_Send"),
        ("ctypes.string_at(8)", SEGV, f"SIGSEGV: {READ} address 0x8"),
    ],
)
def test_python_has_its_own_frames(weft, python, mistake, status, head):  # noqa: F811
    job = save(weft, f"from binding import *\ndef step():\n    {mistake}\nstart()\nstep()\n")
    found, frames = only_entry(weft.mpiexec("-n", 1, python, job, status=status))
    assert found.startswith(f"rank 0: {head}")
    assert frames[-2:] == ["step at job.py:3", "<module> at job.py:5"]
    assert not [frame for frame in frames if "PyEval" in frame]


IN_BACKGROUND = """#include <mpi.h>
#include <unistd.h>
int main(void)
{
    static const int constant = 1;
    int rank;
    MPI_Request request;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Irecv((int *)&constant, 1, MPI_INT, 1, 0, MPI_COMM_WORLD, &request);
    if (rank == 1)
        MPI_Send(&rank, 1, MPI_INT, 0, 0, MPI_COMM_WORLD);
    pause();
}
"""


@pytest.mark.plain
def test_a_fault_in_the_progress_thread(weft):
    head, _ = only_entry(weft.mpiexec("-n", 2, weft.compile(IN_BACKGROUND), status=SEGV))
    assert re.match("rank 0: SIGSEGV.* which is read-only", head)


TEMPLATE = """#include <mpi.h>
#include <vector>
template <class T> struct Grid { T get(int i) { return std::vector<T>().at(i); } };
int main() { MPI_Init(0, 0); Grid<std::vector<int>>().get(3); }
"""


@pytest.mark.heavy
@pytest.mark.plain
def test_an_uncaught_exception_in_a_template(weft):
    (weft.scratch / "grid.cc").write_text(TEMPLATE)
    weft.run(weft.command("mpicxx"), "-g", "grid.cc", "-o", "grid")
    frames = only_entry(weft.mpiexec("-n", 1, "./grid", status=128 + signal.SIGABRT))[1]
    assert frames[-2:] == ["Grid<>::get at grid.cc:3", "main at grid.cc:4"]


@pytest.mark.heavy
@pytest.mark.plain
def test_under_hydra(weft, crashes):
    hydra = shutil.which("mpiexec.hydra") or pytest.skip("needs MPICH's launcher")
    result = weft.run(hydra, "-n", 2, crashes, "null", status=None)
    assert only_entry(result) == (f"rank 1: {NEAR_NULL}", [*UPDATE, *called_from("RUN_NULL")])


@pytest.mark.heavy
@pytest.mark.plain
def test_the_core_file_shows_the_fault_itself(weft, crashes):
    if not Path("/proc/sys/kernel/core_pattern").read_text().startswith("core"):
        unsupported("core files go elsewhere")
    weft.mpiexec("-n", 1, "prlimit", "--core=unlimited", crashes, "null", status=SEGV)
    (core,) = weft.scratch.glob("core*")
    steps = ["-ex", "frame", "-ex", "print $_siginfo._sifields._sigfault.si_addr"]
    output = weft.run("gdb", "--nx", "--batch", *steps, crashes, core).stdout
    assert re.search(r"^#0 .*\bstore \(", output, re.M)
    assert output.endswith("0x18\n")


@pytest.mark.heavy
@pytest.mark.plain
def test_a_jvm_that_is_loaded_later_keeps_its_log(weft):
    jvms = sorted(Path("/usr/lib/jvm").glob("*/lib/server/libjvm.so")) or pytest.skip("needs Java")
    program = weft.compile(SOURCE.with_name("late_jvm.c"), "-ldl")
    for jvm in {path.resolve() for path in jvms}:
        weft.mpiexec("-n", 1, program, jvm, status=128 + signal.SIGABRT)
        (log,) = weft.scratch.glob("hs_err_pid*.log")
        assert re.search(r"SIGSEGV \(0xb\) at pc.*si_addr: 0x0+18\n", log.read_text(), re.S)
        log.unlink()


@pytest.mark.heavy
@pytest.mark.plain
def test_mpi4py_with_a_bad_buffer(weft):
    job = """from mpi4py import MPI
nowhere = MPI.memory.fromaddress(8000, 64)
MPI.COMM_SELF.Sendrecv(bytearray(64), 0, recvbuf=nowhere)
"""
    result = weft.mpiexec("-n", 1, "/usr/bin/python3", save(weft, job), status=SEGV)
    head, frames = only_entry(result)
    assert re.fullmatch("rank 0: SIGSEGV in MPI_Sendrecv: .* the argument recvbuf", head)
    assert frames[-2:] == ["MPI_Sendrecv", "<module> at job.py:3"]
