"""The headers and libraries of the three ABIs, also against the peers' own headers."""

import os
import re
import shutil
from pathlib import Path

import pytest

from generator.constants import read_table
from generator.functions import SpecError, read_functions
from harness import ROOT

FUNCTIONS = read_functions(ROOT / "spec/functions")
EXPORTED = [(each, large) for each in FUNCTIONS if each.exported for large in each.forms()]
LIBRARIES = {
    "standard": "lib/libmpi_abi.so.1",
    "mpich": "lib/weft/mpich/libmpi.so.12",
    "openmpi": "lib/weft/openmpi/libmpi.so.40",
}
FOREIGN = [pytest.param(abi, marks=pytest.mark.plain) for abi in ("mpich", "openmpi")]

# Debian's peers, and the newer ones that `make test-all` installs.
BENCH_PEERS = Path(os.environ.get("YARDSTICK_PEERS", Path.home() / ".cache/weft-peers"))
PEER_HEADERS = {
    "debian-mpich": ("mpich", Path("/usr/include").glob("*/mpich/mpi.h")),
    "debian-openmpi": ("openmpi", Path("/usr/include").glob("*/openmpi/mpi.h")),
    "bench-standard": ("standard", BENCH_PEERS.glob("mpich/include/mpi_abi.h")),
    "bench-mpich": ("mpich", BENCH_PEERS.glob("mpich/include/mpi.h")),
    "bench-openmpi": ("openmpi", BENCH_PEERS.glob("openmpi/include/mpi.h")),
}
PEERS = {name: (abi, next(paths, None)) for name, (abi, paths) in PEER_HEADERS.items()}


@pytest.fixture(
    params=[pytest.param(n, marks=[pytest.mark.heavy, pytest.mark.plain]) for n in PEERS]
)
def peer(request):
    abi, header = PEERS[request.param]
    if not header:
        pytest.skip(f"{request.param} is not installed")
    return abi, header


def symbols(weft, path, selection):
    listing = weft.run("nm", "--dynamic", selection, "--just-symbols", path).stdout
    return set(listing.split())


def preprocess(weft, header):
    compiler = weft.option("CMAKE_C_COMPILER")
    return weft.run(compiler, "-E", "-P", "-dD", f"-I{header.parent}", header).stdout


def build_for(weft, abi, source, *flags, name):
    library = weft.build / LIBRARIES[abi]
    flags = [*flags, library, f"-Wl,-rpath,{library.parent}"]
    return weft.compile(source, *flags, name=name, mpi=False)


def build_with_header(weft, abi, header, source):
    source = source.replace("<mpi.h>", f'"{header}"')
    return build_for(weft, abi, source, f"-I{header.parent}", name="program")


@pytest.mark.parametrize("standard", ["c89", "c99", "c17", "c++98", "c++20"])
def test_header_is_valid(weft, standard):
    language = "c++" if "++" in standard else "c"
    program = """#include <mpi.h>
        static MPI_Comm comm = MPI_COMM_WORLD;
        int main(void) { return MPI_Comm_c2f(comm) == MPI_UNDEFINED; }"""
    options = [f"-std={standard}", "-pedantic", "-Wall", "-Wextra", "-Werror", "-fsyntax-only"]
    compiler, include = weft.option("CMAKE_C_COMPILER"), f"-I{weft.build}/include"
    weft.run(compiler, "-x", language, *options, include, "-", input=program)


@pytest.mark.parametrize("abi", ["standard", *FOREIGN])
def test_exports(weft, abi):
    exported = symbols(weft, weft.build / LIBRARIES[abi], "--defined-only")
    names = {function.c_name(large) for function, large in EXPORTED}
    header = (weft.build / "include/mpi.h").read_text()
    assert set(re.findall(r"^(?!typedef)\w+ (MPIX?_\w+)\(", header, re.MULTILINE)) == names
    assert {name for name in exported if re.match(r"MPI_(T_)?[A-Z]?[a-z]", name)} <= names
    assert names <= exported
    assert {f"P{name}" for name in names} <= exported
    allowed = r"P?MPIX?_|p?mpix?_|__mpi_|__odr_asan"
    allowed += {"mpich": "|MPIR_|pmpir_|mpipriv|mpifcmb", "openmpi": "|(?i:ompi_)|_ZN3MPI"}.get(
        abi, ""
    )
    assert {name for name in exported if not re.match(allowed, name)} == set()


