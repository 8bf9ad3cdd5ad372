"""Finds which operations of a function must wait for which, slot by slot."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec import Struct, field

from pijit.ir.symbolic import Dim
from pijit.ir.types import TensorType
from pijit.program.control import Operand
from pijit.program.operations import Cover, Edge, Hazard, Operation
from pijit.program.tensors import MemorySpace, RawTensor
from pijit.program.tiles import COPY_OUT, LOOP, TileOp

MAX_PENDING_WRITES = 16
"""Past this many partial writes to a slot, a barrier keeps the number of edges linear."""


class _Access(NamedTuple):
    """One read or write of a slot, by one operand of one operation."""

    operation: int
    operand: int
    cells: tuple[Dim, int, frozenset[tuple[Dim, Dim]]]
    """The offset, the size of an element, and each axis's length and stride."""
    bounds: tuple[Dim, Dim] | None
    """The first byte and the byte after the last, if they are known up to the offset."""
    is_barrier: bool = False


class _SlotAccesses(Struct):
    """The accesses to a slot that no later write has covered."""

    reads: list[_Access] = field(default_factory=list)
    writes: list[_Access] = field(default_factory=list)


def _access(index: int, operand: Operand, raw: RawTensor) -> _Access:
    axes, itemsize = list(zip(raw.shape, raw.strides, strict=True)), raw.dtype.itemsize
    reaches = [(size - 1) * stride * itemsize for size, stride in axes]
    known = [reach for reach in reaches if isinstance(reach, int)]
    low, high = sum(min(n, 0) for n in known), sum(max(n, 0) for n in known) + itemsize
    bounds = (operand.offset + low, operand.offset + high) if known == reaches else None
    return _Access(index, raw.address, (operand.offset, itemsize, frozenset(axes)), bounds)


def _at_most(left: Dim, right: Dim) -> bool:
    """Return whether ``left <= right`` whatever the values of their symbols."""
    return isinstance(gap := right - left, int) and gap >= 0


def _are_apart(a: _Access, b: _Access) -> bool:
    if a.bounds is None or b.bounds is None:
        return False
    return _at_most(a.bounds[1], b.bounds[0]) or _at_most(b.bounds[1], a.bounds[0])


def _is_covered(earlier: _Access, write: _Access, cover: Cover) -> bool:
    """Return whether ``write`` replaces every cell of an earlier access.

    Whoever later touches such a cell waits for ``write``, and so for ``earlier`` too.
    """
    if write.is_barrier or earlier.is_barrier:
        return write.is_barrier
    if earlier.cells == write.cells:
        return True
    inner, outer = earlier.bounds, write.bounds
    if cover is not Cover.EXCLUSIVE or inner is None or outer is None:
        return False
    return _at_most(outer[0], inner[0]) and _at_most(inner[1], outer[1])


def cover_of(op: TileOp) -> Cover:
    """Return how an op that writes to global memory fills its window."""
    assert op.result is not None
    raw = op.result.raw
    if op.combine and op.opcode != "scan" and not op.is_reduction:
        return Cover.ACCUMULATED
    is_dense = TensorType(raw.dtype, raw.shape, raw.strides).is_dense
    is_partial = op.opcode in ("scatter", "place") or not is_dense
    return Cover.ASSEMBLED if is_partial else Cover.EXCLUSIVE


def global_accesses(operation: Operation) -> Iterator[tuple[RawTensor, Cover | None]]:
    """Return an operation's reads of global memory, with None, and then its writes, with covers."""
    ops = operation.program.ops
    reads = [(tensor.raw, None) for op in ops for tensor in op.operands]
    writes = [
        (op.result.raw, cover_of(op))
        for op in ops
        if op.result and op.result.raw.memory is MemorySpace.GM
    ]
    return (
        pair
        for pair in [*reads, *writes]
        if pair[0].memory is MemorySpace.GM and not pair[0].is_dummy
    )


def _stored_early(operation: Operation) -> set[int]:
    """Return the operands that are stored while the task still has work to do."""
    ops = operation.program.ops
    if ops[0].opcode == LOOP:
        return set()
    return {op.result.raw.address for op in ops[:-1] if op.opcode == COPY_OUT and op.result}


def find_successors(operations: Sequence[Operation]) -> list[list[Edge]]:
    """Return, for each operation, the edges to the later ones that must wait for it."""
    histories: dict[int, _SlotAccesses] = defaultdict(_SlotAccesses)
    successors: list[list[Edge]] = [[] for _ in operations]
    early = list(map(_stored_early, operations))

    def order(accesses: list[_Access], later: _Access, hazard: Hazard) -> None:
        for earlier in accesses:
            is_barrier = earlier.is_barrier or later.is_barrier
            if earlier.operation != later.operation and (
                is_barrier or not _are_apart(earlier, later)
            ):
                kind = Hazard.BARRIER if is_barrier else hazard
                is_early = (
                    kind is Hazard.READ_AFTER_WRITE and earlier.operand in early[earlier.operation]
                )
                edge = Edge(earlier.operand, later.operation, later.operand, kind, is_early)
                successors[earlier.operation].append(edge)

    for index, operation in enumerate(operations):
        for raw, cover in global_accesses(operation):
            operand = operation.operands[raw.address]
            history, access = histories[operand.slot], _access(index, operand, raw)
            if cover is None:
                order(history.writes, access, Hazard.READ_AFTER_WRITE)
                history.reads.append(access)
                continue
            access = access._replace(is_barrier=len(history.writes) >= MAX_PENDING_WRITES)
            order(history.reads, access, Hazard.WRITE_AFTER_READ)
            order(history.writes, access, Hazard.WRITE_AFTER_WRITE)
            history.reads = [a for a in history.reads if not _is_covered(a, access, cover)]
            history.writes = [a for a in history.writes if not _is_covered(a, access, cover)]
            history.writes.append(access)
    return successors
