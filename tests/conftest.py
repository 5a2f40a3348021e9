"""Options and fixtures, and the collection of the test programs in unit/, mpi/ and gpu/."""

import itertools
import re
import shlex
import signal
import tempfile
from pathlib import Path

import pytest

from harness import ROOT, TIME_LIMIT, UNSUPPORTED, Weft, unsupported

# The last is configured first.
pytest_plugins = ["ordinary_user", "guest"]

SKIPPED_STATUS = 77
GPU_PROGRAMS = ROOT / "tests/gpu/programs"


def pytest_addoption(parser):
    parser.addoption("--build", default=ROOT / "build", help="the build folder to test")
    parser.addoption("--transports", help="WEFT_TRANSPORTS for every job, such as self,tcp")
    parser.addoption("--set", action="append", default=[], help="NAME=VALUE for every job")
    parser.addoption("--emulator", default="", help="what runs the programs of a cross build")
    parser.addoption("--real-gpu", action="store_true", help="use the driver, not its stand-in")
    parser.addoption(
        "--all-installed", action="store_true", help="fail a test that lacks a package or root"
    )


def pytest_configure():
    # Unwind when told to end, so that the running job is stopped too.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # In a shell's background job SIGINT is ignored, which the jobs of tests would inherit.
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item):
    report = (yield).get_result()
    if report.skipped and item.config.getoption("all_installed"):
        reason = report.longrepr[2]
        if UNSUPPORTED not in reason:
            report.outcome, report.longrepr = "failed", reason


def make_weft(config, scratch):
    build = Path(config.getoption("build")).resolve()
    settings = dict(setting.split("=", 1) for setting in config.getoption("set"))
    if config.getoption("transports"):
        settings["WEFT_TRANSPORTS"] = config.getoption("transports")
    guest = config.pluginmanager.get_plugin("guest")
    if guest.GUEST in config.stash:
        return guest.GuestWeft(config.stash[guest.GUEST], build, scratch, settings)
    return Weft(build, scratch, settings)


def choose_driver(weft, test, settings=()):
    needs_standin = test.get_closest_marker("standin") or "STANDIN_FAIL" in settings
    is_real = test.config.getoption("real_gpu") and not needs_standin
    if test.get_closest_marker("gpu") and not is_real:
        weft.use_standin()
    return weft


@pytest.fixture
def weft(request, tmp_path):
    return choose_driver(make_weft(request.config, tmp_path), request.node)


@pytest.fixture(scope="module")
def module_weft(request, tmp_path_factory):
    """For fixtures that compile a program once for all of a file's tests."""
    scratch = tmp_path_factory.mktemp("module")
    request.config.pluginmanager.get_plugin("ordinary_user").hand_over(request.config, scratch)
    return make_weft(request.config, scratch)


@pytest.fixture(scope="module")
def mixed(module_weft):
    return module_weft.compile(ROOT / "tests/system/transport/mixed_messages.c", "-O1")


@pytest.fixture(scope="module")
def send_then_exit(module_weft):
    return module_weft.compile(ROOT / "tests/system/transport/send_then_exit.c")


def pytest_collect_file(file_path, parent):
    is_in_layer = file_path.parent.parent in (ROOT / "tests/unit", ROOT / "tests/mpi")
    if file_path.suffix == ".c" and (is_in_layer or file_path.parent == GPU_PROGRAMS):
        return ProgramFile.from_parent(parent, path=file_path)
    return None


class ProgramFile(pytest.File):
    def directives(self, key):
        """The words of each `key:` line in the file's first comment."""
        comment = self.path.read_text().partition("*/")[0]
        lines = re.findall(rf"^[/* ]*{key}:(.*)$", comment, re.MULTILINE)
        return [shlex.split(line) for line in lines]

    def words(self, key):
        return list(itertools.chain(*self.directives(key)))

    def runs(self):
        """Pairs of a rank count (None to run alone) and the settings to run with."""
        counts = self.words("ranks") or ([None] if self.path.parent.parent.name == "unit" else [])
        if not counts:
            raise self.CollectError(f"{self.path}: the first comment needs a line `ranks: 1 2 4`")
        for words in [[], *self.directives("with")]:
            own_counts = [word for word in words if word.isdigit()]
            settings = [word for word in words if not word.isdigit()]
            for count in own_counts or counts:
                yield count, settings

    def make_run(self, count, settings, abi, labels):
        name = ",".join([f"n{count}" if count else "run", *settings, *filter(None, [abi])])
        run = ProgramRun.from_parent(self, name=name, ranks=count, settings=settings, abi=abi)
        for label in self.words("labels") + labels:
            run.add_marker(label)
        return run

    def collect(self):
        for count, settings in self.runs():
            label = "gpu" if self.path.parent == GPU_PROGRAMS else "transports"
            yield self.make_run(count, settings, None, [label] if count else [])
        # The ABIs differ only in the entry layer, which settings and transports do not reach.
        if self.path.parent.parent.name == "mpi":
            for abi, count in itertools.product(["mpich", "openmpi"], self.words("ranks")):
                yield self.make_run(count, [], abi, ["plain", "other_abi"])


class ProgramRun(pytest.Item):
    def __init__(self, *, ranks, settings, abi, **others):
        super().__init__(**others)
        self.abi = abi
        self.ranks = ranks
        self.settings = dict(setting.split("=", 1) for setting in settings)
        self.settings.setdefault("WEFT_CHECK_SKIP", ",".join(self.parent.words("errs")))

    def runtest(self):
        seconds = max(map(int, self.parent.words("seconds")), default=TIME_LIMIT)
        with tempfile.TemporaryDirectory(prefix="weft-test-") as scratch:
            weft = choose_driver(make_weft(self.config, Path(scratch)), self, self.settings)
            launcher = shlex.split(self.config.getoption("emulator"))
            if self.ranks:
                launcher = [*launcher, weft.command("mpiexec"), "-n", self.ranks, *launcher]
            parts = [self.path.parent.parent.name, self.path.stem, self.abi]
            program = weft.program("_".join(filter(None, parts)))
            result = weft.run(*launcher, program, env=self.settings, seconds=seconds, status=None)
        output = (result.stdout + result.stderr)[-8000:]
        if result.returncode == SKIPPED_STATUS:
            unsupported(output.partition("\n")[0])
        if result.returncode != 0:
            command = shlex.join(result.args)
            pytest.fail(f"{command}\nended with status {result.returncode}\n{output}", False)

    def reportinfo(self):
        return self.path, 0, self.nodeid
