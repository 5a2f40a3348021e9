#!/bin/sh
# Usage: setup.sh [--check] GROUP...
# Says which Debian packages of packages/GROUP.txt are missing, and installs them. With --check, it
# only says so. Some groups also need programs from conda-forge.
set -eu

lists=$(dirname "$0")/packages

is_installed() {
    dpkg-query --show --showformat='${db:Status-Status}\n' "$1" 2>/dev/null | grep -qx installed
}

as_root() {
    if [ "$(id -u)" = 0 ]; then
        "$@"
    elif command -v sudo >/dev/null; then
        sudo "$@"
    else
        echo "There is no sudo here. Run this as root, then try again: $*" >&2
        return 1
    fi
}

install_packages() {
    as_root apt-get update -qq
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends \
        -o DPkg::Lock::Timeout=600 "$@"
}

# Usage: from_conda FOLDER PROGRAM PACKAGE...
from_conda() {
    prefix=$HOME/.cache/$1
    if $only_check || [ -x "$prefix/bin/$2" ]; then
        return 0
    fi
    shift 2
    if ! command -v micromamba >/dev/null; then
        echo "These come from conda-forge: $*. Install micromamba, then try again." >&2
        return 1
    fi
    echo "Installing $* from conda-forge into $prefix"
    micromamba create -qy -p "$prefix" -c conda-forge "$@"
}

# With the headers that cmake/glibc_2_28.cmake needs.
install_old_glibc() {
    from_conda weft-portable hwloc-info sysroot_linux-64=2.28 libhwloc libfabric=1.15 ucx
}

only_check=false
if [ "${1-}" = --check ]; then
    only_check=true
    shift
fi

missing=
for group in "$@"; do
    packages=$(sed 's/#.*//' "$lists/$group.txt")
    for package in $packages; do
        is_installed "$package" || missing="$missing $package"
    done
done

if ! command -v dpkg-query >/dev/null; then
    $only_check || echo "This is not Debian, so install your system's packages for:$missing"
elif [ -n "$missing" ] && $only_check; then
    echo "These Debian packages are missing (\`make demo\` installs them):$missing"
elif [ -n "$missing" ]; then
    echo "Installing missing Debian packages:$missing"
    install_packages $missing
fi

for group in "$@"; do
    case $group in
    lint) from_conda weft-lint ruff ruff=0.16 ;;
    conda) from_conda weft-conda rattler-build rattler-build ;;
    portable) install_old_glibc ;;
    test-all)
        install_old_glibc
        from_conda weft-ptxas ptxas cuda-nvcc-tools=13 cuda-cudart-dev_linux-64=13
        from_conda weft-petsc python petsc4py mpi4py mpich
        from_conda weft-peers/mpich mpiexec mpich=5.0
        from_conda weft-peers/openmpi mpiexec openmpi=5.0
        ;;
    esac
done
