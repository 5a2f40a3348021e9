"""Installed and packaged trees work wherever they are put, and build systems find them."""

import os
import shlex

import pytest

from harness import ROOT

pytestmark = pytest.mark.plain

HEAT = ROOT / "examples/heat.c"


@pytest.fixture(scope="module")
def prefix(module_weft):
    first = module_weft.scratch / "installed"
    module_weft.run("cmake", "--install", module_weft.build, "--prefix", first)
    return first.rename(module_weft.scratch / "moved")


def on_path(prefix):
    return {"PATH": f"{prefix}/bin:{os.environ['PATH']}"}


def assert_solves(weft, prefix, program):
    assert f"=> {prefix}/" in weft.run("ldd", program).stdout
    assert "correct" in weft.run(prefix / "bin/mpirun", "-n", 3, program, 20).stdout


def assert_runs_the_demo(weft, prefix):
    source = prefix / "share/doc/weft/examples/heat.c"
    weft.run(prefix / "bin/mpicc", source, "-o", "heat", "-lm")
    assert_solves(weft, prefix, "./heat")


def test_a_moved_tree_runs_the_demo(weft, prefix):
    moved = prefix.rename(weft.scratch / "a folder, with $ome 'marks'")
    try:
        assert_runs_the_demo(weft, moved)
        report = weft.run(moved / "bin/weft", "run", "sh", "-c", 'echo "$LD_AUDIT"').stdout
        assert report == f"{moved}/lib/weft/audit.so\n"
    finally:
        moved.rename(prefix)


def test_nothing_installed_leads_back_to_the_checkout(weft, prefix):
    binaries = [*prefix.glob("bin/*"), *prefix.glob("lib/**/*.so*")]
    assert all(path.resolve(strict=True).is_relative_to(prefix) for path in binaries)
    binaries = [path for path in binaries if path.read_bytes().startswith(b"\x7fELF")]
    dynamic_sections = weft.run("readelf", "--dynamic", *binaries).stdout
    assert str(weft.build) not in dynamic_sections


def test_pkg_config(weft, prefix):
    variables = {"PKG_CONFIG_PATH": prefix / "lib/pkgconfig"}
    flags = weft.run("pkgconf", "--cflags", "--libs", "weft", env=variables).stdout
    weft.run("cc", HEAT, "-o", "heat", *shlex.split(flags), "-lm")
    assert_solves(weft, prefix, "./heat")


