"""The ordinary tests of messages, collectives, windows and files, with device buffers."""

from pathlib import Path

import pytest

pytestmark = pytest.mark.gpu


def listed_runs():
    for line in Path(__file__).with_name("mpi_programs.txt").read_text().splitlines():
        if words := line.partition("#")[0].split():
            settings = dict(word.split("=", 1) for word in words if "=" in word)
            marks = [getattr(pytest.mark, word) for word in words[2:] if "=" not in word]
            name = ",".join([words[0], f"n{words[1]}", *(word for word in words if "=" in word)])
            yield pytest.param(words[0], words[1], settings, marks=marks, id=name)


@pytest.mark.parametrize(("program", "ranks", "settings"), list(listed_runs()))
def test_with_device_buffers(request, weft, program, ranks, settings):
    path = weft.program(f"gpu_mpi_{program}")
    result = weft.mpiexec("-n", ranks, path, env={**settings, "STANDIN_COUNTS": 1})
    if not request.config.getoption("real_gpu"):
        assert "cuEventRecord" in result.stderr
