"""A pytest plug-in that, with --guest, runs the tests' jobs in a virtual machine with RDMA devices.

The devices are Soft-RoCE, so verbs, pinning and keys are the kernel's own. pytest and the compiler
stay outside. The guest has no network card. It sees this machine's files at the same paths, and
can write only to the tests' scratch folders.
"""

import os
import select
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from harness import TIME_LIMIT, Weft, unsupported

CACHE = Path.home() / ".cache/weft-rdma"
DEVICES = 2  # rxeN lies on the interface netN, which has the address 10.9.N.1
SLOWDOWN = 8  # of time limits, as the CPUs are emulated
BOOT_SECONDS = 300
SYSTEM_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"
KERNEL_OPTIONS = (
    "console=ttyS0 quiet panic=-1 mitigations=off tsc=reliable no_timer_check init_on_alloc=0"
)
GUEST = pytest.StashKey["Guest"]()

# The kernel gives its unknown options, such as `share`, to this script as variables.
INIT = """#!/busybox sh
set -e
for module in /*.ko; do /busybox insmod $module; done
options=trans=virtio,msize=512000
/busybox mount -t 9p -o $options,ro,cache=loose files /files
/busybox mount -t 9p -o $options,cache=mmap share /files$share
exec /busybox switch_root /files /bin/bash $share/serve
"""

# Reads folders from the serial line, runs the command in each, and answers with its exit status.
SERVE = """set -e
export PATH={path}
mount -t proc none /proc
mount -t sysfs none /sys
mount -t devtmpfs none /dev
mkdir /dev/shm
mount -t tmpfs none /dev/shm
ln -s /proc/self/fd /dev/fd
hostname localhost
ip link set lo up
modprobe --dirname {kernel} --all dummy crc32_generic rdma_rxe rdma_ucm
for n in $(seq 0 {last_device}); do
    ip link add name net$n up type dummy
    ip address add 10.9.$n.1/24 dev net$n
    rdma link add rxe$n type rxe netdev net$n
done
chmod 666 /dev/infiniband/*
ulimit -l unlimited
exec <>/dev/ttyS1 >&0
stty raw -echo
set +e
echo 0
while read -r job; do
    sh $job/command <$job/stdin >$job/stdout 2>$job/stderr
    echo $?
done
"""


def output_of(*command, **options):
    env = {**os.environ, "PATH": SYSTEM_PATH, "LC_ALL": "C"}
    return subprocess.check_output(command, env=env, text=True, **options)


def unpack_kernel(folder):
    """Debian's current kernel, with its modules."""
    lines = output_of("apt-cache", "depends", "linux-image-amd64").splitlines()
    package = next(line.split()[1] for line in lines if "Depends:" in line)
    output_of("apt-get", "download", "-qq", package, cwd=folder)
    (archive,) = folder.glob("*.deb")
    output_of("dpkg-deb", "--extract", archive, folder)
    archive.unlink()
    if not (folder / "lib").exists():
        (folder / "lib").symlink_to("usr/lib")
    version = package.removeprefix("linux-image-")
    output_of("depmod", "--basedir", folder, version)
    return version


def pack_initramfs(folder, version):
    """Holds just enough to mount this machine's files."""
    tree = folder / "initramfs"
    (tree / "files").mkdir(parents=True)
    shutil.copy(shutil.which("busybox", path=SYSTEM_PATH), tree)
    (tree / "init").write_text(INIT)
    (tree / "init").chmod(0o755)
    query = ["--dirname", folder, "--set-version", version, "--show-depends", "--all"]
    lines = output_of("modprobe", *query, "virtio_pci", "9pnet_virtio", "9p").splitlines()
    modules = dict.fromkeys(line.split()[1] for line in lines if line.startswith("insmod"))
    for order, module in enumerate(modules):
        shutil.copy(module, tree / f"{order:02}.ko")
    names = "\n".join(os.listdir(tree))
    archive = folder / "initramfs.cpio"
    output_of("cpio", "--create", "--quiet", "-H", "newc", "-O", archive, input=names, cwd=tree)


def kernel_folder():
    """Made on first use. Remove it to get a newer kernel."""
    if not CACHE.exists():
        CACHE.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE.parent) as scratch:
            folder = Path(scratch) / "kernel"
            folder.mkdir()
            pack_initramfs(folder, unpack_kernel(folder))
            folder.rename(CACHE)
    return CACHE


