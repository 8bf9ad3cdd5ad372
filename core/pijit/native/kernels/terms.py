"""Translates a tile program to *terms*: expressions for one element, with short axes unrolled."""

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from pijit.ir import float_errors, ops, summation
from pijit.ir.symbolic import Dim, substitute, symbol
from pijit.ir.types import FLOAT64, DType
from pijit.native.math.reciprocals import magic_dtype
from pijit.program.tensors import LogicalTensor
from pijit.program.tiles import (
    COPY_IN,
    COPY_OUT,
    FILL,
    IOTA,
    LOOP_INDEX,
    TileOp,
    TileProgram,
    grid_name,
)

FIRST_TRUE = "first_true"
"""A reduction: the lowest position at which a bool holds, or else the axis's whole length."""
POSITION_TEST = "position_test"
"""Compares an iota, which is its ``op``, with its operand. It needs no vector of int64."""
_MIRRORED = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le", "eq": "eq", "ne": "ne"}
MAX_INTERLEAVED = 4
FEWEST_DIVIDED = 128
"""Fewer integers do not repay the preparing of their divisor."""
_Place = Mapping[int, int]


class RehearsedStore(TileOp, frozen=True):
    """A copy-out whose value is computed, for the flags that this raises, and then dropped."""


def result_of(op: TileOp) -> LogicalTensor:
    assert op.result is not None
    return op.result


class Axis(NamedTuple):
    """The lengths of one axis of a tile program."""

    size: int
    """The most elements that one task has."""
    valid: Dim
    last: Dim
    """The elements in the last tile. Every other tile is full, or else ``size`` is odd."""
    total: Dim | None
    """Its length over all the tiles, if a window on memory tells."""

    def in_parts(self, size: int) -> "Axis":
        """Return the axis as seen by loops that are given up to ``size`` elements at a time."""
        return Axis(size, some := symbol("some"), some, None)


def axes_of(program: TileProgram, body: Sequence[TileOp]) -> dict[int, Axis]:
    last = {grid_name(axis): count - 1 for axis, count in enumerate(program.grid)}
    last[LOOP_INDEX] = program.trips - 1
    windows = [window for op in body if (window := window_of(op))]
    totals = {axis: window.raw.shape[axis] for window in windows for axis in window.axes}
    tiles = {axis: result_of(op) for op in body for axis in result_of(op).axes}
    return {
        a: Axis(tile.shape[a], tile.valid[a], substitute(tile.valid[a], last), totals.get(a))
        for a, tile in sorted(tiles.items())
    }


def window_of(op: TileOp) -> LogicalTensor | None:
    """Return the window on global memory that a load or a store goes through."""
    if op.opcode == COPY_IN:
        return op.operands[0]
    return op.result if op.opcode == COPY_OUT else None


class Term(Struct, eq=False):
    """A value at one place of the loops over ``axes``, or a store there."""

    opcode: str
    dtype: DType
    axes: frozenset[int]
    operands: tuple["Term", ...]
    op: TileOp
    shift: Dim = 0
    """What the unrolled axes add: to a load's or a store's place, or to an iota."""
    along: int | None = None
    """The axis that a reduction removes."""
    missing: Dim | None = None
    """What a search gives if it finds nothing. Its ``shift`` is the tile's first position."""
    relation: str = ""
    """Of a ``POSITION_TEST``."""

    may_fuse: bool = False
    """Whether it is a product that a sum may take unrounded, as a matrix product's sum does."""
    can_raise: bool = False
    """Whether computing it may raise a flag by arithmetic, which LLVM is free to leave out."""

    def __post_init__(self) -> None:
        source = self.operands[0].dtype if self.operands else self.dtype
        errors = float_errors.of_operation(self.opcode, source, self.dtype)
        is_own = bool(errors & float_errors.ALL_WATCHED) and self.dtype.kind == "f"
        self.can_raise = is_own or any(operand.can_raise for operand in self.operands)

    @property
    def cost(self) -> int:
        return self.op.cost

    @property
    def method(self) -> str:
        """The order in which a reduction must join its elements."""
        is_exact = self.operands[0].dtype != self.dtype
        return summation.UNORDERED if is_exact else self.op.method

    @property
    def is_sink(self) -> bool:
        """Whether it is a reduction or a store, which a sweep ends in."""
        return self.along is not None or self.opcode == COPY_OUT

    def stride(self, axis: int | None) -> Dim:
        """Return a load's or a store's stride in elements, or 0 for any other term."""
        window = window_of(self.op)
        return window.raw.strides[axis] if window and axis in self.axes else 0


