"""Emits loads and stores of vectors whose elements are apart, or stop at a ragged end."""

from collections.abc import Sequence

import numpy as np

from pijit.ir.types import BOOL, INT64, DType
from pijit.native.llvm.builder import FunctionBuilder, Index, LLVMValue, vector_type
from pijit.native.llvm.lanes import joined, padded
from pijit.native.llvm.registers import LANE_GROUP_BYTES

MAX_SHUFFLED_STRIDE = 4
"""Up to this many elements apart, loading the gaps too beats loading lane by lane."""
_BYTE = np.dtype(np.uint8)


def is_shuffled(stride: object, itemsize: int) -> bool:
    """Return whether elements this far apart are loaded as a run and then shuffled."""
    return stride in (-itemsize, *(n * itemsize for n in range(2, MAX_SHUFFLED_STRIDE + 1)))


def load(
    code: FunctionBuilder, pointer: str, dtype: DType, count: int, stride: Index, lanes: int
) -> LLVMValue:
    """Load ``count`` elements that are ``stride`` bytes apart, padded to ``lanes``."""
    if dtype == BOOL:  # LLVM shuffles bytes much better than it does bits.
        return load(code, pointer, _BYTE, count, stride, lanes).test("ne", 0)
    return padded(_load_exactly(code, pointer, dtype, count, stride), lanes)


