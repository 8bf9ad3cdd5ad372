"""The kinds of core that run kernels, and what a target's cores can do."""

from collections.abc import Iterable
from enum import Enum

from pijit.ir.symbolic import Dim
from pijit.program.tensors import MemorySpace
from pijit.targets import Target

WORK_WORTH_SHARING = 400_000
"""Element operations. Below this, waking a thread takes longer than the work that it saves."""
_CACHE_LINE = 64


class CoreKind(Enum):
    """Where a kernel runs. Dumps call a vector core AIV, and a cube (matrix) core AIC."""

    VECTOR = "AIV"
    CUBE = "AIC"
    HOST = "host"
    WRAP = "AIC+AIV"
    """A matrix product with an elementwise epilogue: a cube and a vector core, started together."""


def capacity(target: Target, memory: MemorySpace) -> int:
    """Return the bytes of one of a core's memories, or 0 if the target lacks it."""
    core = target.vector if memory is MemorySpace.UB else target.cube
    return int(getattr(core, memory.name.lower(), 0))


# A target with caches is a CPU, which differs from an NPU in three more ways. A stage asks for the
# one that it depends on, and reads ``has_caches`` only where it plans for the caches themselves.


def holds_tiles(target: Target) -> bool:
    """Return whether tiles are copied into a core's own memory, and so must fit there."""
    return not target.has_caches


def has_unified_cores(target: Target) -> bool:
    """Return whether one core does both matrix products and vector work, with no cube beside it."""
    return target.has_caches


def runs_simd_loops(target: Target) -> bool:
    """Return whether a tile program becomes fused SIMD loops, instead of running op by op."""
    return target.has_caches


def access_cost(strides: Iterable[Dim], itemsize: int) -> int:
    """Return the element operations of a load or a store. It is dear if it has a line to itself."""
    steps = [abs(stride) if isinstance(stride, int) else 1 for stride in strides if stride != 0]
    return 16 if steps and min(steps) * itemsize >= _CACHE_LINE else 2