class Guest:
    """One virtual machine, which runs one command at a time."""

    def __init__(self, share):
        self.share = share
        kernel = kernel_folder()
        serve = SERVE.format(
            path=SYSTEM_PATH, kernel=shlex.quote(str(kernel)), last_device=DEVICES - 1
        )
        (share / "serve").write_text(serve)
        folders = "local,security_model=none,multidevs=remap"
        command = [
            *["qemu-system-x86_64", "-nodefaults", "-no-reboot", "-display", "none"],
            *["-accel", "tcg,thread=multi", "-m", "8G"],
            # Newer ones clear memory in a way that emulates slowly. Debian's libpsm2 needs AVX.
            *["-cpu", "Nehalem,+xsave,+avx"],
            *["-smp", str(min(max(len(os.sched_getaffinity(0)) // 2, 1), 4))],
            *["-kernel", *kernel.glob("boot/vmlinuz-*"), "-initrd", kernel / "initramfs.cpio"],
            *["-append", f"{KERNEL_OPTIONS} share={share}"],
            *["-virtfs", f"{folders},mount_tag=files,path=/,readonly=on"],
            *["-virtfs", f"{folders},mount_tag=share,path={share}"],
            *["-serial", f"file:{share}/console", "-serial", "stdio"],
        ]
        # The guest must not outlive pytest, however that ends.
        self.qemu = subprocess.Popen(
            ["setpriv", "--pdeathsig", "KILL", *command],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
        )
        self.await_status(BOOT_SECONDS)

    def stop(self):
        self.qemu.kill()
        self.qemu.communicate()

    def await_status(self, seconds):
        answered = select.select([self.qemu.stdout], [], [], seconds)[0]
        line = self.qemu.stdout.readline() if answered else b""
        if not line:
            console = (self.share / "console").read_text(errors="replace")[-4000:]
            pytest.exit(f"The guest does not answer. Its console ends with:\n{console}", 1)
        return int(line)

    def run(self, command, env, cwd, input, seconds, as_root):
        """Gives a CompletedProcess, whose status is 124 or 137 if the time ran out."""
        user = [f"--reuid={os.geteuid()}", f"--regid={os.getegid()}", "--clear-groups"]
        words = ["timeout", "--kill-after=20", str(seconds), "setpriv", *([] if as_root else user)]
        words += ["env", "--ignore-environment", f"--chdir={cwd}"]
        words += [f"{name}={value}" for name, value in env.items() if value is not None]
        job = Path(tempfile.mkdtemp(dir=self.share))
        (job / "command").write_text(f"exec {shlex.join(words + command)}\n")
        (job / "stdin").write_text(input or "")
        self.qemu.stdin.write(f"{job}\n".encode())
        status = self.await_status(seconds + BOOT_SECONDS)
        texts = [(job / name).read_text(errors="replace") for name in ("stdout", "stderr")]
        return subprocess.CompletedProcess(command, status, *texts)


class GuestWeft(Weft):
    """Compiles here, and runs in the guest."""

    def __init__(self, guest, *arguments):
        super().__init__(*arguments)
        self.guest = guest
        self.compile = Weft(*arguments).compile
        self.environment["TMPDIR"] = "/dev/shm"

    def start(self, *_command, **_options):
        unsupported("a test cannot talk to a process that runs in the guest")

    def run(self, *command, input=None, status=0, seconds=TIME_LIMIT, env=None, **options):
        result = self.guest.run(
            [str(word) for word in command],
            {**self.environment, **(env or {})},
            options.get("cwd", self.scratch),
            input,
            seconds * SLOWDOWN,
            options.get("as_root", False),
        )
        if status not in (None, result.returncode):
            problem = f"ended with status {result.returncode}, not {status}"
            output = result.stdout[-6000:] + result.stderr[-6000:]
            pytest.fail(f"{shlex.join(result.args)}\n{problem}\n{output}", pytrace=False)
        return result


def pytest_addoption(parser):
    parser.addoption("--guest", action="store_true", help="run jobs in a guest with Soft-RoCE")


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config):
    """Every scratch folder is made in the one that the guest shares."""
    if config.getoption("guest"):
        share = Path(tempfile.mkdtemp(prefix="weft-guest-"))
        share.chmod(0o1777)
        config.add_cleanup(lambda: shutil.rmtree(share, ignore_errors=True))
        tempfile.tempdir = str(share)


def pytest_collection_finish(session):
    config = session.config
    if config.getoption("guest") and session.items and not config.option.collectonly:
        config.stash[GUEST] = Guest(Path(tempfile.gettempdir()))
        config.add_cleanup(config.stash[GUEST].stop)


def pytest_ignore_collect(collection_path, config):
    needs_guest = collection_path.is_relative_to(config.rootpath / "tests/rdma")
    return True if needs_guest and not config.getoption("guest") else None
