"""The unit tests of windows and of two-phase I/O have more to check when their ranks span hosts."""

import pytest

from jobs import script


@pytest.mark.parametrize("target", ["unit_window_state", "unit_two_phase_rounds"])
def test_on_two_hosts(weft, target):
    ssh = script(weft.scratch / "ssh", 'exec sh -c "$2"')
    env = {"WEFT_SSH": ssh, "WEFT_TRANSPORTS": "self,tcp", "WEFT_TCP_INCLUDE": "lo"}
    weft.mpiexec("--host", "a:6,b:2", "-n", 8, weft.program(target), env=env)
