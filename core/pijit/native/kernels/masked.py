"""Walks the true values of a mask, 64 at a time as the bits of a word.

A branch for each element would be mispredicted on half of a random mask, and a word skips or copies
a run of equal ones at once.
"""

import sys
from collections.abc import Callable
from functools import partial

from pijit.ir.types import BOOL, INT64, Shape
from pijit.native.kernels.cursors import StridedCursor, copy, merged, nest
from pijit.native.llvm.builder import Index, LLVMValue

WORD = 64
BAND = 16
_Visit = Callable[[Index, LLVMValue, LLVMValue], None]
"""Gets where a word starts on the last axis, its bits, and the count of true values before it."""


def _word(mask: StridedCursor, length: LLVMValue) -> LLVMValue:
    """Return the next 64 values of a mask, or all that are left, as the bits of a word."""
    code, zero = mask.indices.code, length.like(0)

    def add_bit(index: Index, word: LLVMValue | None) -> LLVMValue:
        assert word is not None
        return word | mask.moved(index).load().convert("zext", INT64) << code.integer(index)

    def at_once() -> LLVMValue:
        return code.value(f"bitcast {mask.load(WORD)} to i64", INT64, 1)

    if not mask.is_packed or sys.byteorder != "little":
        return code.loop(0, length.intrinsic("smin", WORD).name, 1, add_bit, zero) or zero
    is_whole = length.test("ge", WORD)
    word = code.when(is_whole, at_once, zero) or zero
    return (
        code.when(
            length.test("lt", WORD), lambda: code.loop(0, length.name, 1, add_bit, zero), word
        )
        or word
    )


def _each_word(
    mask: StridedCursor, length: Index, count: LLVMValue, visit: _Visit
) -> LLVMValue | None:
    """Emit a loop that visits each word of a mask, and return the new count of true values."""
    code = count.code

    def step(start: Index, before: LLVMValue | None) -> LLVMValue:
        assert before is not None
        word = _word(mask.moved(start), code.integer(length) - code.integer(start))
        code.when(word.test("ne", 0), lambda: visit(start, word, before))
        return before + word.intrinsic("ctpop")

    return code.loop(0, length, WORD, step, count)


def _each_bit(word: LLVMValue, body: Callable[[Index, Index], None]) -> None:
    """Emit a loop that gives ``body`` each set bit's place, and how many come before it."""

    def step(number: Index, left: LLVMValue | None) -> LLVMValue:
        assert left is not None
        body(left.intrinsic("cttz", left.code.constant(True, BOOL)).name, number)
        return left & (left - 1)

    word.code.loop(0, word.intrinsic("ctpop").name, 1, step, word)


def transfer(
    shape: Shape, mask: StridedCursor, whole: StridedCursor, chosen: StridedCursor, is_packing: bool
) -> None:
    """Copy the rows that a mask picks from ``whole`` to ``chosen``, or back if not packing."""
    code, rest = mask.indices.code, shape[len(mask.strides) :]
    (*outer, length), cursors = merged(shape[: len(mask.strides)], [mask, whole])

    def move(shape: Shape, spread: StridedCursor, packed: StridedCursor) -> None:
        if is_packing:
            copy(shape, packed, spread)
        else:
            copy(shape, spread, packed)

    def by_bits(word: LLVMValue, spread: StridedCursor, packed: StridedCursor) -> None:
        if not rest or not spread.is_packed:
            _each_bit(word, lambda bit, number: move(rest, spread[bit], packed[number]))
            return

        # The mask picks columns. A band of rows stays in the cache while each one is copied.
        def band(rows: int, start: Index, _: object) -> None:
            first, second = (each.moved(start, 1) for each in (spread, packed))
            _each_bit(word, lambda bit, n: move((rows, *rest[1:]), first[bit], second[n]))

        whole = mask.indices(rest[0] // BAND * BAND)
        code.loop(0, whole, BAND, partial(band, BAND))
        code.loop(whole, mask.indices(rest[0]), 1, partial(band, 1))

    def line(at: list[StridedCursor], count: LLVMValue | None) -> LLVMValue | None:
        def visit(start: Index, word: LLVMValue, before: LLVMValue) -> None:
            spread, packed = at[1].moved(start), chosen.moved(before.name)
            if not rest and spread.is_packed:
                is_full = word.test("eq", -1)
                code.when(is_full, lambda: move((WORD,), spread, packed))
                word = is_full.select(0, word)
            by_bits(word, spread, packed)

        assert count is not None
        return _each_word(at[0], mask.indices(length), count, visit)

    nest(tuple(outer), cursors, line, code.integer(0))


def list_places(shape: Shape, mask: StridedCursor, table: StridedCursor) -> None:
    """Give each true value a row of the table, with its index on each axis."""
    indices, code = mask.indices, mask.indices.code

    def level(
        mask: StridedCursor, place: tuple[Index, ...], count: LLVMValue | None
    ) -> LLVMValue | None:
        length = indices(shape[len(place)])
        if len(place) < len(shape) - 1:
            return code.loop(0, length, 1, lambda i, n: level(mask[i], (*place, i), n), count)

        def visit(start: Index, word: LLVMValue, before: LLVMValue) -> None:
            def note(bit: Index, number: Index) -> None:
                row = table[code.add(before.name, number)]
                for axis, index in enumerate((*place, code.add(start, bit))):
                    row[axis].store(code.integer(index))

            _each_bit(word, note)

        assert count is not None
        return _each_word(mask, length, count, visit)

    level(mask, (), code.integer(0))
