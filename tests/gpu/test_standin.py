"""The stand-in ends a process that breaks the driver's rules."""

import signal

import pytest

pytestmark = [pytest.mark.gpu, pytest.mark.standin]


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ("overrun", "but their allocation ends"),
        ("free", "freed and allocated again"),
        ("context", "a context that is not current"),
        ("destroy", "the context has been destroyed"),
        ("reset", "the stream has been destroyed"),
    ],
)
def test_misuse_aborts(weft, rule, message):
    result = weft.run(weft.program("gpu_driver_rules"), rule, status=-signal.SIGABRT)
    assert message in result.stderr


def test_cpu_faults_on_device_memory(weft):
    program = weft.program("gpu_driver_rules")
    weft.run(program, "none")
    options = {"ASAN_OPTIONS": "handle_segv=0"}
    weft.run(program, "touch", env=options, status=-signal.SIGSEGV)
