# The usual tasks. CMake and Ninja do the building, in build/.

PREFIX ?= /usr/local
PYTEST = /usr/bin/python3 -m pytest -q
# Light tests mostly wait, so several run at once.
TOGETHER = --numprocesses=3 --dist=loadfile
export PREFIX

.PHONY: all install package demo test test-heavy test-all test-debug test-arm test-rdma test-gpu fuzz bench lint parameters-page options-page \
	dist portable conda test-libraries bench-interfaces bench-apps symbols ptx profile-picture \
	gpu-peer bench-gpu clean
.NOTPARALLEL:

all:
	@tools/setup.sh --check build
	cmake -S . -B build -G Ninja --log-level=NOTICE $(CMAKE_FLAGS)
	cmake --build build

install: all
	cmake --install build --prefix "$$PREFIX"

package: all
	cmake --build build --target package

dist:
	tools/dist.sh build

# A tarball and a wheel that run on glibc 2.28 and later.
portable: setup-build setup-portable
	cmake -S . -B build-portable -G Ninja --log-level=NOTICE \
	    -DCMAKE_TOOLCHAIN_FILE=cmake/glibc_2_28.cmake -DCPACK_GENERATOR=TGZ $(CMAKE_FLAGS)
	cmake --build build-portable --target package
	/usr/bin/python3 packaging/make_wheel.py build-portable build-portable

conda: setup-conda
	$(HOME)/.cache/weft-conda/bin/rattler-build build --recipe packaging/conda \
	    --output-dir build-conda --channel conda-forge

demo: setup-build setup-features all
	build/bin/mpicc -O2 examples/heat.c -o build/heat -lm
	build/bin/mpiexec -n 4 build/heat

test: setup-build setup-test all
	cmake --build build --target tests
	$(PYTEST) $(TOGETHER) -m "not heavy"

test-heavy: setup-build setup-test setup-test-all all
	cmake --build build --target tests
	$(PYTEST) -m heavy
	$(PYTEST) $(TOGETHER) -m "transports and not heavy" --transports=self,tcp
	$(PYTEST) $(TOGETHER) -m "transports and not heavy" --transports=self,test
	$(PYTEST) $(TOGETHER) -m "not heavy and not other_abi" tests/mpi --set=WEFT_CHECK=1

# Debian's parallel libraries and LLVM Flang, whose packages are large.
test-libraries: setup-build setup-test setup-test-libraries all
	$(PYTEST) tests/system/commands/libraries/check_libraries.py

test-all: setup-test-all test test-heavy

# Without NDEBUG, so that assertions check the invariants that the headers state.
test-debug: setup-build setup-test
	cmake -S . -B build-debug -G Ninja --log-level=NOTICE -DCMAKE_BUILD_TYPE=Debug -DWEFT_LTO=OFF \
	    -DCMAKE_C_FLAGS_DEBUG="-O1 -g" $(CMAKE_FLAGS)
	cmake --build build-debug --target all tests
	$(PYTEST) $(TOGETHER) --build=build-debug -m "not heavy"

