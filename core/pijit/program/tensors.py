"""Raw tensors, which own memory, and logical tensors, which are windows on them."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from enum import Enum
from functools import lru_cache

from msgspec import Struct
from msgspec.structs import replace

from pijit.errors import IRError
from pijit.ir.symbolic import Dim, call, static_all
from pijit.ir.types import DTYPE_NAMES, DType

OPEN = -1
"""An extent that reaches to the end of the valid data, however far that is at run time."""
TILE_PREFIX = "%T"
"""What a logical tensor's number follows in listings, where a bare ``%7`` is a graph's node."""
FRACTAL_ROWS = 16
FRACTAL_ROW_BYTES = 32


class MemorySpace(Enum):
    """Global memory, a vector core's buffer (UB), and the cube's staging (L1) and operands (L0)."""

    GM = "GM"
    UB = "UB"
    L1 = "L1"
    L0A = "L0A"
    L0B = "L0B"
    L0C = "L0C"


class TileFormat(Enum):
    """How a tile's elements are arranged in memory."""

    ND = "ND"
    """Laid out by its strides."""
    NZ = "NZ"
    """The cube's layout: strips of 32 bytes' worth of columns, each padded to 16 rows at a time."""


def padded(shape: Sequence[int], dtype: DType, format: TileFormat) -> tuple[int, ...]:
    """Return a shape as it is stored in ``format``, rounded up to whole fractals for NZ."""
    if format is TileFormat.ND:
        return tuple(shape)
    units = (FRACTAL_ROWS, FRACTAL_ROW_BYTES // dtype.itemsize)
    return (*shape[:-2], *(n + -n % unit for n, unit in zip(shape[-2:], units, strict=True)))


def valid_part(valid: Dim, offset: Dim, extent: int) -> Dim:
    """Return how much of a view holds data, when ``valid`` elements of its parent do."""
    rest = valid - offset
    if extent == OPEN:
        return rest if offset == 0 else call("max", rest, 0)
    return call("max", call("min", rest, extent), 0)


@lru_cache(256)
def _long_axes(shape: tuple[int, ...]) -> frozenset[int]:
    return frozenset(axis for axis, size in enumerate(shape) if size != 1)


class RawTensor(Struct, frozen=True):
    """Memory with a shape and signed strides, in elements.

    A tensor's ``magic`` is its id within its tile program. In global memory, ``address`` is the
    number of the operation's operand, which gives its slot and alias group. On a core, it is a byte
    offset.
    """

    magic: int
    dtype: DType
    shape: tuple[Dim, ...]
    strides: tuple[Dim, ...]
    memory: MemorySpace
    address: int
    format: TileFormat = TileFormat.ND

    @property
    def is_dummy(self) -> bool:
        """Whether it can hold nothing, and so takes no memory and orders no tasks."""
        return 0 in self.shape

    def size(self, alignment: int = 1) -> int:
        """Return the bytes that it takes on a core."""
        size = math.prod(static_all(self.shape)) * self.dtype.itemsize
        return size + -size % alignment


class LogicalTensor(Struct, frozen=True):
    """A window on a raw tensor. At a ragged edge, only the ``valid`` part holds data."""

    magic: int
    raw: RawTensor
    offset: tuple[Dim, ...]
    shape: tuple[int, ...]
    valid: tuple[Dim, ...]
    to_be: MemorySpace
    """Where its consumer needs it. Where it is, as-is, is the raw tensor's memory."""

    @staticmethod
    def whole(raw: RawTensor) -> LogicalTensor:
        shape = tuple(size if isinstance(size, int) else OPEN for size in raw.shape)
        return LogicalTensor(raw.magic, raw, (0,) * len(shape), shape, raw.shape, raw.memory)

    @property
    def name(self) -> str:
        return f"{TILE_PREFIX}{self.magic}"

    @property
    def axes(self) -> frozenset[int]:
        """The axes that are longer than 1."""
        return _long_axes(self.shape)

    @property
    def has_conflict(self) -> bool:
        """Whether it must be copied to another memory before its consumer can use it."""
        return self.raw.memory is not self.to_be

    def wanted_in(self, memory: MemorySpace) -> LogicalTensor:
        return replace(self, to_be=memory)

    def view(
        self, magic: int, shape: Sequence[int], offset: Sequence[Dim], full: Collection[int] = ()
    ) -> LogicalTensor:
        """Return a part of this window. The axes in ``full`` are known never to be ragged."""
        if not len(shape) == len(offset) == len(self.shape):
            raise IRError(f"a view of {self.type} needs {len(self.shape)} extents and offsets")
        valid = []
        for axis, (size, extent, start) in enumerate(zip(self.shape, shape, offset, strict=True)):
            is_known = isinstance(start, int) and size > 0
            if is_known and not 0 <= start <= size - max(extent, 0):  # type: ignore[operator]
                raise IRError(f"a view of {extent} from {start} leaves axis {axis} of {self.type}")
            valid.append(extent if axis in full else valid_part(self.valid[axis], start, extent))
        moved = tuple(old + new for old, new in zip(self.offset, offset, strict=True))
        return LogicalTensor(magic, self.raw, moved, tuple(shape), tuple(valid), self.to_be)

    def clone(self, raw: RawTensor) -> LogicalTensor:
        """Return a tensor of the same type that fills another raw tensor from its start."""
        offset = (0,) * len(self.shape)
        return LogicalTensor(raw.magic, raw, offset, self.shape, self.valid, raw.memory)

    def overlaps(self, other: LogicalTensor) -> bool:
        """Return whether the two may share bytes of a core's memory, or cells of one raw tensor."""
        a, b = self.raw, other.raw
        if a.memory is not b.memory or a.is_dummy or b.is_dummy:
            return False
        if a.magic != b.magic:
            if a.memory is MemorySpace.GM:
                return False
            return a.address < b.address + b.size() and b.address < a.address + a.size()
        return not (self._ends_before(other) or other._ends_before(self))

    def _ends_before(self, other: LogicalTensor) -> bool:
        axes = zip(self.offset, self.shape, other.offset, strict=True)
        gaps = (later - start - size for start, size, later in axes if size != OPEN)
        return any(isinstance(gap, int) and gap >= 0 for gap in gaps)

    def has_type_of(self, other: LogicalTensor) -> bool:
        """Return whether one can be copied to the other, which may change memory and format."""
        same_cells = (self.shape, self.valid) == (other.shape, other.valid)
        return same_cells and self.raw.dtype == other.raw.dtype

    @property
    def type(self) -> str:
        """The shape, and after a slash the valid shape where that differs."""
        dtype = DTYPE_NAMES[self.raw.dtype]
        shapes = (self.shape, self.valid) if self.valid != self.shape else (self.shape,)
        text = " / ".join("x".join([*map(str, shape), dtype]) for shape in shapes)
        if self.raw.format is TileFormat.NZ:
            text += "_NZ"
        return f"<{text}>"

    def ssa(self, kernel: int) -> str:
        """Return its full name: ``%Tmagic@rawmagic(offset)#(kernel)as-is::to-be``."""
        offset = f"({', '.join(map(str, self.offset))})" if any(self.offset) else ""
        memory = f"{self.raw.memory.value}::{self.to_be.value}"
        if self.raw.is_dummy:
            memory += "::IsDummy"
        return f"{self.name}@{self.raw.magic}{offset}#({kernel}){memory}"
