"""Describes a host op as *sweeps*, each of which gives the rows of some arrays to an inner loop.

An inner loop takes what a gufunc's does: pointers, the number of rows, core sizes and byte steps.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from msgspec import Struct

from pijit.ir import layout
from pijit.ir.symbolic import Dim
from pijit.ir.types import DType, Shape, TensorType

PLAIN, RECIPROCAL, RECIPROCAL_ROOT = "x", "1 / x", "1 / sqrt(x)"


class NoRoutineError(Exception):
    """Raised for a form of a call that only Python can make."""


def require(condition: object) -> None:
    if not condition:
        raise NoRoutineError


class Place(Struct, frozen=True):
    """One of a host op's operands or results, which are numbered in that order."""

    number: int
    type: TensorType
    offset: Dim = 0
    """In bytes."""

    def item(self) -> "Place":
        """Stand for a Python number in a call's text, as indexing stands for a NumPy scalar."""
        return self

    def __getitem__(self, _: object) -> "Place":
        return self


class Number(Struct, frozen=True):
    """An operand that is a formula of a constant or a size, and the same for each row."""

    value: Dim | float
    dtype: DType
    formula: str = PLAIN

    @property
    def type(self) -> TensorType:
        return TensorType.dense(self.dtype, ())


class InnerLoop(Struct, frozen=True):
    """A ufunc's loop for some dtypes, or else the loop of this ``name`` in ``native/routines``."""

    name: str
    dtypes: tuple[DType, ...]
    ufunc: np.ufunc | None = None
    option: Any = None


class Sweep(Struct, frozen=True):
    """The calls of one inner loop. No row depends on another."""

    loop: InnerLoop
    operands: tuple[Place | Number, ...]
    shape: Shape
    """The axes that number the rows, slowest first."""
    steps: tuple[Shape, ...]
    """For each of those axes, each operand's step."""
    core_sizes: Shape
    core_steps: Shape
    zeros: Shape
    """The shapes fit only if all of these are 0."""
    cost: Dim
    """Element operations for each row."""
    is_shared: bool = True
    """Whether several threads may take rows at once."""


Routine = tuple[Sweep, ...]
Core = tuple[Place | Number, dict[int, Dim]]
"""An operand, and the size that each of its core axes must have."""


def sweep(loop: InnerLoop, cores: Sequence[Core], sizes: Shape, cost: Dim) -> Sweep:
    """Return the sweep whose rows are those of the last operand. The others broadcast to them."""
    require(tuple(operand.type.dtype for operand, _ in cores) == loop.dtypes)
    outers = [_without(operand.type, core) for operand, core in cores]
    rank, shape = outers[-1].rank, outers[-1].shape
    require(all(outer.rank <= rank for outer in outers))
    zeros = [x.type.shape[axis] - size for x, core in cores for axis, size in core.items()]
    axes: list[tuple[Dim, Shape]] = []
    for axis in layout.iteration_order(outers[-1:]):
        size, back = shape[axis], axis - rank
        others = [x.shape[back] for x in outers[:-1] if x.rank >= -back and x.shape[back] != 1]
        zeros += [other - size for other in others or [1]]
        steps = tuple(x.strides[back] * x.dtype.itemsize if x.rank >= -back else 0 for x in outers)
        if axes and axes[-1][1] == tuple(step * size for step in steps):
            axes[-1] = axes[-1][0] * size, steps
        elif size != 1:
            axes.append((size, steps))
    require(not any(isinstance(zero, int) and zero for zero in zeros))
    axes = axes or [(1, (0,) * len(cores))]
    return Sweep(
        loop,
        tuple(operand for operand, _ in cores),
        tuple(size for size, _ in axes),
        tuple(steps for _, steps in axes),
        sizes,
        tuple(_core_step(operand.type, axis) for operand, core in cores for axis in core),
        tuple(dict.fromkeys(zero for zero in zeros if zero != 0)),
        cost,
    )


def _core_step(type: TensorType, axis: int) -> Dim:
    """Return the step in bytes. An axis of one element counts as contiguous."""
    return (1 if type.shape[axis] == 1 else type.strides[axis]) * type.dtype.itemsize


def _without(type: TensorType, core: dict[int, Dim]) -> TensorType:
    require(all(0 <= axis < type.rank for axis in core))
    kept = [axis for axis in range(type.rank) if axis not in core]
    shape, strides = (tuple(dims[axis] for axis in kept) for dims in (type.shape, type.strides))
    return TensorType(type.dtype, shape, strides)
