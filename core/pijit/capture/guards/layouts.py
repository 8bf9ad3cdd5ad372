"""Works out an input array's type, with symbols for sizes that change, and guards it."""

from collections.abc import Callable
from itertools import pairwise

from pijit.capture.guards.heap import GuardedHeap, Layout
from pijit.capture.guards.symbols import Symbols
from pijit.capture.model import sources as s
from pijit.capture.model.sources import Source
from pijit.emitter.building.sizes import LARGEST_SYMBOL
from pijit.ir.symbolic import Dim
from pijit.ir.types import Array, TensorType

NewSymbol = Callable[[Source, int], Dim]
"""Makes a symbol for a size or a stride, from its source and its value on this call."""
MANY_ELEMENTS, SHORT_ROW = 4096, 16


def merged_layout(earlier: Layout | None, real: Array) -> Layout:
    """Return the array's layout, with None wherever it differs from the earlier one."""
    now = (*real.shape, *real.strides)
    if earlier is None or len(earlier) != len(now):
        return now
    return tuple(new if new == old else None for old, new in zip(earlier, now, strict=True))


def guard_layout(
    heap: GuardedHeap, symbols: Symbols, new: NewSymbol, real: Array, source: Source, layout: Layout
) -> TensorType | None:
    """Guard an array's shape and strides, and return its type, or None if it is unaligned."""
    derive, is_aligned = heap.guards.derive, not any(n % real.itemsize for n in real.strides)
    if heap.dynamism.everything:
        # Many short rows are mostly points or pixels, whose length stays and is worth knowing.
        kept = real.ndim - 1 if real.size >= MANY_ELEMENTS and real.shape[-1] <= SHORT_ROW else None
        layout = tuple(size if axis == kept else None for axis, size in enumerate(layout))
    varies = [
        old is None and 2 <= n <= LARGEST_SYMBOL for old, n in zip(layout, real.shape, strict=False)
    ]
    pitch_varies = not real.flags.c_contiguous and None in layout[real.ndim :]
    shape = derive("{}.shape", source)
    wants_symbols = heap.dynamism.has_symbols and (any(varies) or pitch_varies)
    if wants_symbols and is_aligned and real.size and _is_nested(real):
        heap.guard(derive("{}.ndim", source), s.EQUALS, real.ndim, source)
        sizes: list[Dim] = []
        for axis, size in enumerate(real.shape):
            item = derive(f"{{}}[{axis}]", shape)
            if varies[axis]:
                sizes.append(new(item, size))
            else:
                sizes.append(size)
                heap.guard(item, s.SAME_SCALAR, size)
        if not real.flags.c_contiguous:
            return _guard_strides(heap, symbols, new, real, source, sizes, layout[real.ndim :])
        type = TensorType.dense(real.dtype, sizes)
    else:
        heap.guard(shape, s.SAME_SCALAR, real.shape)
        type = TensorType.of(real)
    if real.flags.c_contiguous:
        heap.guard(derive("{}.flags.c_contiguous", source), s.IS, True)
        return TensorType.dense(type.dtype, type.shape)
    heap.guard(derive("{}.strides", source), s.SAME_SCALAR, real.strides)
    return type if is_aligned else None


def _fastest_first(real: Array) -> list[int]:
    """Return the axes longer than 1, from the smallest stride to the largest."""
    moving = (axis for axis in range(real.ndim) if real.shape[axis] > 1)
    return sorted(moving, key=lambda axis: abs(real.strides[axis]))


def _is_nested(real: Array) -> bool:
    """Return whether each axis steps over the whole of the one before, with at most one gap.

    Symbolic strides are ordered by how many sizes they are a product of, which takes no less.
    """
    axes = [axis for axis in _fastest_first(real) if real.strides[axis]]
    steps = [(abs(real.strides[a]), real.shape[a] * abs(real.strides[a])) for a in axes]
    pairs = list(pairwise(steps))
    overlaps = any(stride <= span - inner for (inner, span), (stride, _) in pairs)
    is_small = all(stride // real.itemsize <= LARGEST_SYMBOL for stride, _ in steps)
    return is_small and not overlaps and all(span == stride for (_, span), (stride, _) in pairs[1:])


def _guard_strides(
    heap: GuardedHeap,
    symbols: Symbols,
    new: NewSymbol,
    real: Array,
    source: Source,
    shape: list[Dim],
    seen: Layout,
) -> TensorType:
    """Guard the strides of an array that is not C-contiguous, and return its type."""
    derive, sizes, itemsize = heap.guards.derive, symbols.emitter.sizes, real.itemsize
    strides: list[Dim] = [0] * real.ndim
    inner: Dim = 0
    span: Dim = 1
    axes = _fastest_first(real)
    for axis in axes:
        actual = derive(f"{{}}.strides[{axis}]", source)
        step, sign = abs(real.strides[axis]) // itemsize, -1 if real.strides[axis] < 0 else 1
        if step == sizes.hint(span):
            stride = span
        elif step > 1 and seen[axis] is None and sign > 0 and (inner != 0 or axis == axes[-1]):
            stride = new(derive(f"({{}} // {itemsize})", actual), step)
        else:
            stride = step
        strides[axis] = stride * sign
        heap.guard(actual, s.SAME_SCALAR, symbols.source_of(strides[axis] * itemsize))
        if step and stride != span:
            # The axes must stay in this order, and the gap must stay a gap.
            sizes.decide(stride - (span - inner) - 1)
            sizes.equal(stride, span)
        if step:
            inner, span = stride, stride * shape[axis]
    return TensorType(real.dtype, tuple(shape), tuple(strides))
