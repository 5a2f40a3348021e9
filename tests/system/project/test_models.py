"""spin explores every run of the models in models/, and must catch each mistake that they list."""

import re

import pytest

from harness import ROOT

pytestmark = pytest.mark.heavy


@pytest.mark.parametrize("name", ["ring", "ring_scan", "sleep", "lock"])
def test_the_protocol_holds_and_each_mistake_is_caught(weft, name):
    model = ROOT / f"tests/models/{name}.pml"
    weft.run("spin", "-a", model)
    weft.run("cc", "-w", "-DSAFETY", "pan.c", "-o", "pan")

    def explore(mistake):
        return weft.run("./pan", "-n", "-m100000", env={"MISTAKE": mistake}).stdout

    sound = explore(0)
    print(name, re.search(r"\d+ states, stored", sound)[0])
    assert "errors: 0" in sound
    assert not re.search("too small|not completed", sound)
    mistakes = re.findall(r"\* mistake (\d+): (.*)", model.read_text())
    assert mistakes
    for number, mistake in mistakes:
        assert re.search(r"pan:1: (assertion violated|invalid end state)", explore(number)), mistake
