"""An inner loop for complex Fourier transforms, with a row in each lane of the CPU's vectors.

It gives the bits of NumPy's loop, which has narrower vectors and makes its tables at each call.
It is used only after it has matched that loop on a sample, since a build may round otherwise.
"""

import ctypes
import math
from functools import cache

import numpy as np

from pijit.ir import ops
from pijit.ir.types import BOOL, Array, DType
from pijit.native.llvm.builder import Index, LLVMValue
from pijit.native.llvm.compiler import register_bytes
from pijit.native.llvm.linking import CACHE_LINE, address, immortal, words
from pijit.native.routines.butterflies import Complex, butterfly, radices, roots_of_unity
from pijit.native.routines.interface import BoundLoop, LoopBuilder, compiled

LONGEST = 16384
"""Points. Beyond this a group of rows outgrows the caches, and the tables are large to keep."""


def lanes_for(dtype: DType) -> int:
    return 2 * register_bytes() // dtype.itemsize


def _passes(n: int) -> list[tuple[int, int, int]]:
    """Return each pass's radix, the groups that earlier passes made, and each one's butterflies."""
    order = radices(n) or []
    befores = (math.prod(order[:place]) for place in range(len(order)))
    return [(radix, done, n // done // radix) for radix, done in zip(order, befores, strict=True)]


def _twiddles(n: int, dtype: DType) -> Array:
    """Return the roots that the results of each butterfly but its first are turned by, in order."""
    roots = roots_of_unity(n).astype(dtype)
    places = (np.outer(range(span), range(1, radix)) * done for radix, done, span in _passes(n))
    return np.concatenate([roots[each.ravel()] for each in places])


class _Writer:
    """The emitter of the loop. Its context is the twiddles, and its last argument 1 to invert."""

    def __init__(self, n: int, dtype: DType, is_exchanged: bool) -> None:
        code = self.code = LoopBuilder(3, 2, 2)
        self.n, self.dtype, self.is_exchanged = n, dtype, is_exchanged
        self.real, self.lanes, self.vector = (
            ops.part_dtype(dtype),
            lanes_for(dtype),
            register_bytes(),
        )
        self.memory = code.allocate(4 * n * self.vector + CACHE_LINE)
        skip = -code.integer(code.register(f"ptrtoint ptr {self.memory} to i64")) & CACHE_LINE - 1
        first = code.offset(self.memory, skip.name)
        self.buffers = first, code.offset(first, 2 * n * self.vector)
        real_at = code.scale(code.register("ptrtoint ptr %auxiliary to i64"), self.vector)
        self.parts_at = real_at, code.subtract(self.vector, real_at)
        self.factor = code.load(code.starts[1], self.real).widen(self.lanes)

    def _load(self, point: str, parts_at: tuple[Index, Index] | None = None) -> Complex:
        code, offsets = self.code, parts_at or (0, self.vector)
        size = self.real.itemsize
        return Complex(
            *(code.load(code.offset(point, n), self.real, self.lanes, size) for n in offsets)
        )

    def _store(self, point: str, x: Complex, parts_at: tuple[Index, Index] | None = None) -> None:
        for part, at in zip((x.real, x.imag), parts_at or (0, self.vector), strict=True):
            self.code.store(self.code.offset(point, at), part, self.real.itemsize)

    def _point(self, buffer: str, index: Index) -> str:
        return self.code.at(buffer, index, 2 * self.vector)

    def _gather(self, rows: list[str], index: Index) -> None:
        code, offset = self.code, self.code.scale(index, self.code.core_steps[0])
        pairs = [code.load(code.offset(x, offset), self.real, 2, self.real.itemsize) for x in rows]
        evens, odds = _joined(pairs[::2]), _joined(pairs[1::2])
        picks = [lane - lane % 2 + lane % 2 * self.lanes for lane in range(self.lanes)]
        parts = (evens.shuffle([pick + part for pick in picks], odds) for part in (0, 1))
        self._store(self._point(self.buffers[0], index), Complex(*parts), self.parts_at)

    def _scatter(self, buffer: str, rows: list[str], index: Index) -> None:
        code, offset = self.code, self.code.scale(index, self.code.core_steps[1])
        x = self._load(self._point(buffer, index), self.parts_at) * self.factor
        picks = [lane - lane % 2 + lane % 2 * self.lanes for lane in range(self.lanes)]
        for parity in (0, 1):
            pairs = x.real.shuffle([pick + parity for pick in picks], x.imag)
            for place, row in enumerate(rows[parity::2]):
                pair = pairs.shuffle([2 * place, 2 * place + 1])
                code.store(code.offset(row, offset), pair, self.real.itemsize)

    def _pass(
        self, source: str, target: str, twiddles: str, radix: int, done: int, span: int
    ) -> None:
        code = self.code

        def root(roots: str, number: int) -> Complex:
            starts = (code.offset(roots, (2 * number + n) * self.real.itemsize) for n in (0, 1))
            return Complex(*(code.load(at, self.real).widen(self.lanes) for at in starts))

        def one(group: Index, index: Index, is_turned: bool) -> None:
            first = self._point(source, code.add(code.scale(group, radix * span), index))
            home = self._point(target, code.add(code.scale(group, span), index))
            roots = code.at(twiddles, index, (radix - 1) * self.dtype.itemsize)
            points = [self._load(self._point(first, k * span)) for k in range(radix)]
            for k, x in enumerate(butterfly(points, self.is_exchanged)):
                turned = x.turned_back(root(roots, k - 1)) if k and is_turned else x
                self._store(self._point(home, k * done * span), turned)

        def each_group(group: Index) -> None:
            one(group, 0, False)
            code.repeat(1, span, 1, lambda index: one(group, index, True))

        code.repeat(0, done, 1, each_group)

    def _group(self, first: Index, has_nan: LLVMValue | None) -> LLVMValue:
        """Emit the transform of a vector of rows. Lanes past the last row repeat it."""
        code, last = self.code, self.code.subtract(self.code.rows, 1)
        rows = [code.row(code.least(code.add(first, lane), last)) for lane in range(self.lanes)]
        code.repeat(0, self.n, 1, lambda index: self._gather([row[0] for row in rows], index))
        (source, target), twiddles = self.buffers, "%context"
        for radix, done, span in _passes(self.n):
            self._pass(source, target, twiddles, radix, done, span)
            source, target = target, source
            twiddles = code.offset(twiddles, span * (radix - 1) * self.dtype.itemsize)
        code.repeat(
            0, self.n, 1, lambda index: self._scatter(source, [row[2] for row in rows], index)
        )
        # The first point is a row's sum. Only NumPy's loop gives its NaNs their signs.
        total = self._load(source)
        nans = total.real.test("ne", total.real) | total.imag.test("ne", total.imag)
        bits = code.register(f"bitcast {nans} to i{self.lanes}")
        assert has_nan is not None
        return has_nan | code.value(f"icmp ne i{self.lanes} {bits}, 0", BOOL, 1)

    def module(self) -> str:
        code = self.code
        has_nan = code.loop(0, code.rows, self.lanes, self._group, code.constant(False, BOOL))
        code.free(self.memory)
        assert has_nan is not None
        code.give_up_if(has_nan)
        return code.module()


def _joined(vectors: list[LLVMValue]) -> LLVMValue:
    if len(vectors) == 1:
        return vectors[0]
    left, right = _joined(vectors[: len(vectors) // 2]), _joined(vectors[len(vectors) // 2 :])
    return left.shuffle(range(2 * left.lanes), right)


def _module(n: int, dtype: DType, is_exchanged: bool) -> str:
    return _Writer(n, dtype, is_exchanged).module()


def _transformed(loop: BoundLoop, sample: Array) -> bytes | None:
    result, factor = np.empty_like(sample), np.array(0.3, sample.real.dtype)
    tables = (
        words(*map(address, (sample, factor, result))),
        words(*sample.shape, sample.shape[1]),
        words(sample.strides[0], 0, *sample.strides, sample.itemsize),
    )
    function = ctypes.PYFUNCTYPE(ctypes.c_int, *[ctypes.c_void_p] * 5)(loop.function)
    return (
        None if function(loop.context, *map(address, tables), loop.auxiliary) else result.tobytes()
    )


@cache
def bind(numpys: BoundLoop, is_inverse: bool, n: int, dtype: DType) -> BoundLoop:
    """Return the quickest loop for ``n`` points that gives the same bits as ``numpys``."""
    if not 1 < n <= LONGEST or (order := radices(n)) is None:
        return numpys
    function = compiled(_module, n, dtype, is_inverse and bool({*order} - {2, 3, 4, 8}))
    twiddles = immortal(_twiddles(n, dtype))
    own = BoundLoop(function, address(twiddles), int(is_inverse), lanes_for(dtype))
    waves = np.sin(np.arange(6.0 * n) ** 2).reshape(3, -1)
    sample = np.vstack([waves, np.round(waves) * 0, np.round(waves)])
    sample = sample.astype(ops.part_dtype(dtype)).view(dtype)
    return own if _transformed(own, sample) == _transformed(numpys, sample) else numpys