def needed_by(
    sinks: Iterable[Term], terms: Sequence[Term], given: Iterable[Term] = ()
) -> list[Term]:
    """Return the sinks and what they are made from, in order, stopping at ``given`` terms."""
    needed, ends = set(sinks), set(given)
    for term in reversed(terms):
        if term in needed and term not in ends:
            needed.update(term.operands)
    return [term for term in terms if term in needed]


class _Translator:
    """The terms so far. An op makes one for each place along its unrolled axes."""

    def __init__(self, axes: Mapping[int, Axis], unrolled: frozenset[int], vector: int | None):
        self.axes, self.unrolled, self.vector = axes, unrolled, vector
        self.terms: list[Term] = []
        self._runs: dict[tuple[tuple[int, int], ...], list[Term]] = {}
        self._made: dict[tuple[int, tuple[int, ...]], Term] = {}

    def _key(self, tensor: LogicalTensor, place: _Place) -> tuple[int, tuple[int, ...]]:
        return tensor.magic, tuple(place[axis] for axis in sorted(tensor.axes & self.unrolled))

    def _operands(self, op: TileOp, place: _Place) -> tuple[Term, ...]:
        reads_memory = op.opcode in (COPY_IN, ops.GATHER.name)
        tiles = op.operands[1:] if reads_memory else op.operands
        return tuple(self._made[self._key(tile, place)] for tile in tiles)

    def _add(self, op: TileOp, opcode: str, *operands: Term, place: _Place | None = None) -> Term:
        result, window = result_of(op), window_of(op)
        term = Term(opcode, result.raw.dtype, result.axes - self.unrolled, operands, op)
        for axis, index in (place or {}).items():
            if window:
                term.shift += index * window.raw.strides[axis]
            elif opcode == IOTA:
                term.shift += index
        self.terms.append(term)
        return term

    def translate(self, op: TileOp) -> None:
        result = result_of(op)
        together = self._interleaved_axis(op)
        own = sorted(result.axes & self.unrolled - {together})
        for indices in itertools.product(*(range(self.axes[axis].size) for axis in own)):
            place = dict(zip(own, indices, strict=True))
            if together is not None:
                self._add(op, COPY_OUT, *self._along(op, place, together), place=place)
                continue
            if op.opcode == COPY_OUT:
                term = self._store(op, place)
            elif not op.is_reduction:
                operands = self._operands(op, place)
                operands += self._prepared_divisor(op, operands)
                term = self._add(op, op.opcode, *operands, place=place)
                self._compare_lane_numbers(term)
            elif op.axis in self.unrolled:
                term = self._unrolled_reduction(op, self._along(op, place, op.axis))
            else:
                term = self._reduction(op, *self._operands(op, place))
            self._made[self._key(result, place)] = term

    def _compare_lane_numbers(self, term: Term) -> None:
        """Make a comparison of the lanes' positions with one number a ``POSITION_TEST``."""
        if term.opcode not in _MIRRORED:
            return
        for side, relation in enumerate((term.opcode, _MIRRORED[term.opcode])):
            iota, other = term.operands[side], term.operands[1 - side]
            if iota.opcode == IOTA and self.vector in iota.axes - other.axes:
                term.opcode, term.operands, term.relation = POSITION_TEST, (other,), relation
                term.op, term.shift = iota.op, iota.shift
                return

    def _prepared_divisor(self, op: TileOp, operands: Sequence[Term]) -> tuple[Term, ...]:
        """Add what lets many integers be divided by one number with a multiplication."""
        if op.opcode not in ("floordiv", "mod") or operands[0].dtype.kind == "f":
            return ()
        dividend, divisor = operands
        count = math.prod(self.axes[axis].size for axis in dividend.axes)
        if divisor.axes or self.vector not in dividend.axes or count < FEWEST_DIVIDED:
            return ()
        dtypes = {"divisor_magic": magic_dtype(divisor.dtype), "divisor_bits": divisor.dtype}
        terms = tuple(Term(*each, frozenset(), (divisor,), divisor.op) for each in dtypes.items())
        self.terms += terms
        return terms

    def _store(self, op: TileOp, place: _Place) -> Term:
        """Add a store. Stores to neighbours become one, once they fill the gaps between lanes."""
        term = self._add(op, COPY_OUT, *self._operands(op, place), place=place)
        key = tuple(place.items())
        run = self._runs[key] = [*(self._runs.get(key, []) if op.scalar else []), term]
        is_full = 1 < len(run) <= MAX_INTERLEAVED and len(run) == term.stride(self.vector)
        if is_full and not any(each.op.combine or each.op.is_masked_store for each in run):
            self.terms = [other for other in self.terms if other not in run]
            parts = tuple(each.operands[0] for each in run)
            self.terms.append(replace(run[0], operands=parts))
        return term

    def _along(self, op: TileOp, place: _Place, axis: int) -> list[Term]:
        return [self._operands(op, {**place, axis: n})[0] for n in range(self.axes[axis].size)]

    def _interleaved_axis(self, op: TileOp) -> int | None:
        """Return an unrolled axis whose elements fill the gaps between a store's lanes."""
        window = result_of(op)
        if op.opcode != COPY_OUT or op.combine or self.vector not in window.axes:
            return None
        if op.is_masked_store:
            return None
        strides = window.raw.strides
        fills = (a for a in window.axes & self.unrolled if strides[self.vector] == window.shape[a])
        return next((axis for axis in fills if strides[axis] == 1), None)

    def _unrolled_reduction(self, op: TileOp, items: list[Term]) -> Term:
        """Unroll a reduction of at most eight items: one for each running total, then the rest."""
        combine = ops.OPS[op.opcode].combine
        assert combine is not None
        totals = summation.TOTALS.get(op.method, summation.TOTALS[summation.PAIRWISE])
        whole = 0 if op.method == summation.SEQUENTIAL else len(items) - len(items) % totals

        def join(left: Term, right: Term) -> Term:
            return self._add(op, combine.name, left, right)

        tree = [reduce(join, items[n:whole:totals]) for n in range(min(totals, whole))]
        while len(tree) > 1:
            tree = list(map(join, tree[::2], tree[1::2]))
        total = reduce(join, tree + items[whole:])
        if combine is not ops.ADD or total.dtype.kind != "f":
            return total
        zero = TileOp(FILL, op.result, value=bytes(total.dtype.itemsize))  # Turns -0.0 into 0.0.
        self.terms.append(start := Term(FILL, total.dtype, frozenset(), (), zero))
        return self._add(op, combine.name, start, total)

    def _reduction(self, op: TileOp, operand: Term) -> Term:
        if op.opcode == ops.REDUCE_MIN.name and self._is_position_where(operand, op.axis):
            test, position, _ = operand.operands
            term = self._add(op, FIRST_TRUE, test)
            term.shift, term.missing = position.op.scalar, self.axes[op.axis].total
        elif op.opcode == ops.REDUCE_SUM.name and _is_exact_widening(operand):
            term = self._add(op, op.opcode, *operand.operands)
        else:
            term = self._add(op, op.opcode, operand)
            is_product = (op.opcode, operand.opcode) == (ops.REDUCE_SUM.name, ops.MUL.name)
            is_wide_float = term.dtype.kind == "f" and term.dtype.itemsize > 2
            if is_product and is_wide_float and op.method == summation.UNORDERED:
                operand.may_fuse = True
        term.along = op.axis
        return term

    def _is_position_where(self, term: Term, axis: int) -> bool:
        """Return whether a term is ``where(test, arange(n), n)``, as in an argmax."""
        if term.opcode != ops.WHERE.name:
            return False
        _, position, missing = term.operands
        if position.opcode != IOTA or position.axes != {axis} or result_of(missing.op).axes:
            return False
        if missing.opcode == FILL:
            return int(np.frombuffer(missing.op.value, missing.dtype)[0]) == self.axes[axis].total
        return missing.opcode == IOTA and missing.op.scalar == self.axes[axis].total


def _is_exact_widening(term: Term) -> bool:
    """Return whether a term widens small integers, whose sum can long stay narrow."""
    if term.opcode != ops.CAST.name:
        return False
    source, is_wide = term.operands[0].dtype, term.dtype.kind in "iu" or term.dtype == FLOAT64
    return source.kind in "biu" and source.itemsize <= 2 < term.dtype.itemsize and is_wide


def translate(
    body: Sequence[TileOp], axes: Mapping[int, Axis], unrolled: frozenset[int], vector: int | None
) -> list[Term]:
    """Return the terms that the program's stores need, operands first."""
    translator = _Translator(axes, unrolled, vector)
    for op in body:
        translator.translate(op)
    terms = translator.terms
    return needed_by((term for term in terms if term.opcode == COPY_OUT), terms)
