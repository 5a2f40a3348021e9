#!/usr/bin/python3
"""Usage: gpu_peer.py ARCHIVE

Packs conda-forge's Open MPI and UCX for `make bench-gpu`, with their CUDA modules and only the
libraries that those load. The copy runs from any folder.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

sys.dont_write_bytecode = True
import contestants  # noqa: E402

PARTS = [
    *(f"bin/{name}" for name in ("mpiexec", "prterun", "ompi_info", "ucx_info")),
    "lib/libmpi.so.40",
    "lib/openmpi/mca_*.so",
    "lib/pmix/*.so",
    "lib/ucx/libuc[mt]_cuda.so.0",
    "lib/ucx/libuct_cma.so.0",
    "include/mpi*.h",
    *(f"share/{name}/**/help-*.txt" for name in ("openmpi", "pmix", "prte")),
]


def is_elf(file: Path) -> bool:
    with file.open("rb") as stream:
        return stream.read(4) == b"\x7fELF"


def libraries_of(file: Path, prefix: Path) -> set[Path]:
    listing = subprocess.check_output(["ldd", file], text=True)
    found = {Path(os.path.normpath(name)) for name in re.findall(r"=> (/.*) \(0x", listing)}
    return {library for library in found if library.is_relative_to(prefix)}


def copy_parts(prefix: Path, target: Path) -> None:
    """Each library gets only the name by which it is loaded."""
    files = {file for pattern in PARTS for file in prefix.glob(pattern)}
    for file in list(filter(is_elf, files)):
        files |= libraries_of(file, prefix)
    for file in files:
        copy = target / file.relative_to(prefix)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(file, copy)
        if is_elf(copy):
            subprocess.run(["strip", "--strip-unneeded", copy], check=True)


def cuda_runtime(prefix: Path) -> Path:
    """The oldest that suits UCX's module. It is installed apart, as UCC may want another."""
    listing = subprocess.check_output(["ldd", prefix / "lib/ucx/libucm_cuda.so.0"], text=True)
    version = re.findall(r"libcudart\.so\.(\d+)", listing)[0]
    library = f"lib/libcudart.so.{version}"
    folder = contestants.install(f"cudart{version}", f"cuda-cudart={version}.0", sign=library)
    return folder / library


def pack(archive: Path) -> None:
    prefix = contestants.install("openmpi", contestants.PACKAGES["openmpi"]).resolve()
    archive.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=archive.parent) as name:
        copy, unfinished = Path(name, "openmpi"), Path(name, "archive")
        copy_parts(prefix, copy)
        shutil.copy(cuda_runtime(prefix), copy / "lib")
        (copy / "lib/libmpi.so").symlink_to("libmpi.so.40")
        subprocess.run(["tar", "-czf", unfinished, "-C", copy, "."], check=True)
        unfinished.rename(archive)
    print(f"{archive} has {archive.stat().st_size / 2**20:.0f} MiB")


if __name__ == "__main__":
    if len(sys.argv) != 2 or sys.argv[1].startswith("-"):
        sys.exit(__doc__)
    pack(Path(sys.argv[1]))
