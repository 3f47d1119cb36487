"""Kernels that are compiled on one machine and kept in the installed package, to run on many others."""

import os
from pathlib import Path

from llvmlite import binding

from spanwatch.errors import SpanwatchError

# What the x86-64 psABI's third level adds. Intel's processors have had it since 2013, and AMD's since 2015.
_X86_64_V3 = ("avx", "avx2", "bmi", "bmi2", "f16c", "fma", "lzcnt", "movbe", "xsave")


def portable_cpus() -> list[str]:
    """LLVM's names of the portable targets whose code this machine can run, the fastest first."""
    features = binding.get_host_cpu_features()
    return ["x86-64-v3", "generic"] if all(map(features.get, _X86_64_V3)) else ["generic"]


def compile_portably() -> None:
    """Make this process compile for a portable target, into the package. Call it before importing numba."""
    package = Path(__file__).parents[1]
    if not os.access(package, os.W_OK):
        raise SpanwatchError(f"can't keep portable kernels in {package}: permission denied")
    os.environ.update(
        NUMBA_CPU_NAME=portable_cpus()[0],
        NUMBA_CPU_FEATURES="",
        NUMBA_CACHE_LOCATOR_CLASSES="InTreeCacheLocator",
    )