def _load_exactly(
    code: FunctionBuilder, pointer: str, dtype: DType, count: int, stride: Index
) -> LLVMValue:
    """Load ``count`` elements, reading nothing before the lowest or after the highest."""
    size = dtype.itemsize
    if count < 4 or not is_shuffled(stride, size):
        return code.load(pointer, dtype, count, stride)
    if (step := int(stride) // size) < 0:
        lowest = code.offset(pointer, (1 - count) * size)
        return code.load(lowest, dtype, count, size).shuffle(range(count)[::-1])
    if step == 2 and _fills_groups(count, size):
        return _load_alternate(code, pointer, dtype, count)
    half, reach = (count * step + 1) // 2, (count - 1) * step + 1
    second = reach - half  # The halves overlap, so as to stop at the last element.
    low, high = (code.load(code.offset(pointer, n * size), dtype, half, size) for n in (0, second))
    return low.shuffle([n if n < half else n - second + half for n in range(0, reach, step)], high)


def load_wrapping(
    code: FunctionBuilder, row: str, dtype: DType, first: Index, length: int, count: int, lanes: int
) -> LLVMValue:
    """Load ``count`` neighbours of a row that has as many. Indices below 0 count from its end."""
    size, start = dtype.itemsize, code.integer(first)
    is_negative = start.test("lt", 0)
    place = code.offset(row, (is_negative.select(start + length, start) * size).name)
    seam, before = code.variable(f"[{2 * count * size} x i8]"), code.block

    code.branch(is_negative & start.test("gt", -count), label := code.fresh("seam"), f"{label}.end")
    code.start_block(label)  # The row's end and its start are put side by side, and read there.
    for number, at in enumerate((length - count, 0)):
        part = code.load(code.offset(row, at * size), _BYTE, count * size, 1)
        code.store(code.offset(seam, number * count * size), part, 1)
    across = code.offset(seam, ((start + count) * size).name)
    code.jump(f"{label}.end")
    code.start_block(f"{label}.end")
    place = code.register(f"phi ptr [{across}, %{label}], [{place}, %{before}]")
    return load(code, place, dtype, count, size, lanes)


def _fills_groups(count: int, itemsize: int) -> bool:
    return itemsize >= 4 and count.bit_count() == 1 and count * itemsize > LANE_GROUP_BYTES


def _load_alternate(code: FunctionBuilder, pointer: str, dtype: DType, count: int) -> LLVMValue:
    """Load every other element, as for a complex part, one group of lanes at a time."""
    size = dtype.itemsize
    group = LANE_GROUP_BYTES // size
    starts = range(0, 2 * count, 2 * group)
    low, high = (
        joined(
            [code.load(code.offset(pointer, (n + more) * size), dtype, group, size) for n in starts]
        )
        for more in (0, group - 1)
    )
    picks = [*range(0, group, 2), *range(count + 1, count + group, 2)]
    return low.shuffle([first + n for first in range(0, count, group) for n in picks], high)


def is_paired(stride: Index, dtype: DType, count: int) -> bool:
    """Return whether ``load_of_pair`` can load these elements."""
    return stride == 2 * dtype.itemsize and _fills_groups(count, dtype.itemsize)


def load_of_pair(
    code: FunctionBuilder, pointer: str, dtype: DType, count: int, place: int, is_mixed: bool
) -> LLVMValue:
    """Load the first or the second of each of some pairs. LLVM shares the loads between the two.

    With ``is_mixed``, the lanes are left in the order that needs no move between their groups.
    """
    size, group = dtype.itemsize, LANE_GROUP_BYTES // dtype.itemsize
    run = count if is_mixed else group
    starts = range(-place, 2 * count - place, 2 * run)
    low, high = (
        joined(
            [code.load(code.offset(pointer, (n + more) * size), dtype, run, size) for n in starts]
        )
        for more in (0, run)
    )
    picks = [*range(place, group, 2), *range(count + place, count + group, 2)]
    return low.shuffle([first + n for first in range(0, count, group) for n in picks], high)


def _store_pairs(pointer: str, first: LLVMValue, second: LLVMValue, is_mixed: bool) -> None:
    code, size = first.code, first.dtype.itemsize
    group = LANE_GROUP_BYTES // size
    run = first.lanes if is_mixed else group
    zips = [first.shuffle(picks, second) for picks in zip_picks(first.lanes, group)]
    for number in range(2 * first.lanes // run):
        start = number // 2 * run
        part = zips[number % 2].shuffle(range(start, start + run))
        code.store(code.offset(pointer, number * run * size), part, size)


def zip_picks(lanes: int, group: int) -> list[list[int]]:
    """Return two shuffles that interleave the low and the high halves of two vectors' groups."""
    return [
        [n - n % group + half + n % group // 2 + n % 2 * lanes for n in range(lanes)]
        for half in (0, group // 2)
    ]


def store(
    pointer: str, parts: Sequence[LLVMValue], count: int, stride: Index, is_mixed: bool = False
) -> None:
    """Store the first ``count`` lanes. Several parts are interleaved, and fill the stride.

    ``is_mixed`` says that the lanes of a pair are as ``load_of_pair`` leaves them with that.
    """
    code, lanes, size = parts[0].code, parts[0].lanes, parts[0].dtype.itemsize
    parts = [part.convert("zext", _BYTE) if part.dtype == BOOL else part for part in parts]
    if count == 1:
        for number, part in enumerate(parts):
            code.store(code.offset(pointer, number * size), part.lane(0))
    elif len(parts) == 2 and count == lanes and _fills_groups(count, size):
        _store_pairs(pointer, parts[0], parts[1], is_mixed)
    elif len(parts) > 1:
        order = [part * lanes + lane for lane in range(count) for part in range(len(parts))]
        code.store(pointer, joined(parts).shuffle(order), size)
    elif stride == -size:
        lowest = code.offset(pointer, (1 - count) * size)
        code.store(lowest, parts[0].shuffle(range(count)[::-1]), size)
    else:
        code.store(pointer, parts[0].shuffle(range(count)), stride)


def store_masked(
    pointer: str, value: LLVMValue, mask: LLVMValue, count: int, stride: Index
) -> None:
    """Store those of the first ``count`` lanes where the mask is true, and touch no others.

    LLVM uses the CPU's masked stores, or where it has none a branch for each lane.
    """
    code, lanes, size = value.code, value.lanes, value.dtype.itemsize
    if value.dtype == BOOL:
        value = value.convert("zext", _BYTE)
    if count == 1:
        code.when(mask.lane(0), lambda: code.store(pointer, value.lane(0)))
        return
    is_run = stride == size or is_shuffled(stride, size)
    step = int(stride) // size if is_run else 1
    picks = [lanes] * (lanes * abs(step))  # The lane after the last stands for false.
    for lane in range(count):
        picks[lane * step if step > 0 else count - 1 - lane] = lane
    value = value.shuffle([min(pick, lanes - 1) for pick in picks])
    mask = mask.shuffle(picks, mask.like(False))
    name = f"v{value.lanes}{_intrinsic_element(value.dtype)}"
    if is_run:
        callee, address_type = f"void @llvm.masked.store.{name}.p0", "ptr"
        address = code.offset(pointer, min(step, 0) * (count - 1) * size)
    else:
        callee, address_type = f"void @llvm.masked.scatter.{name}.v{lanes}p0", f"<{lanes} x ptr>"
        numbers = LLVMValue(code, f"<{', '.join(f'i64 {n}' for n in range(lanes))}>", INT64, lanes)
        offsets = numbers * code.integer(stride).widen(lanes)
        address = code.register(f"getelementptr i8, ptr {pointer}, {offsets}")
    code.define(callee, f"declare {callee}({value.type}, {address_type}, {mask.type})")
    code.statement(f"call {callee}({value}, {address_type} align 1 {address}, {mask})")


def _intrinsic_element(dtype: DType) -> str:
    """Return how an intrinsic's name spells an element type."""
    return f"{'f' if dtype.kind == 'f' and dtype.itemsize > 2 else 'i'}{8 * dtype.itemsize}"


def gather(pointer: str, offsets: LLVMValue, dtype: DType) -> LLVMValue:
    """Load from each byte offset. LLVM chooses between a gather and a load for each lane."""
    code, lanes = offsets.code, offsets.lanes
    if dtype == BOOL:
        return gather(pointer, offsets, _BYTE).test("ne", 0)
    if lanes == 1:
        return code.load(code.offset(pointer, offsets.name), dtype)
    type, addresses, mask = vector_type(dtype, lanes), f"<{lanes} x ptr>", vector_type(BOOL, lanes)
    callee = f"{type} @llvm.masked.gather.v{lanes}{_intrinsic_element(dtype)}.v{lanes}p0"
    code.define(callee, f"declare {callee}({addresses}, {mask}, {type})")
    places = code.register(f"getelementptr i8, ptr {pointer}, {offsets}")
    arguments = f"{addresses} align 1 {places}, {mask} splat (i1 true), {type} poison"
    return code.value(f"call {callee}({arguments})", dtype, lanes)