@pytest.mark.plain
def test_every_name_of_a_library_gives_one_copy(weft):
    for library in map(LIBRARIES.get, ("mpich", "openmpi")):
        path = weft.build / library
        assert all(other.samefile(path) for other in path.parent.glob("*.so.*"))


@pytest.mark.plain
@pytest.mark.parametrize("abi", ["mpich", "openmpi"])
def test_foreign_library_does_not_pass_for_another(weft, abi):
    script = f"""if True:
        import ctypes
        mpi = ctypes.CDLL({str(weft.build / LIBRARIES[abi])!r})
        major = ctypes.c_int()
        mpi.MPI_Abi_get_version(ctypes.byref(major), ctypes.byref(ctypes.c_int()))
        print(major.value, hasattr(mpi, "ompi_mpi_comm_self"))"""
    assert weft.run(shutil.which("python3"), "-c", script).stdout == f"-1 {abi == 'openmpi'}\n"


@pytest.mark.parametrize(("chooses", "status"), [(0, 0), (1, 13)])
def test_old_programs_get_ownerless_errors_on_the_world(weft, peer, chooses, status):
    abi, header = peer
    source = f"""#include <mpi.h>
        int main(void) {{
            MPI_Init(0, 0);
            MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
            if ({chooses})
                MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_ARE_FATAL);
            return MPI_Group_size(MPI_GROUP_EMPTY, 0) != MPI_ERR_ARG || MPI_Finalize();
        }}"""
    program = build_with_header(weft, abi, header, source)
    weft.run(program, status=13 if abi == "standard" else status)


def test_each_abi_has_the_behavior_of_its_library(weft, peer):
    abi, header = peer
    source = r"""#include <mpi.h>
        #include <stdio.h>
        int MPI_Abi_get_info(MPI_Info *);
        int main(void) {
            MPI_Info info;
            unsigned char high = 200, result = 1;
            MPI_Init(0, 0);
            MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
            MPI_Reduce_local(&high, &result, 1, MPI_BYTE, MPI_MAX);
            printf("%d\n", result);
        #ifdef MPIX_C_FLOAT16
            char name[MPI_MAX_OBJECT_NAME];
            MPI_Type_get_name(MPIX_C_FLOAT16, name, &(int){0});
            puts(name);
        #endif
            return MPI_Abi_get_info(&info) || MPI_Info_free(&info) || MPI_Finalize();
        }"""
    program = build_with_header(weft, abi, header, source)
    expected = {"standard": "1\n", "mpich": "1\nMPIX_C_FLOAT16\n", "openmpi": "200\n"}
    assert weft.run(program).stdout == expected[abi]


