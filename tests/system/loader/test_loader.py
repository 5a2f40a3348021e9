"""Programs that were linked to another MPI load Weft. The other MPI here is a stand-in."""

import random
from pathlib import Path

import pytest

from harness import ROOT

pytestmark = pytest.mark.plain

REPORTER = ROOT / "tests/system/loader/report_library.c"
FOLDERS = {
    "libmpi_abi.so.1": "lib",
    "libmpi.so.12": "lib/weft/mpich",
    "libmpich.so.12": "lib/weft/mpich",
    "libmpi.so.40": "lib/weft/openmpi",
}
OTHER_MPI = "void MPI_Get_version(void) {} void MPI_Nonesuch(void) {}"
LARGE_TLS = """
static __thread char room[200000] __attribute__((tls_model("initial-exec")));
char *get_room(void) { return room; }
"""
PRINT_VARIABLES = """
#include <stdio.h>
#include <stdlib.h>
int main(void) { printf("%s\\n%s\\n", getenv("LD_AUDIT") ?: "", getenv("GLIBC_TUNABLES") ?: ""); }
"""


def library(weft, soname, source=OTHER_MPI):
    return weft.compile(source, "-shared", "-fPIC", f"-Wl,-soname,{soname}", name=soname, mpi=False)


def linked_to(weft, *libraries, source=REPORTER):
    """With an RPATH, which wins over LD_LIBRARY_PATH."""
    rpath = "-Wl,--no-as-needed,--disable-new-dtags,-rpath,$ORIGIN"
    return weft.compile(source, rpath, *libraries, mpi=False)


def run(weft, *command, **options):
    return weft.run(weft.command("weft"), "run", *command, **options)


def assert_loaded_weft(weft, result, soname):
    assert Path(result.stdout.strip()).samefile(weft.build / FOLDERS[soname] / soname)
    assert result.stderr == ""


@pytest.mark.parametrize("soname", FOLDERS)
def test_an_rpath_loses(weft, soname):
    program = linked_to(weft, library(weft, soname))
    assert_loaded_weft(weft, weft.mpiexec("-n", 1, program), soname)


def test_it_can_be_switched_off(weft):
    other = library(weft, "libmpi.so.40")
    result = run(weft, linked_to(weft, other), env={"WEFT_REDIRECT_LIBRARIES": "off"})
    assert result.stdout == f"{other}\n"


@pytest.mark.parametrize("name", ["libmpi.so.40", "libmpi.so.40.30.4", "libmpi.so"])
def test_dlopen_by_absolute_path(weft, name):
    library(weft, "libmpi.so.40").rename(weft.scratch / "libmpi.so.40.30.4")
    for link in ["libmpi.so.40", "libmpi.so"]:
        (weft.scratch / link).symlink_to("libmpi.so.40.30.4")
    result = run(weft, linked_to(weft), weft.scratch / name, env={"ROOMY": 1})
    assert_loaded_weft(weft, result, "libmpi.so.40")


def test_a_library_of_a_similar_name_is_left_alone(weft):
    other = library(weft, "libmpi.so.120")
    assert run(weft, linked_to(weft), other, env={"ROOMY": 1}).stdout == f"{other}\n"


@pytest.mark.parametrize("wrapper", [[], ["sh", "-c", '"$0"']])
def test_jemalloc_and_wrappers(weft, wrapper):
    program = linked_to(weft, library(weft, "libmpi.so.12"), "-l:libjemalloc.so.2")
    assert_loaded_weft(weft, run(weft, *wrapper, program, env={"ROOMY": 1}), "libmpi.so.12")


@pytest.mark.parametrize(
    "wrapper", [[], ["sh", "-c", '"$0" "$@"'], ["env", "-u", "GLIBC_TUNABLES"]], ids=" ".join
)
def test_large_static_tls(weft, wrapper):
    """Behind a wrapper the program is executed again for each library, which it must not see."""
    source = """#include <stdio.h>
        char *get_room(void);
        __attribute__((constructor)) static void start(void) { puts("start"), fflush(stdout); }
        int main(int argc, char **argv) { return puts(argv[argc - 1]) < 0 || *get_room(); }"""
    rooms = [
        library(weft, f"libroom{n}.so", LARGE_TLS.replace("200000", f"{n}00000")) for n in "26"
    ]
    program = linked_to(weft, library(weft, "libmpi.so.12"), *rooms, source=source)
    assert run(weft, *wrapper, program, "a b").stdout == "start\na b\n"


def test_a_library_that_is_opened_later_restarts_nothing(weft):
    large = library(weft, "libroom.so", "__thread char room[200000];")
    source = """#include <dlfcn.h>
        #include <stdio.h>
        int main(int argc, char **argv) {
            puts("start"), fflush(stdout);
            return !dlopen(argv[argc - 1], RTLD_NOW);
        }"""
    assert run(weft, linked_to(weft, source=source), large).stdout == "start\n"


def test_a_program_linked_to_weft_is_not_audited(weft):
    program = weft.compile(PRINT_VARIABLES, "-Wl,--no-as-needed")
    assert run(weft, program).stdout == "\n\n"
    nested = run(weft, weft.command("weft"), "run", program)
    assert nested.stdout.splitlines()[0] == ""


