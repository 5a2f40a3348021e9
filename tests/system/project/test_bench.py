"""The benchmark's cases give right results, and its driver reports what it was told."""

import math

import pytest

from harness import ROOT
from jobs import script


@pytest.fixture
def driver(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "bench")
    monkeypatch.setattr("sys.dont_write_bytecode", True)


@pytest.mark.plain
@pytest.mark.heavy
def test_every_operation_gives_the_right_result(weft):
    program = weft.compile(*sorted((ROOT / "bench/program").glob("*.c")), "-pthread")
    cases = weft.run(program, "--list").stdout.split()
    smallest = list({case.rpartition("/")[0]: case for case in reversed(cases)}.values())
    lines = weft.mpiexec("-n", 3, program, *smallest).stdout.splitlines()
    assert [line.split()[0] for line in lines] == smallest
    assert [line for line in lines if line.endswith("wrong")] == []


def test_a_case_that_ends_the_job_loses_no_other(driver, tmp_path):
    from contest import time_cases
    from contestants import Contestant

    text = "for c; do case $c in */dies) exit 1;; */errs) echo $c wrong;; *) echo $c 2;; esac; done"
    who = Contestant("other", [], [str(script(tmp_path / "program", text))])
    times = time_cases(who, [f"solo:a/{name}" for name in ("one", "dies", "errs", "two")])
    assert list(times.values()) == [2, math.inf, math.inf, 2]


def test_the_broad_figure_takes_the_best_other_of_the_middle_round(driver):
    from broad import Report, summarise

    report = Report(
        {
            "shm:a/x/8B": [{"Weft": ours, "A": 16, "B": 8} for ours in (4, 1, 0.5)],
            "shm:a/y/8B": [{"Weft": 2, "A": 1, "B": math.inf}],
            "tcp:a/x/8B": [{"Weft": 1, "A": 2, "B": 3}],
            "tcp:a/y/8B": [{"Weft": math.inf, "A": 2, "B": 3}],
        }
    )
    whole = summarise(report.cases)
    assert (whole.count, whole.median, whole.worst.case, whole.behind) == (3, 2, "shm:a/y/8B", 1)
    assert whole.mean == pytest.approx(2)
    assert report.weft_failed


def test_a_gpu_case_that_dies_or_never_ends_costs_no_other(driver, tmp_path):
    import gpu_suite
    from contestants import Contestant

    text = """for c; do case $c in
        */dies/*) exit 1;; */errs/1) echo $c wrong;; */hangs/*) exec sleep 100;; *) echo $c 2;;
        esac; done"""
    who = Contestant("other", [], [str(script(tmp_path / "program", text))])
    names = ["one/1", "dies/1", "dies/2", "errs/1", "errs/2", "hangs/1", "late/1"]
    cases = [f"solo:a/{name}" for name in names]
    times = gpu_suite.take_turn(who, cases, 2)
    assert [times.get(case) for case in cases] == [2, math.inf, None, math.inf, 2, None, None]


def test_gpu_figures_come_from_one_round_and_hide_no_failure(driver):
    from gpu_suite import figures

    rounds = [{"Weft": ours, "A": 8, "B": 16} for ours in (4, 1, 2)]
    assert figures([*rounds, {"Weft": 0.1}]) == rounds[2]
    assert figures([*rounds, {"Weft": math.inf}])["Weft"] == math.inf
