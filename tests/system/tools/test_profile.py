"""mpiexec --profile and --trace. unit/diagnostics/profile_page.c tests made-up large jobs."""

import html
import json
import os
import re
import shutil
import signal
import time

import pytest

from harness import ROOT, TIME_LIMIT
from jobs import script

EXAMPLE = ROOT / "examples/unbalanced.c"
BOTH = ["--profile", "p.html", "--trace", "t.json"]


@pytest.fixture(scope="module")
def program(module_weft):
    return module_weft.compile(ROOT / "tests/system/tools/known_traffic.c", "-pthread")


@pytest.fixture(scope="module")
def example(module_weft):
    return module_weft.compile(EXAMPLE)


def page(weft, name="p.html"):
    return (weft.scratch / name).read_text()


def heading(text):
    return re.search(r"<h1>(.*)</h1>", text)[1]


def traffic(text):
    """Bytes by the sender's and the receiver's rank, as in "01"."""
    cells = re.findall(r"rank (\d) to rank (\d): (\d+) B<", text)
    return {source + target: int(size) for source, target, size in cells}


def events(weft, rank):
    trace = json.loads(page(weft, "t.json"))["traceEvents"]
    return [each for each in trace if each["ph"] == "X" and each["pid"] == rank + 1]


def test_example_names_its_slow_rank_and_lines(weft, example):
    result = weft.mpiexec("-n", 3, *BOTH, example)
    assert f"wrote the profile to {weft.scratch}/p.html" in result.stderr
    assert "<b>Rank 2</b> works for" in page(weft)
    lines = EXAMPLE.read_text().splitlines()
    line = next(number for number, text in enumerate(lines, 1) if "MPI_Allreduce" in text)
    assert re.search(rf"MPI_Allreduce</b>.*unbalanced\.c:{line}<.*<td>120<", page(weft))
    sums = [each for each in events(weft, 1) if each["name"] == "MPI_Allreduce"]
    assert [each["args"]["at"] for each in sums] == [f"unbalanced.c:{line}"] * 40
    assert {each["args"].get("peer") for each in events(weft, 1)} == {None, 0, 2}
    assert not list(weft.scratch.glob(".weft-*"))


@pytest.mark.transports
@pytest.mark.parametrize(
    ("case", "expected"),
    [
        ("messages", {"01": 40, "12": 44, "20": 48}),
        ("reversed", {"20": 12, "21": 7, "10": 5}),
        ("persistent", {"01": 30, "12": 30, "20": 30}),
        ("in_place", {"01": 11, "02": 11, "10": 12, "12": 12, "20": 13, "21": 13}),
        ("neighbours", {"01": 6, "12": 6, "10": 4, "21": 4}),
        ("one_sided", {"01": 20, "20": 30}),
        ("sessions", {"10": 16, "12": 16}),
    ],
)
def test_map_shows_what_the_program_sent(weft, program, case, expected):
    weft.mpiexec("-n", 3, "--profile", "p.html", program, case)
    assert traffic(page(weft)) == expected


@pytest.mark.parametrize("case", ["polling", "late"])
def test_polling_and_finalizing_are_waiting(weft, program, case):
    weft.mpiexec("-n", 3, *BOTH, program, case)
    assert "class=slow title='rank 1 " in page(weft)


@pytest.mark.threads
def test_trace_is_bounded_and_keeps_every_call(weft, program):
    weft.mpiexec("-n", 3, *BOTH, program, "threads", env={"WEFT_TRACE_EVENTS": 900})
    for rank in range(3):
        own = events(weft, rank)
        assert len(own) <= 300
        assert sum(each["args"].get("calls", 1) for each in own) == 4001
        ends = {}
        for each in own:
            assert round(each["ts"] * 1000) >= ends.get(each["tid"], 0)
            ends[each["tid"]] = round((each["ts"] + each["dur"]) * 1000)


def figures(weft):
    return json.loads(page(weft, "p.json"))


