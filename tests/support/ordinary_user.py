"""A pytest plug-in that gives the tests the rights and limits of a cluster's user.

Root is exempt from limits that users meet, such as those on locked memory and on descriptors in
flight. So when root runs the tests, all but the heavy ones run as nobody.
"""

import contextlib
import os
import resource
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

NOBODY = 65534
OPEN_FILES = 1024
DROPS_ROOT = pytest.StashKey[bool]()


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config):
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(OPEN_FILES, hard), hard))
    os.environ.pop("PYTHONUNBUFFERED", None)
    folders = [config.rootpath, config.getoption("build")]
    may_drop = os.geteuid() == 0 and not config.getoption("real_gpu")  # nobody may lack the device
    config.stash[DROPS_ROOT] = may_drop and all(map(nobody_can_enter, folders))
    if not config.stash[DROPS_ROOT]:
        return
    os.environ["PATH"] = os.pathsep.join(filter(nobody_can_enter, os.get_exec_path()))
    manifest = Path(config.getoption("build")) / "install_manifest.txt"  # an install writes it
    manifest.touch()
    hand_over(config, manifest)
    if not config.option.basetemp:  # the usual one is private to root
        config.option.basetemp = tempfile.mkdtemp(prefix="weft-tests-")
        config.add_cleanup(lambda: shutil.rmtree(config.option.basetemp, ignore_errors=True))


def pytest_sessionstart(session):
    hand_over(session.config, session.config._tmp_path_factory.getbasetemp())


def pytest_terminal_summary(terminalreporter, config):
    if os.geteuid() == 0 and not config.stash[DROPS_ROOT] and not config.getoption("real_gpu"):
        terminalreporter.write_line(
            "The jobs ran as root, because only root can read this checkout. "
            "Move it, or run the tests as another user, to test what users meet."
        )


def nobody_can_enter(folder):
    test = ["test", "-x", os.path.abspath(folder)]
    return subprocess.run(test, user=NOBODY, group=NOBODY, extra_groups=[]).returncode == 0


def hand_over(config, path):
    """Lets tests write to what has been made as root."""
    if config.stash[DROPS_ROOT] and os.geteuid() == 0:
        os.chown(path, NOBODY, NOBODY)


@contextlib.contextmanager
def as_nobody():
    """The saved ids stay root's for the way back. A started program does not inherit those."""
    groups, gid = os.getgroups(), os.getgid()
    os.setgroups([])
    os.setresgid(NOBODY, NOBODY, gid)
    os.setresuid(NOBODY, NOBODY, 0)
    try:
        yield
    finally:
        os.setresuid(0, 0, 0)
        os.setresgid(gid, gid, gid)
        os.setgroups(groups)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_protocol(item):
    drops = item.config.stash[DROPS_ROOT] and not item.get_closest_marker("heavy")
    with as_nobody() if drops else contextlib.nullcontext():
        yield
