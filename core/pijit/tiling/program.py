"""Tile programs, and the function that runs them. The encoding stores exactly this."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum

from pijit.fusion.kernels import Buffer, Core
from pijit.ir.symbolic import Dim, Sym, symbol
from pijit.ir.types import DType

# Opcodes besides the graph's own elementwise ops and reductions.
COPY_IN = "copy_in"
COPY_OUT = "copy_out"
MOVE = "move"
FILL = "fill"
IOTA = "iota"
MATMUL_ADD = "matmul_add"
LOOP = "loop"
END_LOOP = "end_loop"

LOOP_INDEX = "k"


def grid_name(axis: int) -> str:
    return f"t{axis}"


def grid_index(axis: int) -> Sym:
    """The symbol for a task's place along one axis of its grid."""
    return symbol(grid_name(axis))


class Memory(Enum):
    GM = "GM"
    UB = "UB"
    L1 = "L1"
    L0A = "L0A"
    L0B = "L0B"
    L0C = "L0C"


@dataclass(frozen=True, slots=True)
class RawTensor:
    """Memory with a shape and signed strides, in elements.

    In global memory, ``address`` is the number of the operation's operand. On a core, it is a
    byte offset.
    """

    magic: int
    dtype: DType
    shape: tuple[Dim, ...]
    strides: tuple[Dim, ...]
    memory: Memory
    address: int


@dataclass(frozen=True, slots=True)
class LogicalTensor:
    """A window on a raw tensor. At a ragged edge, only the ``valid`` part holds data."""

    magic: int
    raw: RawTensor
    offset: tuple[Dim, ...]
    shape: tuple[int, ...]
    valid: tuple[Dim, ...]

    @property
    def axes(self) -> frozenset[int]:
        return frozenset(axis for axis, size in enumerate(self.shape) if size > 1)


@dataclass(frozen=True, slots=True)
class TileOp:
    opcode: str
    result: LogicalTensor | None = None
    operands: tuple[LogicalTensor, ...] = ()
    axis: int = 0
    """The axis of a reduction or an iota."""
    scalar: Dim = 0
    """An iota's first value, or a loop's trip count."""
    value: bytes = b""
    """What a fill stores."""


@dataclass(frozen=True, slots=True)
class TileProgram:
    core: Core
    grid: tuple[Dim, ...]
    ops: tuple[TileOp, ...]

    def global_tensors(self) -> Iterator[tuple[LogicalTensor, bool]]:
        """Each window on global memory, and whether it is written."""
        for op in self.ops:
            yield from ((x, False) for x in op.operands if x.raw.memory is Memory.GM)
            if op.result and op.result.raw.memory is Memory.GM:
                yield op.result, True


@dataclass(frozen=True, slots=True)
class Operand:
    """Where a global raw tensor starts: a buffer, and a byte offset from its first element."""

    buffer: int
    offset: Dim


@dataclass(frozen=True, slots=True)
class Operation:
    """One kernel: a program, which others may share, bound to its operands."""

    kernel: int
    program: TileProgram
    operands: tuple[Operand, ...]


class Hazard(Enum):
    READ_AFTER_WRITE = "read-after-write"
    WRITE_AFTER_READ = "write-after-read"
    WRITE_AFTER_WRITE = "write-after-write"
    BARRIER = "barrier"


@dataclass(frozen=True, slots=True)
class Edge:
    """Tasks of ``consumer`` wait for those of ``producer`` where the two operands overlap.

    Across a barrier they wait for all of them.
    """

    producer: int
    producer_operand: int
    consumer: int
    consumer_operand: int
    hazard: Hazard


@dataclass(frozen=True, slots=True)
class TiledFunction:
    name: str
    buffers: tuple[Buffer, ...]
    outputs: tuple[int, ...]
    operations: tuple[Operation, ...]
    edges: tuple[Edge, ...]
