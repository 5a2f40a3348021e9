#!/bin/sh
# Usage: ptx.sh FOLDER
# Compiles the GPU kernels to PTX in that folder. Clang 14 needs no CUDA toolkit for it, and writes
# PTX 6.0, which every driver since CUDA 9 compiles for every GPU since Volta.
set -eu

source=$(dirname "$0")/../src
for kernel in move reduce; do
    # A fused multiply-add would give other bits than the host's.
    clang-14 -x cuda --cuda-device-only --cuda-gpu-arch=sm_70 --cuda-path=/nonexistent -nocudainc \
        -nocudalib -ffreestanding -O2 -ffp-contract=off -fno-verbose-asm -Wall -Wextra -Werror \
        -Wno-unused-function -I "$source" -S "$source/accelerator/kernels/$kernel.cu" -o "$1/$kernel.ptx"
done