def test_constants_and_layouts_match(weft, peer):
    abi, header = peer
    tables = [
        read_table(ROOT / "spec" / name).by_name() for name in ("constants.txt", "handles.txt")
    ]
    text = preprocess(weft, header)
    defined = set(
        re.findall(r"^#define MPI_(\w+) (?!THIS_SYMBOL)|^\s*MPI_(\w+)\b", text, re.MULTILINE)
    )
    defined = {macro or member for macro, member in defined}
    names = [
        n
        for table in tables
        for n, row in table.items()
        if abi in row.values and n in defined and row.prefix == "MPI_"
    ]
    assert len(names) > 250
    values = [f"MPI_{name}" for name in names if name != "INTEGER16"]  # null in MPICH 4.0
    values += [row.c_name for row in tables[1].values() if f"#define MPIX_{row.name} " in text]
    values += [f"offsetof(MPI_Status, MPI_{field})" for field in ("SOURCE", "TAG", "ERROR")]
    values += [
        f"sizeof(MPI_{name})" for name in ("Status", "Aint", "Count", "Offset", "Comm", "File")
    ]
    program = """#include <dlfcn.h>
        #include <stddef.h>
        #include <stdio.h>
        #include HEADER
        static void show(const char *name, long value) {
            Dl_info found;
            if (dladdr((void *)value, &found) && found.dli_sname)
                printf("%s %s\\n", name, found.dli_sname);
            else
                printf("%s %ld\\n", name, value);
        }
        int main(void) {"""
    program += "".join(f'show("{value}", (long){value});\n' for value in values) + "}"
    ours = weft.build / "generated" / abi / "api/definitions.h"
    outputs = []
    for each in (header, ours):
        flags = [f'-DHEADER="{each}"', f"-I{each.parent}", "-DEXPORT=", "-w"]
        outputs.append(weft.run(build_for(weft, abi, program, *flags, name="show")).stdout)
    assert outputs[0].splitlines() == outputs[1].splitlines()


def test_prototypes_match(weft, peer):
    abi, header = peer
    declared = set(re.findall(r"^[^#\n]*\bP(MPI_\w+)\s*\(", preprocess(weft, header), re.MULTILINE))
    ours = {
        each.c_name(large): each.c_prototype(large, "P")
        for each in FUNCTIONS
        for large in each.forms()
    }
    if abi == "standard":
        assert declared <= ours.keys()
    # The peers differ from the standard in a const, an enum or an integer type of the same size.
    differing = re.compile("MPI_(T_|Status_|Type_(hindexed|struct)|Info_create_env|Pready_list)")
    names = [
        name for name in ours.keys() & declared if abi == "standard" or not differing.match(name)
    ]
    assert len(names) > 350
    program = f'#include "{header}"\n' + "".join(
        f"#undef P{name}\n{ours[name]};\n" for name in names
    )
    weft.compile(program, f"-I{header.parent}", "-fsyntax-only", "-w", mpi=False)


@pytest.mark.parametrize("linking", ["-pie", "-no-pie"])
def test_program_built_with_a_peers_header(weft, peer, linking):
    abi, header = peer
    declarations = """typedef int MPI_Fint;
        #define BOTH(K, T) int MPI_##K##_c2f(T); T MPI_##K##_f2c(int);
        #define KIND(K) BOTH(K, MPI_##K)
        KIND(Comm) KIND(Op) KIND(Group) KIND(Info) KIND(Errhandler) KIND(Message) KIND(Request)
        KIND(Win) KIND(File) BOTH(Type, MPI_Datatype)
        int MPI_Status_c2f(const MPI_Status *, int *), MPI_Status_f2c(const int *, MPI_Status *);
        """  # which the standard ABI leaves out
    (weft.scratch / "mpi.h").write_text(
        f'#include "{header}"\n' + declarations * (abi == "standard")
    )
    flags = [f"-I{weft.scratch}", f"-I{header.parent}", linking, "-w"]
    flags += ["-fno-pie"] * (linking == "-no-pie")
    weft.mpiexec("-n", 3, build_for(weft, abi, ROOT / "tests/mpi/api/abi.c", *flags, name="abi"))


@pytest.mark.heavy
@pytest.mark.plain
@pytest.mark.parametrize("wrapper", ["mpicxx.mpich", "mpicxx.openmpi"])
def test_cxx_program_of_a_peer(weft, wrapper):
    source = weft.scratch / "hello.cc"
    source.write_text("""#include <mpi.h>
        #include <cstdio>
        int main() {
            char version[MPI_MAX_LIBRARY_VERSION_STRING];
            int length;
            MPI_Get_library_version(version, &length);
            std::puts(version);
        }""")
    weft.run(wrapper, source, "-o", "hello")
    assert "Weft" in weft.mpiexec("-n", 1, "./hello", env={"LD_BIND_NOW": 1}).stdout


