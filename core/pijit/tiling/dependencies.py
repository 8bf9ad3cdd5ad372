"""Finds which operations must wait for which, buffer by buffer."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from pijit.ir.symbolic import static, static_all
from pijit.ir.types import TensorType
from pijit.tiling.program import Edge, Hazard, Operation, RawTensor

MAX_PENDING_WRITES = 16
"""Past this many partial writes to a buffer, a barrier keeps the number of edges linear."""


class _Access(NamedTuple):
    operation: int
    operand: int
    cells: tuple[int, int, frozenset[tuple[int, int]]]
    """The first byte, the byte after the last, and each axis's length and stride in bytes."""
    is_barrier: bool = False


@dataclass
class _History:
    reads: list[_Access] = field(default_factory=list)
    writes: list[_Access] = field(default_factory=list)


def _access(index: int, operation: Operation, raw: RawTensor) -> _Access:
    low = high = static(operation.operands[raw.address].offset)
    strides = [stride * raw.dtype.itemsize for stride in static_all(raw.strides)]
    axes = frozenset(zip(static_all(raw.shape), strides, strict=True))
    for size, stride in zip(static_all(raw.shape), strides, strict=True):
        low, high = low + min((size - 1) * stride, 0), high + max((size - 1) * stride, 0)
    return _Access(index, raw.address, (low, high + raw.dtype.itemsize, axes))


def _edge(earlier: _Access, later: _Access, hazard: Hazard) -> list[Edge]:
    if earlier.is_barrier or later.is_barrier:
        hazard = Hazard.BARRIER
    elif earlier.cells[1] <= later.cells[0] or later.cells[1] <= earlier.cells[0]:
        return []
    if earlier.operation == later.operation:
        return []
    return [Edge(earlier.operation, earlier.operand, later.operation, later.operand, hazard)]


def _is_covered(earlier: _Access, write: _Access, dense: bool) -> bool:
    """Whoever later touches a covered cell waits for ``write``, and so for ``earlier`` too."""
    if write.is_barrier:
        return True
    inside = write.cells[0] <= earlier.cells[0] and earlier.cells[1] <= write.cells[1]
    return not earlier.is_barrier and (earlier.cells == write.cells or (dense and inside))


def find_edges(operations: Sequence[Operation]) -> tuple[Edge, ...]:
    histories: dict[int, _History] = defaultdict(_History)
    edges: list[Edge] = []
    for index, operation in enumerate(operations):
        for tensor, written in sorted(operation.program.global_tensors(), key=lambda t: t[1]):
            raw = tensor.raw
            history = histories[operation.operands[raw.address].buffer]
            access = _access(index, operation, raw)
            if not written:
                for write in history.writes:
                    edges += _edge(write, access, Hazard.READ_AFTER_WRITE)
                history.reads.append(access)
                continue
            access = access._replace(is_barrier=len(history.writes) >= MAX_PENDING_WRITES)
            for read in history.reads:
                edges += _edge(read, access, Hazard.WRITE_AFTER_READ)
            for write in history.writes:
                edges += _edge(write, access, Hazard.WRITE_AFTER_WRITE)
            dense = TensorType(raw.dtype, raw.shape, raw.strides).is_dense
            history.reads = [a for a in history.reads if not _is_covered(a, access, dense)]
            history.writes = [a for a in history.writes if not _is_covered(a, access, dense)]
            history.writes.append(access)
    return tuple(edges)