# hwloc's headers come from this machine's package, as they are the same for both CPUs.
test-arm: setup-build setup-test setup-arm
	cmake -S . -B build-arm -G Ninja --log-level=NOTICE -DCMAKE_SYSTEM_NAME=Linux \
	    -DCMAKE_C_COMPILER=aarch64-linux-gnu-gcc -DWEFT_ABIS=standard -DWEFT_FORTRAN=OFF \
	    -DWEFT_LTO=OFF -DWEFT_WERROR=ON -DCMAKE_C_FLAGS_RELWITHDEBINFO=-O1 \
	    -DCMAKE_C_FLAGS=-idirafter/usr/include/$$(cc -dumpmachine)
	cmake --build build-arm --target mpiexec weft_test_transport \
	    $(patsubst %.c,unit_%,$(notdir $(wildcard tests/unit/*/*.c)))
	$(PYTEST) --build=build-arm --emulator="qemu-aarch64 -L /usr/aarch64-linux-gnu" \
	    --set=WEFT_REDIRECT_LIBRARIES=off -m "not heavy" tests/unit

# In an emulated machine with Soft-RoCE. CHECKS are pytest's arguments.
TRANSPORTS = ofi ucx
CHECKS = tests/rdma $(addprefix tests/mpi/,transport p2p coll rma) -k "not collectives_large" \
	$(addprefix tests/system/loader/test_packaged_programs.py::test_,hpcc netpipe)
CONDA_UCX = $(CURDIR)/build/conda-ucx/lib/libucp.so.0
test-rdma: setup-build setup-test setup-rdma all $(if $(filter ucx,$(TRANSPORTS)),$(CONDA_UCX))
	cmake --build build --target tests
	for transport in $(TRANSPORTS); do \
	    $(PYTEST) --guest --transports=self,$$transport --set=WEFT_UCX_LIBRARY=$(CONDA_UCX) \
	        -m "not other_abi" $(CHECKS) || exit; done

# Debian's aborts on Soft-RoCE. It lies in the build folder, which the tests' user can read.
$(CONDA_UCX):
	micromamba create -qy -p $(CURDIR)/build/conda-ucx -c conda-forge ucx

# On a real GPU. It installs nothing, and uses the PATH's Python, which needs pytest and xdist.
# Processes take turns on a GPU, so more jobs at once would gain little.
test-gpu:
	cmake -S . -B build-gpu -G Ninja --log-level=NOTICE -DWEFT_ABIS=standard -DWEFT_FORTRAN=OFF \
	    -DWEFT_LTO=OFF -DCMAKE_C_FLAGS_RELWITHDEBINFO="-O1 -g1" $(CMAKE_FLAGS)
	cmake --build build-gpu --target all gpu_tests
	PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 python3 -m pytest -q -p xdist.plugin --numprocesses=3 \
	    --build=build-gpu --real-gpu -m "gpu and not standin" $(GPU_CHECKS) tests/gpu

fuzz: setup-build setup-fuzz
	tools/fuzz.sh $(TARGETS)

# Only a run of all cases redraws the README's chart.
bench: setup-build all
	bench/run.py $(if $(CASES),$(foreach case,$(CASES),'$(case)'),--chart docs/images/speed.svg)

bench-interfaces: setup-build setup-bench-interfaces all
	bench/run.py --suite interfaces

bench-apps: setup-build setup-bench-apps all
	bench/run.py --suite applications

# For a GPU machine without a network, `make gpu-peer` packs Open MPI elsewhere.
GPU_PEER = build-gpu-peer/openmpi.tar.gz
gpu-peer: $(GPU_PEER)

$(GPU_PEER):
	bench/gpu_peer.py $@

# Open MPI's ABI is for mpi4py.
bench-gpu: $(GPU_PEER)
	cmake -S . -B build-bench-gpu -G Ninja --log-level=NOTICE '-DWEFT_ABIS=standard;openmpi' \
	    -DWEFT_FORTRAN=OFF $(CMAKE_FLAGS)
	cmake --build build-bench-gpu
	python3 bench/run.py --suite gpu --weft build-bench-gpu --peer $(GPU_PEER) $(BENCH_FLAGS) \
	    $(foreach case,$(CASES),'$(case)')

lint: setup-build setup-lint all
	tools/check_layers.py
	tools/lint.py

parameters-page: all
	build/bin/weft info --markdown >docs/reference/parameters.md

options-page: all
	awk '/^\| Option \| Effect/ { system("build/bin/mpiexec --help markdown"); skip = 1 } \
		/^$$/ { skip = 0 } !skip' docs/reference/mpiexec.md >build/mpiexec.md
	mv build/mpiexec.md docs/reference/mpiexec.md

symbols: all
	tools/symbols.py build >packaging/symbols.txt

# The PTX is in the tree, so that a build needs no Clang.
ptx:
	tools/ptx.sh src/accelerator/kernels

profile-picture: all
	tools/profile_picture.sh

# A user who may not install packages still gets the demo.
setup-features:
	@tools/setup.sh features || echo "Going on without the optional parts that need those packages."

setup-%:
	@tools/setup.sh $*

clean:
	rm -rf build build-*
