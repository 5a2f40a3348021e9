"""How each MPI is installed, compiled against and started."""

import os
import shutil
import subprocess
import sys
from dataclasses import dataclass, field, replace
from pathlib import Path

SOURCES = Path(__file__).resolve().parent / "program"
HOST_PROGRAM = sorted(SOURCES.glob("*.c"))
PEERS = Path(os.environ.get("YARDSTICK_PEERS", Path.home() / ".cache/weft-peers"))
PACKAGES = {"openmpi": "openmpi=5.0", "mpich": "mpich=5.0", "impi": "impi_rt"}
OPTIMISE = ["-O3", "-march=native"]

Variables = dict[str, str]


@dataclass(frozen=True)
class Contestant:
    name: str
    launcher: list[str]
    program: list[str]
    variables: Variables = field(default_factory=dict)
    over_tcp: Variables = field(default_factory=dict)
    skips: tuple[str, ...] = ()  # settings in which it takes no part

    def variant(self, name: str, *flags: str, **variables: str) -> "Contestant":
        return replace(
            self, name=name, launcher=[*self.launcher, *flags], variables=self.variables | variables
        )


def install(name: str, *packages: str, sign: str = "bin/mpiexec") -> Path:
    """Unless the file `sign` is there."""
    prefix = PEERS / name
    if not (prefix / sign).exists():
        if not shutil.which("micromamba"):
            sys.exit("The other MPIs come from conda-forge. Install micromamba, then try again.")
        print(f"Installing {' '.join(packages)} from conda-forge into {prefix}", file=sys.stderr)
        command = ["micromamba", "create", "-qy", "-p", str(prefix), "-c", "conda-forge"]
        subprocess.run([*command, *packages], check=True, stdout=subprocess.DEVNULL)
    return prefix


def install_peers() -> None:
    for name, package in PACKAGES.items():
        install(name, package)


def stay_on_loopback() -> None:
    """As root, starts again in an empty network namespace, so that every MPI uses loopback."""
    if os.geteuid() or "BENCH_ISOLATED" in os.environ or not shutil.which("ip"):
        return
    if subprocess.run(["unshare", "-n", "true"], capture_output=True).returncode == 0:
        os.environ["BENCH_ISOLATED"] = "1"
        script = 'ip link set lo up && exec "$@"'
        os.execvp("unshare", ["unshare", "-n", "sh", "-c", script, "sh", sys.executable, *sys.argv])


def compile_program(
    name: str, compiler: str, *flags: str, sources: list[Path] = HOST_PROGRAM
) -> list[str]:
    """Into the current directory, unless it is there."""
    program = Path(name).resolve()
    if not program.exists():
        options = [*OPTIMISE, "-D_GNU_SOURCE", "-pthread", "-w", "-o", str(program)]
        subprocess.run([compiler, *options, *sources, *flags], check=True)
    return [str(program)]


def flags_for(prefix: Path) -> list[str]:
    """The program then names no folder, so it loads whichever library of that ABI it is given."""
    return [f"-I{prefix}/include", f"-L{prefix}/lib", f"-Wl,-rpath-link,{prefix}/lib", "-lmpi"]


def program_for(peer: str) -> list[str]:
    return compile_program(f"bench-{peer}", "cc", *flags_for(PEERS / peer))


def weft(prefix: Path, program: list[str] | None = None) -> Contestant:
    program = program or compile_program("bench-weft", f"{prefix}/bin/mpicc")
    over_tcp = {"WEFT_TRANSPORTS": "self,tcp"}
    return Contestant("Weft", [f"{prefix}/bin/mpiexec"], program, over_tcp=over_tcp)


def open_mpi() -> Contestant:
    return Contestant(
        "Open MPI",
        [f"{PEERS}/openmpi/bin/mpiexec", "--oversubscribe", "--allow-run-as-root"],
        program_for("openmpi"),
        {
            "LD_LIBRARY_PATH": f"{PEERS}/openmpi/lib",
            "OMPI_MCA_pml": "ob1",
            "OMPI_MCA_osc": "^ucx",
            "OMPI_MCA_btl": "self,sm",
        },
        {"OMPI_MCA_btl": "self,tcp", "OMPI_MCA_btl_tcp_if_include": "lo"},
    )


def mpich() -> Contestant:
    return Contestant(
        "MPICH",
        [f"{PEERS}/mpich/bin/mpiexec", "-bind-to", "core"],
        program_for("mpich"),
        {"LD_LIBRARY_PATH": f"{PEERS}/mpich/lib", "UCX_NET_DEVICES": "lo"},
        {"MPIR_CVAR_NOLOCAL": "1", "UCX_TLS": "tcp,self"},
        skips=("crowd",),  # it never yields its CPU, so each step would take time slices
    )


def intel_mpi() -> Contestant:
    return Contestant(
        "Intel MPI",
        [f"{PEERS}/impi/bin/mpiexec"],
        program_for("mpich"),
        {
            "LD_LIBRARY_PATH": f"{PEERS}/impi/lib",
            "I_MPI_ROOT": f"{PEERS}/impi",
            "I_MPI_FABRICS": "shm",
            "FI_PROVIDER_PATH": f"{PEERS}/impi/lib",
            "FI_TCP_IFACE": "lo",
        },
        # Without the last, its collectives would still go through memory.
        {"I_MPI_FABRICS": "ofi", "FI_PROVIDER": "tcp", "I_MPI_COLL_INTRANODE": "pt2pt"},
    )


def peers() -> list[Contestant]:
    install_peers()
    # On some machines, two copies through shared memory beat one by the kernel.
    two_copies = open_mpi().variant("Open MPI, no CMA", OMPI_MCA_smsc="^cma")
    return [open_mpi(), replace(two_copies, skips=("tcp", "solo")), mpich(), intel_mpi()]
