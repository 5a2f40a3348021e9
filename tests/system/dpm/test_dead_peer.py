"""Nothing waits for a process of another job that is known to be dead."""

from pathlib import Path

import pytest


@pytest.mark.parametrize("transports", ["self,shm", "self,tcp"])
def test_finalize_does_not_wait_for_a_dead_process_that_was_dropped(weft, transports):
    program = weft.compile(Path(__file__).parent / "dead_peer.c")
    env = {"WEFT_TRANSPORTS": transports, "WEFT_TCP_INCLUDE": "lo"}
    with weft.start(weft.command("mpiexec"), "-n", 1, program, env=env) as server:
        weft.mpiexec("-n", 2, program, server.stdout.readline().strip(), env=env, status=137)
        assert server.wait(30) == 0
