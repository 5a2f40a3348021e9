"""What `mpiexec --check` finds. That it finds nothing in correct programs is for tests/mpi."""

import re

import pytest

from harness import ROOT, unsupported

SOURCE = ROOT / "tests/system/tools/checked_mistakes.c"
BUFFERS = SOURCE.with_name("checked_buffers.c")
RACES = SOURCE.with_name("checked_races.c")
FOUND = 66
PLACES = {
    match[1]: f"{source.name}:{number}"
    for source in (SOURCE, BUFFERS, RACES)
    for number, line in enumerate(source.read_text().splitlines(), start=1)
    if (match := re.search(r"; +/\* (\w+) \*/$", line))
}

# The case, its ranks, the kind of finding, and a pattern in which <name> is a line of the program.
MISTAKES = [
    ("types_short", 2, "types", "rank 0 sends 4 x MPI_INT with tag 7 in MPI_Send at <int_send>, "
     "but rank 1 receives that as 262144 x MPI_FLOAT in MPI_Recv at <float_receive>; give"),
    ("types_long", 2, "types", "262144 x MPI_INT .*<int_send>.*<float_receive>"),
    ("types_unexpected", 4, "types", "1000 x MPI_INT .*<int_send>.*<float_receive>"),
    ("types_swapped", 2, "types", "2 x {MPI_INT, MPI_DOUBLE} .*<persistent_send>.*"
     "2 x {MPI_DOUBLE, MPI_INT} in MPI_Recv_init at <persistent_receive>"),
    ("types_self", 1, "types", "rank 0 sends 2 x MPI_INT .*rank 0 .*1 x MPI_DOUBLE .*<self>"),
    ("types_buffered", 2, "types", "MPI_Bsend at <bsend>.*MPI_UNSIGNED in MPI_Mrecv at <mrecv>"),
    ("types_truncated", 2, "types", "3 x .*<longer>.*2 x .*<shorter>; receive with a larger"),
    ("types_allreduce", 2, "types", "gives 2 x .* to MPI_Allreduce at <sum>, but rank . expects"),
    ("types_ibcast", 4, "types", "4 x MPI_FLOAT .. MPI_Ibcast at <ibcast>"),
    ("types_gather", 3, "types", "2 x MPI_INT .*rank 0 expects 1 x MPI_DOUBLE .*<gather>"),
    ("types_gatherv", 4, "types", "rank 3 gives 1 x MPI_FLOAT .*rank 0 expects .*<gatherv>"),
    ("types_alltoallv", 3, "types", "rank 2 expects 1 x MPI_FLOAT in MPI_Alltoallv at <varied>"),
    ("types_neighbors", 3, "types", "rank 1 gives .*rank 2 expects .*<neighbors>"),
    ("types_inter", 2, "types", "rank 0 gives .*rank 1 expects .*<inter>"),
    ("types_put", 2, "types", "MPI_Put at <typed_put> moves MPI_INT into a buffer of MPI_FLOAT"),
    ("head_to_head", 1, "buffering", "rank 0's MPI_Send at <send_first>, to rank 0"),
    ("head_to_head", 4, "buffering", "<send_first>, to rank . with tag 7, works only because it is "
     "buffered.*MPI_Sendrecv"),
    ("wait_first", 2, "buffering", "MPI_Isend at <wait_first>"),
    ("send_across_barrier", 2, "buffering", "rank 0's MPI_Send at <before_barrier>, to rank 1"),
    ("changed_short", 2, "changed", "rank 0 .*MPI_Isend at <changed_send> before MPI_Wait at "
     "<changed_wait>"),
    ("changed_long", 2, "changed", "<changed_send>"),
    ("changed_strided", 2, "changed", "<changed_send>"),
    ("changed_unmapped", 2, "changed", "<unmapped>"),
    ("changed_operand", 2, "changed", "MPI_Iallreduce at <operand>"),
    ("overlap_solid", 2, "overlap", "<second_receive> overlaps .*<first_receive>"),
    ("overlap_strided", 2, "overlap", "<second_receive> overlaps .*<first_receive>"),
    ("overlap_collective", 2, "overlap", "MPI_Allgather at <allgather> overlaps .*<pending>"),
    ("freed_request", 2, "freed", "<request_use> uses .* request .*MPI_Wait at <request_end>"),
    ("freed_behind_complete", 1, "freed", "<any_use> uses .* request .*MPI_Wait at <any_end>"),
    ("freed_behind_complete_late", 1, "freed", "<any_use> uses .* request .*<any_end>"),
    ("freed_type", 1, "freed", "<type_use> uses .* datatype .*MPI_Type_free at <type_end>"),
    ("freed_comm", 2, "freed", "<comm_use> uses .* communicator .*<comm_end>"),
    ("no_epoch", 2, "epochs", "MPI_Put at <lone_put> is outside.*MPI_Win_fence"),
    ("after_last_fence", 2, "epochs", "MPI_Get at <late_get> is outside .*<window_end>"),
    ("request_in_fence", 2, "epochs", "MPI_Rget at <rget> accesses rank . without a lock"),
    ("left_request", 2, "requests", "never completed 2 requests from MPI_Irecv at <left_receive>"),
    ("left_persistent", 2, "handles", "never freed 1 request from .*<left_persistent>"),
    ("left_comm", 4, "handles", "left 3 communicators from .*<left_comm>; call MPI_Comm_free"),
    ("left_info", 2, "handles", "left 1 info object from MPI_Info_create at <left_info>"),
    ("left_message", 2, "messages", "rank 1 never received .*2 x MPI_INT with tag 7 from rank 0's "
     "MPI_Send at <in_vain>"),
    ("left_long_message", 2, "messages", "<in_vain>"),
    ("left_in_freed_comm", 2, "messages", "<in_vain>"),
]  # fmt: skip