def test_the_users_settings_are_kept_and_nested_jobs_add_nothing(weft):
    own = library(weft, "own.so", "unsigned la_version(unsigned version) { return version; }")
    program = linked_to(weft, source=PRINT_VARIABLES)
    tunables = "glibc.rtld.optional_static_tls=0x10000:glibc.malloc.arena_max=2"
    settings = {"LD_AUDIT": own, "GLIBC_TUNABLES": tunables}
    audit, tunables = run(
        weft, "env", weft.command("weft"), "run", program, env=settings
    ).stdout.split()
    assert audit == f"{own}:{weft.build}/lib/weft/audit.so"
    kept, _, size = tunables.rpartition("=")
    assert kept == "glibc.malloc.arena_max=2:glibc.rtld.optional_static_tls"
    assert 80 * 1024 <= int(size) < 96 * 1024


def test_a_missing_symbol_is_named(weft):
    source = """
    void MPI_Nonesuch(void), MPI_Get_version(void);
    int main(int argc, char **argv) { if (argv[argc]) MPI_Nonesuch(), MPI_Get_version(); }
    """
    program = linked_to(weft, library(weft, "libmpi.so.40"), source=source)
    assert "imports MPI_Nonesuch, which Weft lacks" in weft.mpiexec("-n", 1, program).stderr
    report = weft.run(weft.command("weft"), "info", program, status=1).stdout
    assert "ABI       Open MPI\n" in report
    assert report.endswith("lacks 1 of the 2 that it imports:\n          MPI_Nonesuch\n")


@pytest.mark.parametrize("name", ["MPIR_Nonesuch", "ompi_nonesuch"])
def test_a_missing_variable_is_named_though_the_program_holds_a_copy(weft, name):
    other = library(weft, "libmpi.so.40", f"int {name};")
    source = f"extern int {name}; int ompi_own; int main(void) {{ return {name}; }}"
    program = linked_to(weft, other, "-rdynamic", source=source)
    report = weft.run(weft.command("weft"), "info", program, status=1).stdout
    assert report.endswith(f"lacks 1 of the 1 that it imports:\n          {name}\n")


@pytest.mark.parametrize(
    ("soname", "kinds"), [("libmpi.so.12", "cuda hip ze"), ("libmpi.so.40", "cuda rocm")]
)
def test_programs_are_told_that_only_cuda_memory_is_supported(weft, soname, kinds):
    calls = [f"MPIX_Query_{kind}_support() != {int(kind == 'cuda')}" for kind in kinds.split()]
    calls += [f"MPIX_GPU_query_support({n}, &answer) || answer != {int(n == 0)}" for n in range(3)]
    source = f"int answer = 1; int main(void) {{ return {' || '.join(calls)}; }}"
    weft.run(
        linked_to(weft, weft.build / FOLDERS[soname] / soname, "-w", source=source),
        env={"LD_LIBRARY_PATH": weft.build / FOLDERS[soname]},
    )


def test_a_call_for_gpu_streams_loads_and_finds_none(weft):
    name = "MPIX_Isend_enqueue"
    other = library(weft, "libmpi.so.12", f"void MPI_Init(void) {{}} void {name}(void) {{}}")
    source = f"""int MPI_Init(void *, void *), {name}(void);
        int main(void) {{ MPI_Init(0, 0); {name}(); }}"""
    program = linked_to(weft, other, "-Wl,-z,now", source=source)
    result = weft.mpiexec("-n", 1, program, status=None)
    assert result.returncode != 0
    assert name in result.stderr
    assert "no communicator has a GPU stream" in result.stderr


def test_the_abi_is_found_through_another_library(weft):
    source = "void MPI_Get_version(void); void solve(void) { MPI_Get_version(); }"
    other = library(weft, "libmpich.so.12")
    solver = weft.compile(source, "-shared", "-fPIC", other, name="libsolver.so", mpi=False)
    program = linked_to(weft, solver, f"-Wl,-rpath-link,{weft.scratch}")
    report = weft.run(weft.command("weft"), "info", program).stdout
    assert "ABI       MPICH\n" in report
    assert "Weft has all 1 that it imports" in report


def test_damaged_programs_do_not_crash_the_reader(weft):
    program = linked_to(weft, library(weft, "libmpi.so.12"))
    whole = program.read_bytes()
    generator = random.Random(1)
    for _ in range(40):
        damaged = bytearray(whole)
        for _ in range(30):  # in the headers, which lie at both ends
            damaged[generator.randrange(-2500, 1500)] = generator.randrange(256)
        program.write_bytes(damaged[: generator.choice([len(whole), len(whole), 70, 3000])])
        assert weft.run(
            weft.command("weft"), "info", program, status=None, errors="replace"
        ).returncode in (0, 1)


def test_a_program_that_is_not_there(weft):
    assert "cannot run nonesuch" in run(weft, "nonesuch", status=127).stderr
    assert "cannot find" in weft.run(weft.command("weft"), "info", "nonesuch", status=1).stderr