def check_files(profile):
    files = {each.pop("name"): each for each in profile["files"]}
    keys = ["ranks", "bytes_written", "bytes_read", "writes", "reads", "small_accesses"]
    written = 3 * (128 * 1024 + 300)
    assert {name: [each[key] for key in keys] for name, each in files.items()} == {
        "<data>": [3, written, 30, 12, 3, 12],
        "own": [1, 7, 0, 1, 0, 1],
    }
    data = files["<data>"]
    assert 0 < data["time_ns"] <= profile["all_files"]["time_ns"] <= profile["elapsed_ns"]
    assert data["bytes_per_second"] == pytest.approx((written + 30) * 1e9 / data["time_ns"], abs=1)
    assert profile["all_files"]["bytes_written"] == written + 7


def test_files(weft, program):
    weft.mpiexec("-n", 3, "--profile", "p.json", program, "files")
    check_files(figures(weft))
    sizes = {each["call"]: each["bytes"] for each in figures(weft)["sites"]}
    assert (sizes["MPI_File_write_at"], sizes["MPI_File_iwrite_at_all"]) == (300, 3 << 17)
    weft.mpiexec("-n", 3, "--profile", "p.html", program, "files")
    assert "&#60;data&#62;</code><td>3<td>385 KiB<td>30 B<td>15<td>12<" in page(weft)
    assert "id=windows" not in page(weft)


def test_one_sided_calls(weft, program):
    weft.mpiexec("-n", 3, "--profile", "p.JSON", program, "one_sided")
    kinds = json.loads(page(weft, "p.JSON"))["one_sided"]
    assert kinds.pop("operations_by_target") == [0, 1, 1]
    used = {kind: (each["calls"], each["bytes"]) for kind, each in kinds.items() if each["calls"]}
    assert used == {"put": (1, 20), "get": (1, 30), "fence": (6, 0)}
    weft.mpiexec("-n", 3, "--profile", "p.html", program, "one_sided")
    assert "<b>Get</b><td>1<td>30 B<" in page(weft)
    assert "id=files" not in page(weft)


def names_in(value):
    if isinstance(value, dict):
        return {*value, *names_in(list(value.values()))}
    return {name for each in value for name in names_in(each)} if isinstance(value, list) else set()


def test_json_adds_up_and_is_documented(weft, program):
    weft.mpiexec("-n", 3, "--profile", "p.json", program, "messages")
    profile = figures(weft)
    assert profile["finished"]
    assert profile["traffic"] == [[0, 40, 0], [0, 0, 44], [48, 0, 0]]
    assert profile["busiest_pair"] == {"from": 2, "to": 0, "bytes": 48}
    assert profile["message_sizes"] == [{"up_to": 64, "messages": 3, "bytes": 132}]
    for key in "computing_ns", "waiting_ns", "transfer_ns":
        assert profile[key] == sum(each[key] for each in profile["ranks"])
    times = [each["time_ns"] for each in profile["sites"]]
    assert times == sorted(times, reverse=True)
    assert sum(times) == profile["waiting_ns"] + profile["transfer_ns"]
    manual = (ROOT / "docs/guides/profiling.md").read_text()
    assert [name for name in names_in(profile) if f"`{name}`" not in manual] == []


def check_early_end(weft, stderr, ended_in):
    assert stderr.count("wrote the profile") == stderr.count("wrote the trace") == 1
    profile = figures(weft)
    assert not profile["finished"]
    assert profile["traffic"] == [[0, 40, 0], [0, 0, 44], [48, 0, 0]]
    check_files(profile)
    open_sites = {each["call"]: each for each in profile["sites"] if each["unfinished"]}
    assert {call: each["unfinished"] for call, each in open_sites.items()} == ended_in
    last = events(weft, 2)[-1]
    assert (last["name"], last["args"]["unfinished"]) == ("MPI_Sendrecv", True)
    assert last["args"]["at"].startswith("known_traffic.c:")
    assert last["args"]["waiting_us"] <= last["dur"]


@pytest.mark.parametrize(
    ("how", "status"), [("abort", 5), ("exit", 1), ("kill", 137), ("deadlock", 1)]
)
def test_failed_job_has_a_profile_and_a_trace(weft, program, how, status):
    words = ["-n", 3, "--profile", "p.json", "--trace", "t.json", program, "early_end"]
    env = {"END": how, "WEFT_DEADLOCK_DELAY": 100, "WEFT_DEADLOCK": "abort"}
    result = weft.mpiexec(*words, env=env, status=status)
    probe = {"MPI_Probe": 1} if how == "deadlock" else {}
    check_early_end(weft, result.stderr, {"MPI_Sendrecv": 2} | probe)
    assert how != "deadlock" or events(weft, 2)[-1]["args"]["waiting_us"] > 0