@pytest.mark.parametrize("name", ["mpi", "mpich"])
def test_a_script_that_is_given_the_prefix(weft, prefix, name):
    folders = [f"-I{prefix}/include", f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib"]
    weft.run("cc", HEAT, "-o", "heat", *folders, f"-l{name}", "-lm")
    assert_solves(weft, prefix, "./heat")


def test_fortran_with_other_default_kinds(weft, prefix):
    if not (prefix / "bin/mpifort").exists():
        pytest.skip("Weft was built without its Fortran modules")
    flags = ["-fdefault-integer-8", "-fdefault-real-8", "-lmpifort", "-lmpi"]
    for binding in ("-DHEADER", "-DF08"):
        weft.run(
            prefix / "bin/mpifort", ROOT / "tests/system/api/fortran_kinds.F90", binding, *flags
        )
        weft.run(prefix / "bin/mpirun", "-n", 2, "./a.out")


def test_cmake(weft, prefix):
    (weft.scratch / "CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.20)
        project(Heat C CXX)
        find_package(MPI 5.0 REQUIRED)
        add_executable(heat "{HEAT}")
        target_link_libraries(heat MPI::MPI_C m)""")
    weft.run("cmake", "-G", "Ninja", "-B", "build", env=on_path(prefix))
    weft.run("ninja", "-C", "build")
    assert_solves(weft, prefix, "build/heat")


@pytest.mark.heavy
def test_meson(weft, prefix):
    (weft.scratch / "meson.build").write_text(f"""
        project('heat', 'c')
        mpi = dependency('mpi', method: 'config-tool')
        executable('heat', '{HEAT}', dependencies: mpi, link_args: '-lm')""")
    weft.run("meson", "setup", "build", env=on_path(prefix))
    weft.run("ninja", "-C", "build")
    assert_solves(weft, prefix, "build/heat")


@pytest.mark.heavy
def test_autoconf(weft, prefix):
    (weft.scratch / "configure.ac").write_text(
        "AC_INIT([heat], [1])\nAC_PROG_CC([mpicc])\nAC_CHECK_HEADER([mpi.h], [], [exit 1])\n"
        f'AC_CHECK_FUNC([MPI_Init], [], [exit 1])\n$CC "{HEAT}" -o heat -lm\n'
    )
    weft.run("autoconf")
    weft.run("./configure", env=on_path(prefix))
    assert_solves(weft, prefix, "./heat")


@pytest.mark.heavy
def test_module_file(weft, prefix):
    script = '. /usr/share/modules/init/bash; module use "$0"; module load weft; command -v mpicc'
    found = weft.run("bash", "-c", script, prefix / "share/modulefiles").stdout
    assert found == f"{prefix}/bin/mpicc\n"


@pytest.mark.parametrize(
    ("words", "offer"),
    [
        (["_weft", "weft", "in"], "info"),
        (["_weft_mpiexec", "mpiexec", "--time"], "--timeout"),
        (["_weft_mpiexec", "mpiexec", "--pro"], "--profile"),
        (["_weft_mpiexec", "mpiexec", "--ch"], "--check"),
        (["_weft_mpiexec", "mpiexec", "--with"], "--with-ft"),
        (["_weft", "weft", "top", "--j"], "--json"),
        (["_weft_mpiexec", "mpiexec", "--set", "redirect_l"], "redirect_libraries="),
    ],
)
def test_completion(weft, prefix, words, offer):
    script = """. "$0"; COMP_WORDS=("${@:2}"); COMP_CWORD=$(($# - 2))
        $1 "$2" "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"; echo "${COMPREPLY[@]}" """
    completion = prefix / "share/bash-completion/completions/weft"
    result = weft.run("bash", "-c", script, completion, *words, env=on_path(prefix))
    assert offer in result.stdout.split()


def test_manual_pages_hold_the_commands_help(prefix):
    assert r"\-\-timeout" in (prefix / "share/man/man1/mpirun.1").read_text()
    assert "weft top [" in (prefix / "share/man/man1/weft.1").read_text()
    assert "weft run PROGRAM" in (prefix / "share/man/man1/weft.1").read_text()


@pytest.mark.parametrize("command", ["mpiexec", "weft"])
def test_version(weft, prefix, command):
    version = weft.option("CMAKE_PROJECT_VERSION")
    assert weft.run(prefix / "bin" / command, "--version").stdout.endswith(f" {version}\n")


def make_package(weft, generator, pattern):
    weft.run("cpack", "--config", weft.build / "CPackConfig.cmake", "-G", generator)
    [package] = weft.scratch.glob(pattern)
    return package


@pytest.mark.heavy
def test_tarball(weft):
    package = make_package(weft, "TGZ", "*.tar.gz")
    weft.run("tar", "xf", package)
    assert_runs_the_demo(weft, package.with_name(package.name.removesuffix(".tar.gz")))


@pytest.mark.heavy
def test_debian_package(weft):
    """Installs into a folder of the test's own, and leaves the machine as it is."""
    root = weft.scratch / "root"
    for folder in ["etc/alternatives", "usr/bin", "usr/share/man/man1", "var/lib/dpkg", "var/log"]:
        (root / folder).mkdir(parents=True)
    dpkg = ["dpkg", f"--root={root}", f"--log={root}/var/log/dpkg.log"]
    dpkg += ["--force-script-chrootless", "--force-depends"]
    weft.run(*dpkg, "--install", make_package(weft, "DEB", "*.deb"))
    assert_runs_the_demo(weft, root / "usr/lib/weft")
    for name, command in [("mpi", "mpicc"), ("mpicxx", "mpicxx"), ("mpiexec", "mpiexec")]:
        assert os.readlink(root / "etc/alternatives" / name) == f"/usr/lib/weft/bin/{command}"
    page = os.readlink(root / "etc/alternatives/mpiexec.1.gz")
    assert page == "/usr/lib/weft/share/man/man1/mpiexec.1"
    weft.run(*dpkg, "--purge", "weft")
    assert not [*root.glob("etc/alternatives/*"), *root.glob("usr/lib/weft")]
