"""Tile programs: the ops that one task of a kernel runs, and the grid of its tasks."""

from collections.abc import Iterator, Sequence
from functools import cached_property

from msgspec import Struct

from pijit.ir import ops, summation
from pijit.ir.symbolic import Dim, Sym, product, static, symbol, symbols_in
from pijit.program.cores import CoreKind
from pijit.program.tensors import LogicalTensor, MemorySpace

# Opcodes besides the graph's own ops.
COPY_IN = "copy_in"
COPY_OUT = "copy_out"
"""Assembles a tile into a global tensor. With a second operand, only where that mask is true."""
MOVE = "move"
FILL = "fill"
IOTA = "iota"
MATMUL_ADD = "matmul_add"
LOOP = "loop"
END_LOOP = "end_loop"
COPIES = (COPY_IN, COPY_OUT, MOVE)
ORDERED_OPS = (ops.SCATTER, ops.PLACE, ops.COMPRESS, ops.SCAN)
"""Each element depends on those before it, so one task walks them all in global memory."""
ORDERED = tuple(op.name for op in ORDERED_OPS)

LOOP_INDEX = "k"
MIRROR = "mirror"
"""As a product's ``combine``: the result is symmetric and its tiles are square, so a task below
the diagonal may do the work of the one across it."""


def is_tiling_symbol(name: str) -> bool:
    """Return whether a symbol is a tile program's own: its trip, or its place in the grid."""
    return name == LOOP_INDEX or (name[0] == "t" and name[1:].isdecimal())


def grid_name(axis: int) -> str:
    return f"t{axis}"


def grid_index(axis: int) -> Sym:
    """Return the symbol for a task's place along one axis of its grid."""
    return symbol(grid_name(axis))


class TileOp(Struct, frozen=True):
    """One instruction of a tile program. Only ``LOOP`` and ``END_LOOP`` have no result."""

    opcode: str
    result: LogicalTensor | None = None
    operands: tuple[LogicalTensor, ...] = ()
    axis: int = 0
    """The axis of a reduction, a scan or an iota."""
    scalar: Dim = 0
    """An iota's first value, or a loop's trip count. For a copy-out it may be 1, to say that its
    window is that of the copy-out before, moved on by one element. For a sum, 1 says that it may
    be taken in any order, as a matrix product's may. For a copy-in, it may be a ``pair_mark``."""
    value: bytes = b""
    """What a fill stores."""
    combine: str = ""
    """The op that joins old and new: in a scan, a scatter, or a copy-out after the first trip.
    For a reduction, its method in ``ir.summation``."""

    @property
    def tensors(self) -> tuple[LogicalTensor, ...]:
        return (*self.operands, self.result) if self.result else self.operands

    @property
    def is_masked_store(self) -> bool:
        return self.opcode == COPY_OUT and len(self.operands) == 2

    @property
    def is_reduction(self) -> bool:
        return self.opcode in ops.OPS and ops.OPS[self.opcode].combine is not None

    @property
    def method(self) -> str:
        """The order in which a reduction must join its elements, as ``ir.summation`` names it."""
        is_rounded = self.opcode in (ops.REDUCE_SUM.name, ops.REDUCE_PROD.name)
        if not is_rounded or self.scalar or self.operands[0].raw.dtype.kind != "f":
            return summation.UNORDERED
        return summation.SEQUENTIAL if self.opcode == ops.REDUCE_PROD.name else self.combine

    @property
    def cost(self) -> int:
        """The work per element, relative to an addition."""
        return ops.OPS[self.opcode].cost if self.opcode in ops.OPS else 1


class TileProgram(Struct, frozen=True, cache_hash=True, dict=True):
    """The ops that each task runs. ``grid`` has the number of tasks along each axis."""

    core: CoreKind
    grid: tuple[Dim, ...]
    ops: tuple[TileOp, ...]

    def global_tensors(self) -> Iterator[tuple[LogicalTensor, bool]]:
        """Yield each window on global memory, and whether it is written."""
        for op in self.ops:
            yield from ((x, False) for x in op.operands if x.raw.memory is MemorySpace.GM)
            if op.result and op.result.raw.memory is MemorySpace.GM:
                yield op.result, True

    @property
    def tasks(self) -> Dim:
        return product(self.grid)

    @property
    def trips(self) -> Dim:
        """How often its one inner loop runs, or 1 if it has none."""
        return next((op.scalar for op in self.ops if op.opcode == LOOP), 1)

    @property
    def is_mirrored(self) -> bool:
        """Whether it is a symmetric product, of which only half is computed."""
        return self.core is CoreKind.WRAP and any(op.combine == MIRROR for op in self.ops)

    def symbols(self) -> list[str]:
        """Return the names of the sizes and offsets that it takes from the control program."""
        return list(self._symbols)

    @cached_property
    def _symbols(self) -> list[str]:
        tensors = (tensor for op in self.ops for tensor in op.tensors)
        dims = tuple((t.offset, t.valid, t.raw.shape, t.raw.strides) for t in tensors)
        names = symbols_in((self.grid, tuple(op.scalar for op in self.ops), dims))
        return sorted(names - {LOOP_INDEX, *map(grid_name, range(len(self.grid)))})


def tile_lifetimes(ops: Sequence[TileOp]) -> list[tuple[LogicalTensor, int, int]]:
    """Return each on-core tile, in order of first use, with the first and last op that need it."""
    tiles: dict[int, LogicalTensor] = {}
    spans: dict[int, list[int]] = {}
    loop_start = 0
    for index, op in enumerate(ops):
        for tensor in op.tensors:
            if tensor.raw.memory is not MemorySpace.GM:
                tiles.setdefault(tensor.raw.magic, tensor)
                spans.setdefault(tensor.raw.magic, [index, index])[1] = index
        if op.opcode == LOOP:
            loop_start = index
        elif op.opcode == END_LOOP:  # What a loop takes from outside must last for all trips.
            for span in spans.values():
                if span[0] < loop_start < span[1]:
                    span[1] = index
    return [(tiles[magic], first, last) for magic, (first, last) in spans.items()]


def pair_mark(lower: LogicalTensor, place: int) -> int:
    """Return the ``scalar`` of a copy-in that is the first or the second of two neighbours."""
    return 1 + 2 * lower.raw.address + place


def marked_pair(op: TileOp) -> tuple[int, int] | None:
    """Return the operand of the first of two neighbouring copy-ins, and which of them an op is."""
    is_marked = op.opcode == COPY_IN and isinstance(op.scalar, int) and op.scalar > 0
    return divmod(static(op.scalar) - 1, 2) if is_marked else None