BUFFER_MISTAKES = [
    ("unmapped", "memory", "the receive buffer of rank 0's MPI_Irecv at <wrapped>, 1 x MPI_INT, "
     "starts at 0x100, where no memory is mapped"),
    ("partly_unmapped", "memory", "runs into memory that is not mapped"),
    ("past_block", "memory", "10 x MPI_DOUBLE, runs at least 40 bytes past .* heap block, .* 40;"),
    ("past_block_from_within", "memory", "runs at least 396 bytes past"),
    ("past_mapped_block", "memory", "past the end of its heap block"),
    ("freed_short", "memory", "<wrapped>, 1 x MPI_INT, is in a part of the heap that is free"),
    ("freed_long", "memory", "1 x MPI_INT, is in a part of the heap that is free"),
    ("past_local", "variables", "101 x MPI_INT, runs 4 bytes past .* numbers, which has 400"),
    ("past_static", "variables", "runs 8 bytes past the end of table"),
    ("past_gathered", "variables", "<bad_gatherv>, 2 x MPI_INT, runs 4 bytes past the end of all"),
    ("past_column", "variables", "the send buffer of .*<pack>.* past the end of matrix"),
    ("wrong_local_type", "variables", "<total>.* expects MPI_INT at byte 0 of total, .* long"),
    ("wrong_static_type", "variables", "MPI_LONG at byte 0 of table, but the variable has double"),
    ("wrong_displacement", "variables", r"<particles>.* MPI_DOUBLE at byte 5 of \*particles"),
    ("overlaps_itself", "overlap", "<wrapped>.* names some bytes twice"),
]  # fmt: skip

RACE_MISTAKES = [
    ("put_buffer_changed", 2, "changed", "MPI_Put at <put> before MPI_Win_fence at <last_fence>"),
    ("get_buffer_changed", 2, "changed", "MPI_Get at <get> before MPI_Win_unlock_all at <unlock>"),
    ("awaited_buffer_changed", 2, "changed", "rank 0 .*<get> before .*<last_fence>"),
    ("rput_buffer_changed", 2, "changed", "<rput> before MPI_Wait at <rput_wait>"),
    ("two_origins", 3, "conflicts", "(?=.*rank 1's MPI_Put at <put>)(?=.*rank 2's MPI_Get at <get>)"
     ".* byte 12 of rank 0's window"),
    ("put_then_get", 2, "conflicts", "<put> and .*<get> both access byte 8 .*; flush"),
    ("window_freed", 2, "memory", "<create> was freed before MPI_Win_free at <free>"),
    ("window_freed_in_epoch", 2, "memory", "<create> was freed before .*<last_fence>"),
    ("attached_freed", 2, "memory", "<attach> was freed before MPI_Win_detach at <detach>"),
    ("window_returned", 2, "memory", "<create> is local to a function that returned"),
    ("ready_too_early", 2, "ready", "MPI_Irsend at <rsend> arrived before .*<late_receive>"),
    ("funneled_other_thread", 1, "threads", "<in_thread> .* MPI_THREAD_FUNNELED does not allow"),
    ("serialized_at_once", 1, "threads", "<in_thread> .*<outer_call>, which MPI_THREAD_SERIALIZED"),
    ("multiple_collectives", 2, "threads", "MPI_Barrier at <barrier> .*MPI_Comm_dup at <dup>"),
]  # fmt: skip


