#!/bin/sh
# Usage: [FUZZ_SECONDS=600] fuzz.sh [TARGET...]
# Runs the named targets of tests/fuzz, or all, under libFuzzer with ASan and UBSan. Each keeps its
# corpus in build-fuzz/corpus, and leaves an input that fails in build-fuzz.
set -eu
cd "$(dirname "$0")/.."

cmake -S . -B build-fuzz -G Ninja --log-level=NOTICE -DCMAKE_C_COMPILER=clang -DWEFT_LIBFUZZER=ON \
    -DWEFT_SANITIZE=address,undefined,fuzzer-no-link -DWEFT_ABIS=standard -DWEFT_LTO=OFF \
    -DWEFT_FORTRAN=OFF -DCMAKE_C_FLAGS_RELWITHDEBINFO="-O1 -g1"
cmake --build build-fuzz --target fuzzers

for target in ${*:-$(basename -s .c tests/fuzz/*.c)}; do
    echo "=== $target"
    mkdir -p "build-fuzz/corpus/$target"
    "build-fuzz/tests/fuzz_$target" -max_total_time="${FUZZ_SECONDS:-600}" -max_len=16384 \
        -timeout=20 -close_fd_mask=3 -verbosity=0 -print_final_stats=1 \
        -artifact_prefix="build-fuzz/$target-" "build-fuzz/corpus/$target"
done
