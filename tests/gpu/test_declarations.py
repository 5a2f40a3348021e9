"""Weft's declarations of the driver API, and the tests' own, agree with NVIDIA's cuda.h."""

import re
from pathlib import Path

import pytest

from harness import ROOT

pytestmark = pytest.mark.heavy

WEFTS = ROOT / "src/accelerator/cuda_api.h"
TESTS = ROOT / "tests/support/cuda_driver.h"

# How Weft's names begin, and how NVIDIA's do.
PREFIXES = {
    "CUDA_RESULT_SUCCESS": "CUDA_SUCCESS",
    "CUDA_RESULT_": "CUDA_ERROR_",
    "CUDA_POINTER_": "CU_POINTER_ATTRIBUTE_",
    "CUDA_MEMORY_": "CU_MEMORYTYPE_",
    "CUDA_": "CU_",
}
SIDE_FIELDS = {
    "x": "XInBytes",
    "y": "Y",
    "memory_type": "MemoryType",
    "host": "Host",
    "device": "Device",
    "array": "Array",
    "pitch": "Pitch",
}
COPY_FIELDS = {
    **{f"from.{ours}": f"src{theirs}" for ours, theirs in SIDE_FIELDS.items()},
    **{f"to.{ours}": f"dst{theirs}" for ours, theirs in SIDE_FIELDS.items()},
    "width": "WidthInBytes",
    "height": "Height",
}
FIELDS = {
    "CUDA_MEMCPY2D": list(COPY_FIELDS.values()),
    "CUmemAllocationProp": ["type", "requestedHandleTypes", "location.type", "location.id"],
    "CUmemAccessDesc": ["location", "flags"],
    "CUipcMemHandle": ["reserved"],
    "CUuuid": ["bytes"],
}

# Two parameters are passed alike if they have one size, and so is what they point to.
SAME_CALLS = """
#include <type_traits>
template <class T> constexpr size_t size = sizeof(T);
template <> constexpr size_t size<void> = 0;
template <class A, class B> constexpr bool alike() {
    using X = std::remove_cv_t<A>;
    using Y = std::remove_cv_t<B>;
    if constexpr (std::is_same_v<X, void *>)
        return std::is_pointer_v<Y>;
    else if constexpr (std::is_pointer_v<X> && std::is_pointer_v<Y>)
        return alike<std::remove_pointer_t<X>, std::remove_pointer_t<Y>>();
    else
        return size<X> == size<Y> && std::is_pointer_v<X> == std::is_pointer_v<Y>;
}
template <class... A, class... B> constexpr bool same(int (*)(A...), CUresult (*)(B...)) {
    return (alike<A, B>() && ...);
}
#define SAME(name, ...) \\
    static_assert(same((int (*)(__VA_ARGS__))0, (decltype(&name))0), #name);
CUDA_QUERY_FUNCTIONS(SAME)
CUDA_DEVICE_FUNCTIONS(SAME)
"""


@pytest.fixture
def flags():
    """The macro makes cuda.h declare every version of a call under its symbol's name."""
    found = sorted(Path.home().glob(".cache/weft-ptxas/targets/*/include/cuda.h"))
    if not found:
        pytest.skip("cuda.h is missing; run tools/setup.sh test-all")
    return ["-isystem", found[0].parent, "-D__CUDA_API_VERSION_INTERNAL"]


def evaluate(weft, flags, headers, expressions):
    includes = "".join(f'#include "{header}"\n' for header in [*headers, "stddef.h", "stdio.h"])
    prints = "".join(f'printf("%lld\\n", (long long)({text}));' for text in expressions)
    program = weft.compile(f"{includes}int main(void) {{{prints}}}", *flags, mpi=False)
    return weft.run(program).stdout.split()


def placement(struct, field):
    return f"offsetof({struct}, {field}) * 1000 + sizeof((({struct} *)0)->{field})"


def real_name(name):
    ours = next(filter(name.startswith, PREFIXES))
    return PREFIXES[ours] + name.removeprefix(ours)


def test_wefts_constants_and_structs(weft, flags):
    constants = re.findall(r"(CUDA_[A-Z_]+) (?:=|\(\()", WEFTS.read_text())
    assert len(constants) > 20
    pairs = {name: real_name(name) for name in constants}
    for ours, theirs in COPY_FIELDS.items():
        pairs[placement("struct cuda_copy_2d", ours)] = placement("CUDA_MEMCPY2D", theirs)
    ours = dict(zip(pairs, evaluate(weft, flags, [WEFTS], pairs), strict=True))
    assert ours == dict(zip(pairs, evaluate(weft, flags, ["cuda.h"], pairs.values()), strict=True))


def test_wefts_calls(weft, flags):
    source = weft.scratch / "calls.cc"
    source.write_text(f'#include <cuda.h>\n#include "{WEFTS}"\n{SAME_CALLS}')
    weft.run("g++", "-std=c++17", "-fsyntax-only", *flags, source)


def test_the_tests_constants_and_structs(weft, flags):
    names = set(re.findall(r"\b(?:CU_[A-Z_]+|CUDA_ERROR_[A-Z_]+)\b", TESTS.read_text()))
    expressions = sorted(names) + [f"sizeof({struct})" for struct in FIELDS]
    expressions += [placement(struct, field) for struct in FIELDS for field in FIELDS[struct]]
    ours, theirs = (
        dict(zip(expressions, evaluate(weft, flags, [header], expressions), strict=True))
        for header in (TESTS, "cuda.h")
    )
    assert ours == theirs


def test_the_tests_calls(weft, flags):
    """A second declaration with other types is an error."""
    text = """
        #include <cuda.h>
        #include "cuda_driver.h"
        #define EXISTS(name, ...) _Static_assert(sizeof &cu##name, "");
        CUDA_CALLS(EXISTS)
        CUDA_CALLS(CUDA_PROTOTYPE)
    """
    weft.compile(text, "-c", "-Wno-deprecated-declarations", *flags, mpi=False)