@pytest.mark.heavy
@pytest.mark.plain
def test_open_mpi_4_has_other_names_for_persistent_collectives(weft):
    source = weft.scratch / "sum.c"
    source.write_text("""#include <mpi.h>
        #include <mpi-ext.h>
        int main(void) {
            int sum = 21;
            MPI_Request request;
            MPI_Init(0, 0);
            MPIX_Allreduce_init(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD,
                                MPI_INFO_NULL, &request);
            MPI_Start(&request);
            MPI_Wait(&request, MPI_STATUS_IGNORE);
            MPI_Request_free(&request);
            return MPI_Finalize() || sum != 42;
        }""")
    weft.run("mpicc.openmpi", source, "-o", "sum")
    weft.mpiexec("-n", 2, "./sum")


def test_abort_gives_its_code(weft):
    weft.mpiexec("-n", 1, weft.compile(ROOT / "tests/system/api/abort_code.c"), status=23)


def test_every_function_is_called_by_a_test(weft):
    called = set()
    for source in (ROOT / "tests/mpi").rglob("*.c"):
        called |= symbols(weft, weft.program(f"mpi_{source.stem}"), "--undefined-only")
    # The compiler tells a call from a name in a comment, a string or a branch that is left out.
    folders = [
        f"-I{each}" for each in (weft.build / "include", ROOT / "tests/support", ROOT / "src")
    ]
    for source in (ROOT / "tests/system").rglob("*.c"):
        if "#include <mpi.h>" in source.read_text():
            compiler = weft.option("CMAKE_C_COMPILER")
            weft.run(compiler, "-D_GNU_SOURCE", "-w", *folders, "-c", source, "-o", "calls.o")
            listing = weft.run("nm", "--undefined-only", "--just-symbols", "calls.o").stdout
            called |= set(listing.split())
    missing = [each.c_name(large) for each, large in EXPORTED if each.c_name(large) not in called]
    assert not missing, f"no test calls {' '.join(missing)}"


@pytest.mark.parametrize(
    ("entry", "complaint"),
    [
        ("on Send(cuont)", "'cuont' is not"),
        ("on Send(@nothing)", "@nothing is not defined"),
        ("on Send(count) fast", "unknown flag fast"),
        ("Send(count)", "expected a line"),
    ],
)
def test_mistake_in_the_spec_is_located(tmp_path, entry, complaint):
    (tmp_path / "chapter.txt").write_text(f"layer p2p\n\n{entry}\n")
    with pytest.raises(SpecError, match=f"chapter.txt:3: {complaint}"):
        read_functions(tmp_path)


@pytest.mark.heavy
@pytest.mark.plain
def test_short_floats_of_open_mpi_5(weft):
    header = PEERS["bench-openmpi"][1]
    if not header:
        pytest.skip("bench-openmpi is not installed")
    source = r"""#include <mpi.h>
        #include <mpi-ext.h>
        #include <stdio.h>
        int main(void) {
            MPI_Datatype types[] = {MPIX_SHORT_FLOAT, MPIX_C_SHORT_FLOAT_COMPLEX,
                                    MPIX_CXX_SHORT_FLOAT_COMPLEX};
            MPI_Init(0, 0);
            for (int at = 0; at < 3; at++) {
                unsigned short left[] = {0x4000, 0}, right[] = {0x4200, 0x3c00};
                MPI_Reduce_local(left, right, 1, types[at], MPI_PROD);
                printf("%d %x %x\n", MPI_Type_c2f(types[at]), right[0], right[1]);
            }
            return MPI_Finalize();
        }"""
    program = build_with_header(weft, "openmpi", header, source)
    assert weft.run(program).stdout == "74 4600 3c00\n75 4600 4000\n76 4600 4000\n"