@pytest.fixture(scope="module")
def program(module_weft):
    return module_weft.compile(SOURCE)


def findings(result):
    return re.findall(r"^weft: (?:rank \d+: )?check \[(\w+)\]: (.*)$", result.stderr, re.MULTILINE)


def assert_one_finding(result, kind, pattern):
    assert [found for found, _ in findings(result)] == [kind], result.stderr
    pattern = re.sub(r"<(\w+)>", lambda name: rf"\S*{re.escape(PLACES[name[1]])}\b", pattern)
    assert re.search(pattern, findings(result)[0][1]), result.stderr


@pytest.mark.transports
@pytest.mark.parametrize(
    ("case", "ranks", "kind", "pattern"), MISTAKES, ids=[f"{row[0]}-{row[1]}" for row in MISTAKES]
)
def test_mistake_is_reported_once_and_the_program_goes_on(
    weft, program, case, ranks, kind, pattern
):
    result = weft.mpiexec("--check", "-n", ranks, program, case, status=FOUND)
    assert_one_finding(result, kind, pattern)
    assert "found 1 mistake" in result.stderr
    assert result.stdout.count("finished") == ranks


@pytest.fixture(scope="module")
def buffers(module_weft):
    return module_weft.compile(BUFFERS, "-fno-stack-protector")


@pytest.fixture(scope="module")
def races(module_weft):
    return module_weft.compile(RACES, "-pthread")


def skip_if_sanitized(weft):
    if weft.sanitizers:
        unsupported("a sanitizer has its own heap and frames, and ends the program first")


@pytest.mark.parametrize(
    ("case", "kind", "pattern"), BUFFER_MISTAKES, ids=[row[0] for row in BUFFER_MISTAKES]
)
def test_buffer_that_does_not_fit(weft, buffers, case, kind, pattern):
    if case not in ("unmapped", "overlaps_itself"):
        skip_if_sanitized(weft)
    assert_one_finding(weft.run(buffers, case, env={"WEFT_CHECK": 1}, status=FOUND), kind, pattern)


def test_buffers_that_only_look_wrong(weft, buffers):
    assert weft.run(buffers, "correct", env={"WEFT_CHECK": 1}).stderr == ""


def test_memory_from_sbrk_is_not_freed_memory(weft, buffers):
    assert weft.run(buffers, "correct_break", env={"WEFT_CHECK": 1}).stderr == ""


def test_variables_of_an_unloaded_library_are_forgotten(weft, buffers, tmp_path):
    skip_if_sanitized(weft)
    source = tmp_path / "library.c"
    source.write_text("int variable = 1;\n")
    env = {"WEFT_CHECK": 1, "LIBRARY": weft.compile(source, "-shared", "-fPIC")}
    assert weft.run(buffers, "correct_after_unloading", env=env).stderr == ""


@pytest.mark.parametrize("option", ["-O2", "-fstack-protector-strong"])
def test_variables_that_may_share_their_memory(weft, option):
    program = weft.compile(BUFFERS, option)
    assert weft.run(program, "correct", env={"WEFT_CHECK": 1}).stderr == ""
    skip_if_sanitized(weft)
    for case in ("past_local", "wrong_static_type"):
        result = weft.run(program, case, env={"WEFT_CHECK": 1}, status=FOUND)
        assert_one_finding(result, "variables", "of (numbers|table)")


@pytest.mark.transports
@pytest.mark.parametrize(
    ("case", "ranks", "kind", "pattern"), RACE_MISTAKES, ids=[row[0] for row in RACE_MISTAKES]
)
def test_race(weft, races, case, ranks, kind, pattern):
    if kind == "memory":
        skip_if_sanitized(weft)
    result = weft.mpiexec("--check", "-n", ranks, races, case, status=FOUND)
    assert_one_finding(result, kind, pattern)


@pytest.mark.transports
@pytest.mark.parametrize("case", ["serialized_correct", "multiple_correct"])
def test_calls_that_only_look_like_races(weft, races, case):
    assert weft.mpiexec("--check", "-n", 4, races, case).stderr == ""


