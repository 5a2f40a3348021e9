"""mpicc and its kin."""

import shlex

import pytest

HELLO = """
#include <mpi.h>
int main(void) { int version, subversion; MPI_Get_version(&version, &subversion); return version; }
"""


def flags(weft):
    lib = weft.build / "lib"
    sanitize = [f"-fsanitize={weft.sanitizers}"] if weft.sanitizers else []
    return [f"-I{weft.build}/include"], [f"-L{lib}", f"-Wl,-rpath,{lib}", "-lmpi_abi", *sanitize]


def shown(weft, *words, command="mpicc", **options):
    return shlex.split(weft.run(weft.command(command), *words, **options).stdout)


@pytest.mark.parametrize(("command", "suffix"), [("mpicc", "c"), ("mpicxx", "cpp")])
def test_compiles_and_links(weft, command, suffix):
    source = weft.scratch / f"a b; $(false).{suffix}"
    source.write_text(HELLO)
    assert weft.run(weft.command(command), "-Wall", "-c", source, "-o", "a.o").stderr == ""
    weft.run(weft.command(command), "a.o", "-o", "hello")
    weft.run("./hello", status=5)


def test_answers_build_systems(weft):
    compiling, linking = flags(weft)
    assert shown(weft, "-show") == ["cc", *compiling, *linking]
    assert shown(weft, "--showme", "-c", "a.c") == ["cc", *compiling, "-c", "a.c"]
    assert shown(weft, "-compile-info") == ["cc", *compiling]
    assert shown(weft, "--showme:compile") == compiling
    assert shown(weft, "-showme:link") == linking
    assert shown(weft, "--showme:libs") == ["mpi_abi"]
    assert shown(weft, "--showme:command", command="mpic++") == ["c++"]


def test_a_shown_command_means_the_same_to_a_shell(weft):
    words = ["-DA=\"$HOME `id` \\ 'x'\"", "-Ia b", "", "*"]
    line = weft.run(weft.command("mpicc"), "-compile-info", *words, env={"WEFT_CC": "printf %s/"})
    assert weft.run("sh", "-c", line.stdout).stdout == "/".join([*flags(weft)[0], *words, ""])


def test_nothing_is_linked_without_an_input(weft):
    assert shown(weft, "-v", env={"WEFT_CC": "echo a"}) == ["a", *flags(weft)[0], "-v"]


def test_a_missing_compiler_is_named(weft):
    result = weft.run(weft.command("mpicxx"), "a.cpp", env={"WEFT_CXX": "nonesuch"}, status=127)
    assert "cannot run nonesuch" in result.stderr
    assert "WEFT_CXX" in result.stderr


@pytest.mark.parametrize("name", ["mpi", "mpich", "mpi_cxx", "mpifort", "mpi_mpifh", "mpichf90"])
def test_the_peers_library_names_lead_to_weft(weft, name):
    if not weft.command("mpifort").exists():
        pytest.skip("Weft was built without its Fortran modules")
    (weft.scratch / "hello.c").write_text(HELLO)
    (weft.scratch / f"lib{name}.so").write_text("another MPI, which must not be opened\n")
    weft.run(weft.command("mpicc"), "hello.c", "-L.", f"-l{name}", "-o", "wrapped")
    compiling, linking = flags(weft)
    linking[linking.index("-lmpi_abi")] = f"-l{name}"
    weft.run(weft.option("CMAKE_C_COMPILER"), *compiling, "hello.c", *linking, "-L.", "-o", "bare")
    for program in ("./wrapped", "./bare"):
        weft.run(program, status=5)
