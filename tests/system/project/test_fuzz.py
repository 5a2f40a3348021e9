"""A short, seeded run of each fuzz target. `make fuzz` runs them for long under libFuzzer."""

import pytest

from harness import ROOT

MUTATIONS = {"hostfile": 300, "parameters": 500, "tcp_handshake": 500, "tcp_stream": 500}


@pytest.mark.parametrize("target", sorted(path.stem for path in ROOT.glob("tests/fuzz/*.c")))
def test_mutated_input_does_no_harm(weft, target):
    weft.run(weft.program(f"fuzz_{target}"), MUTATIONS.get(target, 3000), errors="replace")