@pytest.mark.parametrize("case", ["poll_first", "signal_by_file"])
def test_holding_sends_never_hangs_a_program(weft, program, case):
    result = weft.mpiexec("--check", "-n", 2, program, case)
    assert not findings(result)


def test_real_deadlock_is_not_blamed_on_buffering(weft, program):
    result = weft.mpiexec("--check", "-n", 2, program, "wrong_tag", status=None)
    assert result.returncode not in (0, FOUND)
    assert "deadlock" in result.stderr
    assert not findings(result)


def test_nothing_is_said_without_the_option(weft, program):
    assert weft.mpiexec("-n", 2, program, "types_short", env={"WEFT_CHECK": None}).stderr == ""


def test_status_without_the_launcher(weft, program):
    result = weft.run(program, "left_info", env={"WEFT_CHECK": 1}, status=FOUND)
    assert_one_finding(result, "handles", "<left_info>")
    assert result.stdout == "finished\n"


def test_status_of_the_program_comes_first(weft, program):
    weft.mpiexec("--check", "-n", 2, program, "left_comm", 3, status=3)
    weft.run(program, "left_comm", 3, env={"WEFT_CHECK": 1}, status=3)


def test_kinds_can_be_skipped(weft, program):
    def run(case, skip, status):
        settings = {"WEFT_CHECK_SKIP": skip}
        return weft.mpiexec("--check", "-n", 2, program, case, env=settings, status=status)

    assert run("left_comm", " Types, handles,", 0).stderr == ""
    assert run("head_to_head", "buffering", 0).stderr == ""
    assert findings(run("left_comm", "types", FOUND))
    assert "cannot hold 'leaks'" in run("left_comm", "leaks", None).stderr


def test_all_ranks_must_check(weft, program):
    one = ["-n", 1, program, "types_short"]
    result = weft.mpiexec("-env", "WEFT_CHECK", 1, *one, ":", *one, status=None)
    assert result.returncode != 0
    assert "set it for all ranks" in result.stderr


@pytest.mark.heavy
@pytest.mark.plain
@pytest.mark.parametrize("mpi", ["mpich", "openmpi"])
def test_programs_of_other_mpis(weft, mpi):
    weft.run(
        f"mpicc.{mpi}", "-g", "-D_GNU_SOURCE", f"-I{ROOT}/tests/support", SOURCE, "-o", "foreign"
    )
    for case, ranks, kind, pattern in MISTAKES:
        if case in ("types_short", "wait_first", "freed_request", "freed_type", "left_comm"):
            result = weft.mpiexec("--check", "-n", ranks, "./foreign", case, status=FOUND)
            assert_one_finding(result, kind, pattern)


FORTRAN = """use {module}
integer :: rank, ierror, numbers(8) = 0; real :: reals(2)
call MPI_Init(ierror)
call MPI_Comm_rank(MPI_COMM_WORLD, rank, ierror)
if (rank == 0) call MPI_Send(numbers(::2), 2, MPI_INTEGER, 1, 0, MPI_COMM_WORLD, ierror)
if (rank == 1) call MPI_Recv(reals, 2, MPI_REAL, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE, ierror)
call MPI_Finalize(ierror)
end
"""


@pytest.mark.parametrize("module", ["mpi", "mpi_f08"])
def test_fortran(weft, module):
    if not weft.command("mpifort").exists():
        pytest.skip("Weft was built without its Fortran modules")
    (weft.scratch / "wrong.f90").write_text(FORTRAN.format(module=module))
    weft.run(weft.command("mpifort"), "-g", "wrong.f90", "-o", "wrong")
    result = weft.mpiexec("--check", "-n", 2, "./wrong", status=FOUND)
    assert_one_finding(result, "types", "2 x MPI_INTEGER .*wrong.f90:5.*MPI_REAL .*wrong.f90:6")


def test_a_signature_opens_no_connection_to_a_rank_that_may_have_exited(weft):
    program = weft.compile(ROOT / "tests/system/tools/session_broadcast.c")
    # A linear allgather would connect all pairs when the communicators are made.
    env = {"WEFT_VERBOSE": 1, "WEFT_COLL_ALLGATHER": "dissemination"}
    log = weft.mpiexec("--check", "-n", 8, program, env=env).stderr
    assert "rank 3: reaches rank 0 " in log
    assert "rank 3: reaches rank 6 " not in log
