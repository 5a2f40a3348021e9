"""Finding and choosing transports, built in and as plug-ins."""

import shutil
from pathlib import Path

import pytest

from harness import ROOT

PROGRAMS = Path(__file__).parent
FAILING_OPENDIR = r"""
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <mpi.h>
#include <string.h>

DIR *opendir(const char *path)
{
    if (strstr(path, "transports")) {
        errno = ENOMEM;
        return NULL;
    }
    int folder = open(path, O_RDONLY | O_DIRECTORY);
    return folder < 0 ? NULL : fdopendir(folder);
}

int main(void)
{
    MPI_Init(NULL, NULL);
    return MPI_Finalize();
}
"""


@pytest.fixture
def program(weft, tmp_path):
    source = tmp_path / "failing_opendir.c"
    source.write_text(FAILING_OPENDIR)
    return weft.compile(source)


def test_a_requested_plugin_is_not_called_unknown(weft, program):
    result = weft.run(program, env={"WEFT_TRANSPORTS": "self,test"}, status=None)
    assert result.returncode != 0
    assert "Cannot allocate memory" in result.stderr
    assert "is no transport" not in result.stderr


def test_going_on_without_plugins_is_reported(weft, program):
    result = weft.run(program, env={"WEFT_TRANSPORTS": None})
    assert "goes on without" in result.stderr
    assert "Cannot allocate memory" in result.stderr


def test_a_missing_folder_is_no_failure(weft, tmp_path):
    env = {"WEFT_TRANSPORT_PATH": tmp_path / "absent", "WEFT_TRANSPORTS": "self,tpc"}
    result = weft.run(weft.command("weft"), "info", env=env, status=None)
    assert '"tpc", which is no transport' in result.stderr


@pytest.fixture(scope="module")
def mixed(module_weft):
    return module_weft.compile(PROGRAMS / "mixed_messages.c", "-O1")


@pytest.fixture(scope="module")
def send_then_exit(module_weft):
    return module_weft.compile(PROGRAMS / "send_then_exit.c")


def test_transports_can_be_left_out(weft, send_then_exit):
    def run(names, **options):
        env = {"WEFT_TRANSPORTS": names, "WEFT_VERBOSE": 1}
        return weft.mpiexec("-n", 2, send_then_exit, env=env, **options).stderr

    assert "through shm" in run("^tcp")
    assert "through tcp" in run(" ^SHM, ofi")
    assert '"tpc", which is no transport' in run("^tpc", status=None)


def test_the_example_transport_builds_out_of_tree(weft, mixed, tmp_path):
    shutil.copytree(weft.build / "include/weft", tmp_path / "include/weft")
    source = ROOT / "examples/transport/unix.c"
    weft.compile(source, "-shared", "-fPIC", "-Iinclude", name="libweft_unix.so", mpi=False)
    env = {"WEFT_TRANSPORT_PATH": tmp_path, "WEFT_TRANSPORTS": "self,unix", "WEFT_VERBOSE": 1}
    assert "through unix" in weft.mpiexec("-n", 3, mixed, env=env).stderr


def test_an_unreachable_peer_is_explained_by_the_transport_that_did_not_start(weft, send_then_exit):
    env = {"WEFT_TRANSPORTS": "^shm", "WEFT_TRANSPORT_PATH": None, "WEFT_TCP_INCLUDE": "nothing"}
    result = weft.mpiexec("-n", 2, send_then_exit, env=env, status=None)
    assert result.returncode != 0
    assert "tcp could not start: tcp_include (nothing) matches nothing" in result.stderr