def test_cancelled_job_has_a_profile_and_a_trace(weft, program):
    words = ["-n", 3, "--profile", "p.json", "--trace", "t.json", program, "early_end"]
    with weft.start(weft.command("mpiexec"), *words, env={"END": "never"}) as job:
        assert job.stdout.readline() == "ready\n"
        job.send_signal(signal.SIGTERM)
        check_early_end(weft, job.communicate(timeout=60)[1], {"MPI_Sendrecv": 2})


@pytest.mark.heavy
@pytest.mark.plain
def test_failed_job_on_three_hosts(weft, program):
    if os.geteuid() != 0:
        pytest.skip("needs root")
    rig = [ROOT / "tests/cluster/cluster", "--nodes", 3, "--", weft.command("mpiexec")]
    words = ["--host", "node2,node1,node3", "--profile", "p.json", "--trace", "t.json"]
    result = weft.run(*rig, *words, "-x", "END=kill", program, "early_end", status=137)
    check_early_end(weft, result.stderr, {"MPI_Sendrecv": 2})
    assert [each["host"] for each in figures(weft)["ranks"]] == ["node2", "node1", "node3"]


def test_rank_that_dies_at_once_has_a_profile(weft, program):
    for _ in range(10):
        result = weft.mpiexec("-n", 1, "--profile", "p.json", program, "die", status=137)
        assert "wrote the profile" in result.stderr


def test_death_after_finalizing_does_not_cost_the_profile(weft, program):
    words = ["-n", 3, "--profile", "p.json", "--trace", "t.json", program, "death_at_exit"]
    stderr = weft.mpiexec(*words, status=137).stderr
    assert (stderr.count("wrote the"), stderr.count("no profile")) == (2, 0)
    assert figures(weft)["finished"]


def test_job_that_is_cancelled_while_it_writes_its_trace(weft, program):
    """Rank 0 is held up by a pipe, when rank 4 has passed on the timeline of rank 5."""
    os.mkfifo(weft.scratch / "t.json")
    words = ["-n", 8, "--profile", "p.json", "--trace", "t.json", program, "own_sizes"]
    with weft.start(weft.command("mpiexec"), *words) as job:
        assert any("wrote the profile" in line for line in job.stderr)
        job.send_signal(signal.SIGTERM)
        deadline = time.monotonic() + TIME_LIMIT
        while figures(weft)["finished"]:  # until rank 0 is gone, and mpiexec has taken over
            assert time.monotonic() < deadline
            time.sleep(0.01)
        trace = json.loads(page(weft, "t.json"))["traceEvents"]
    sent = [(each["pid"], each["args"]["bytes"]) for each in trace if "Sendrecv" in each["name"]]
    assert sent == [(number, number) for number in range(1, 9)]


def test_library_may_call_mpi_while_it_is_being_loaded(weft):
    """The loader holds a lock meanwhile, which naming another thread's call site must not need."""
    library = """#include <mpi.h>
        __attribute__((constructor)) static void load(void) {
            MPI_Sendrecv(0, 0, MPI_BYTE, 0, 1, 0, 0, MPI_BYTE, 0, 2, MPI_COMM_SELF, 0);
        }"""
    job = """#include <dlfcn.h>
        #include <mpi.h>
        #include <pthread.h>
        static void *load(void *path) { return dlopen(path, RTLD_NOW); }
        int main(void) {
            pthread_t thread;
            MPI_Init_thread(0, 0, MPI_THREAD_MULTIPLE, &(int){0});
            pthread_create(&thread, 0, load, "./plugin");
            MPI_Recv(0, 0, MPI_BYTE, 0, 1, MPI_COMM_SELF, 0);
            MPI_Send(0, 0, MPI_BYTE, 0, 2, MPI_COMM_SELF);
            pthread_join(thread, 0);
            return MPI_Finalize();
        }"""
    weft.compile(library, "-shared", "-fPIC", name="plugin")
    weft.run(weft.compile(job, "-pthread", "-ldl"), env={"WEFT_PROFILE": "p.json"}, seconds=20)
    assert {"plugin.c:3", "program.c:10"} <= {each["place"] for each in figures(weft)["sites"]}


