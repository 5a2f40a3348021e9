"""A folder of plug-ins that cannot be searched is named, with the cause."""

import pytest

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