def test_page_says_where_a_job_ended(weft, program):
    weft.mpiexec("-n", 3, *BOTH, program, "early_end", env={"END": "abort"}, status=5)
    assert "This job did not finish" in page(weft)
    assert "Rank 0 and 1 more ended in MPI_Sendrecv at <code>known_traffic.c:" in page(weft)


def test_profile_has_the_dead_of_a_job_that_goes_on(weft, program):
    words = ["-n", 3, "--with-ft", "ulfm", "--profile", "p.json", program, "survived_death"]
    weft.mpiexec(*words, status=None)
    assert figures(weft)["traffic"] == [[0, 40, 0], [0, 0, 44], [48, 0, 0]]


def test_forked_child_is_left_out(weft, program):
    weft.mpiexec("-n", 3, "--profile", "p.json", program, "forked")
    assert "MPI_Comm_get_name" not in page(weft, "p.json")


def test_job_without_a_launcher(weft, example):
    weft.run(example, env={"WEFT_PROFILE": "p.html"})
    assert heading(page(weft)) == "Computing limits this job, not MPI"


def test_spawned_job_has_its_own_page(weft, program):
    weft.mpiexec("-n", 3, "--profile", "p.html", program, "spawn")
    (other,) = weft.scratch.glob("p.*.html")
    assert "3 ranks on" in page(weft)
    assert "1 rank on" in other.read_text()


def test_path_is_the_one_that_was_meant(weft, program):
    (weft.scratch / "link.html").symlink_to("p.html")
    (weft.scratch / "p.html").write_text("old")
    words = ["-n", 3, "-wdir", "/", "--profile", "link.html", "--trace", "/dev/null"]
    weft.mpiexec(*words, program, "messages")
    weft.mpiexec("-n", 3, program, "change_surroundings", env={"WEFT_TRACE": "t.json"})
    assert heading(page(weft))
    assert events(weft, 2)


def test_names_stay_text(weft):
    name = "<b>&'\"\\\t\udcff"
    source = weft.scratch / "<i a=\"\\'>.c"
    shutil.copy(EXAMPLE, source)
    weft.mpiexec(*BOTH, weft.compile(source, name=name))
    shown = "<b>&'\"\\\ufffd\ufffd"
    assert html.unescape(re.search(r"<title>(.*?)<", page(weft))[1]) == f"Profile of {shown}"
    assert "<i a=" not in page(weft)
    assert json.loads(page(weft, "t.json"))["otherData"]["program"] == shown
    assert events(weft, 0)[0]["args"]["at"].startswith(source.name)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--profile", "none/p.html"], "cannot write the profile to 'none/p.html' (No such file"),
        (["--trace", "."], "cannot write the trace to '.' (Is a directory)"),
        (["--profile", "-n", "2"], "--profile needs the name of the file"),
        (["--profile", "./job"], "would replace the program './job'"),
    ],
)
def test_bad_path_is_refused_before_the_job(weft, words, message):
    job = script(weft.scratch / "job", "echo ran")
    result = weft.mpiexec(*words, job, status=2)
    assert message in result.stderr
    assert result.stdout == ""
    assert job.read_text().endswith("echo ran\n")


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"WEFT_PROFILE": "none/p.html"}, "cannot write the profile"),
        ({"WEFT_PROFILE": "same", "WEFT_TRACE": "same"}, "would both go to"),
    ],
)
def test_bad_parameter_fails_mpi_init(weft, example, variables, message):
    result = weft.mpiexec("-n", 2, example, env=variables, status=None)
    assert result.returncode != 0
    assert message in result.stderr
    assert result.stdout == ""


def test_job_that_fails_before_mpi_leaves_the_old_page(weft):
    (weft.scratch / "p.html").write_text("old")
    weft.mpiexec("-n", 3, "--profile", "p.html", "false", status=1)
    assert page(weft) == "old"


def test_page_goes_elsewhere_if_its_place_fails(weft, program):
    (weft.scratch / "folder").mkdir()
    words = ["-n", 3, "--profile", "folder/p.html", "--trace", "/dev/full"]
    result = weft.mpiexec(*words, program, "remove_folder", env={"TMPDIR": weft.scratch})
    saved_page, saved_trace = re.findall(r"so it is in (.*)", result.stderr)
    assert heading(page(weft, saved_page))
    assert json.loads(page(weft, saved_trace))["traceEvents"]


@pytest.mark.parametrize("rank", [0, 1])
def test_ranks_with_different_settings_do_not_hang(weft, program, rank):
    sections = [["-n", 1, program, "late"] for _ in range(2)]
    sections[rank][:0] = ["-env", "WEFT_PROFILE", "p.html"]
    result = weft.mpiexec(*sections[0], ":", *sections[1], status=1)
    assert f"rank {1 - rank} on" in result.stderr


@pytest.mark.parametrize("rank", [0, 4, 5])
def test_a_trace_on_one_rank_does_not_cost_the_profile(weft, program, rank):
    words = ["--profile", "p.html"]
    for each in range(6):
        trace = ["-env", "WEFT_TRACE", "t.json"] * (each == rank)
        words += [*trace, "-n", 1, program, "late", ":"]
    assert "different settings for tracing" in weft.mpiexec(*words[:-1]).stderr
    assert heading(page(weft))
    assert rank > 0 or events(weft, 0)


def test_cpp_function_is_named_without_debug_information(weft):
    (weft.scratch / "job.cpp").write_text("""#include <mpi.h>
        namespace grid { int swap(int, char) { return MPI_Barrier(MPI_COMM_WORLD); } }
        int main() { MPI_Init(0, 0); grid::swap(1, 2); return MPI_Finalize(); }""")
    weft.run(weft.command("mpicxx"), "-Wl,--no-as-needed", "job.cpp")
    weft.mpiexec(*BOTH, "./a.out")
    assert events(weft, 0)[0]["args"]["at"] == "grid::swap"


@pytest.mark.plain
@pytest.mark.parametrize(
    "wrapper",
    [
        "mpifort",
        *(pytest.param(f"mpifort.{mpi}", marks=pytest.mark.heavy) for mpi in ("mpich", "openmpi")),
    ],
)
def test_fortran_sites_are_in_the_program(weft, wrapper):
    if wrapper == "mpifort" and not (wrapper := weft.command(wrapper)).exists():
        pytest.skip("Weft was built without its Fortran modules")
    calls = ["Init()", "Barrier(MPI_COMM_WORLD)", "Finalize()"]
    source = "".join(["use mpi_f08\n", *(f"call MPI_{call}\n" for call in calls), "end\n"])
    (weft.scratch / "job.f90").write_text(source)
    weft.run(wrapper, "-g", "job.f90")
    weft.mpiexec("-n", 2, *BOTH, "./a.out")
    assert [each["args"]["at"] for each in events(weft, 1)] == ["job.f90:3", "job.f90:4"]


@pytest.mark.heavy
@pytest.mark.plain
def test_chromium_shows_a_page_of_1000_ranks(weft):
    weft.run(weft.program("unit_profile_page"), "p.html")
    browser = ["chromium", "--headless", "--disable-gpu", "--disable-background-networking"]
    browser += ["--host-resolver-rules=MAP * ~NOTFOUND", "--enable-logging=stderr"]
    browser += ["--no-sandbox"] * (os.geteuid() == 0)
    url = (weft.scratch / "p.html").as_uri()
    result = weft.run(*browser, "--screenshot=p.png", "--dump-dom", url)
    assert heading(result.stdout) == "The others wait for rank 517"
    assert "<b>&lt;script&gt;alert(" in result.stdout
    assert not re.search("<script|<img", re.sub(r'title="[^"]*"', "", result.stdout))
    sections = re.findall(r'<section id="(\w+)"', result.stdout)
    assert sections == ["ranks", "map", "sizes", "sites", "files", "gpu"]
    assert "CONSOLE" not in result.stderr  # such as a refusal to load something
    assert (weft.scratch / "p.png").stat().st_size > 20_000
