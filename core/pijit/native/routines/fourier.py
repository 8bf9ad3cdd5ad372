"""An inner loop for complex Fourier transforms, with a row in each lane of the CPU's vectors.

It gives the bits of NumPy's loop, which has narrower vectors and makes its tables at each call.
It is used only after it has matched that loop on a sample, since a build may round otherwise.
"""

import ctypes
import math
from collections.abc import Callable
from functools import cache, partial

import numpy as np

from pijit.ir import ops
from pijit.ir.types import BOOL, Array, DType
from pijit.native.llvm.builder import Index, LLVMValue
from pijit.native.llvm.compiler import Library, register_bytes
from pijit.native.llvm.linking import CACHE_LINE, address, immortal, words
from pijit.native.routines.butterflies import Complex, butterfly, radices, roots_of_unity
from pijit.native.routines.interface import BoundLoop, LoopBuilder, started

LONGEST = 16384
"""Points. Beyond this a group of rows outgrows the caches, and the tables are large to keep."""
_STAGGER = 9 * CACHE_LINE
"""Keeps the two buffers from being a multiple of 4 KiB apart, which CPUs mistake for overlap."""
_Load = Callable[[Index], Complex]
_Store = Callable[[Index, Complex], None]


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
    """The emitter of the loop. Its context is the twiddles, and its last argument 1 to invert.

    The first pass reads the rows and the last writes them. Between passes, a buffer has each point
    as a vector of real parts and one of imaginary parts.
    """

    def __init__(self, n: int, dtype: DType, is_exchanged: bool) -> None:
        code = self.code = LoopBuilder(3, 2, 2)
        self.n, self.dtype, self.is_exchanged = n, dtype, is_exchanged
        self.real, self.lanes = ops.part_dtype(dtype), lanes_for(dtype)
        self.vector = register_bytes()
        self.memory = code.allocate(2 * (size := 2 * n * self.vector + _STAGGER) + CACHE_LINE)
        skip = -code.integer(code.register(f"ptrtoint ptr {self.memory} to i64")) & CACHE_LINE - 1
        first = code.offset(self.memory, skip.name)
        self.buffers = first, code.offset(first, size)
        self.is_inverse = code.value("icmp ne ptr %auxiliary, null", BOOL, 1).widen(self.lanes)
        self.factor = code.load(code.starts[1], self.real).widen(self.lanes)

    def _parts_at(self, buffer: str, index: Index) -> tuple[str, str]:
        point = self.code.at(buffer, index, 2 * self.vector)
        return point, self.code.offset(point, self.vector)

    def _load(self, buffer: str, index: Index) -> Complex:
        form = self.real, self.lanes, self.real.itemsize
        return Complex(*(self.code.load(at, *form) for at in self._parts_at(buffer, index)))

    def _store(self, buffer: str, index: Index, x: Complex) -> None:
        for at, part in zip(self._parts_at(buffer, index), (x.real, x.imag), strict=True):
            self.code.store(at, part, self.real.itemsize)

    def _exchanged_if_inverse(self, a: LLVMValue, b: LLVMValue) -> tuple[LLVMValue, LLVMValue]:
        return self.is_inverse.select(b, a), self.is_inverse.select(a, b)

    def _zipped(self, a: LLVMValue, b: LLVMValue) -> list[LLVMValue]:
        """Return the even lanes of two vectors in turns, and their odd lanes."""
        picks = [lane - lane % 2 + lane % 2 * self.lanes for lane in range(self.lanes)]
        return [a.shuffle([pick + parity for pick in picks], b) for parity in (0, 1)]

    def _gather(self, rows: list[str], step: Index, index: Index) -> Complex:
        code, offset = self.code, self.code.scale(index, step)
        pairs = [code.load(code.offset(x, offset), self.real, 2, self.real.itemsize) for x in rows]
        parts = self._zipped(_joined(pairs[::2]), _joined(pairs[1::2]))
        return Complex(*self._exchanged_if_inverse(*parts))

    def _scatter(self, rows: list[str], step: Index, index: Index, x: Complex) -> None:
        code, offset, x = self.code, self.code.scale(index, step), x * self.factor
        for parity, pairs in enumerate(self._zipped(*self._exchanged_if_inverse(x.real, x.imag))):
            for place, row in enumerate(rows[parity::2]):
                pair = pairs.shuffle([2 * place, 2 * place + 1])
                code.store(code.offset(row, offset), pair, self.real.itemsize)

    def _pass(self, load: _Load, store: _Store, twiddles: str, sizes: tuple[int, int, int]) -> None:
        code, (radix, done, span) = self.code, sizes

        def root(roots: str, number: int) -> Complex:
            starts = (code.offset(roots, (2 * number + n) * self.real.itemsize) for n in (0, 1))
            return Complex(*(code.load(at, self.real).widen(self.lanes) for at in starts))

        def one(group: Index, index: Index, is_turned: bool) -> None:
            first, home = (code.add(code.scale(group, n), index) for n in (radix * span, span))
            roots = code.at(twiddles, index, (radix - 1) * self.dtype.itemsize)
            points = [load(code.add(first, k * span)) for k in range(radix)]
            for k, x in enumerate(butterfly(points, self.is_exchanged)):
                turned = x.turned_back(root(roots, k - 1)) if k and is_turned else x
                store(code.add(home, k * done * span), turned)

        def each_group(group: Index) -> None:
            one(group, 0, False)
            code.repeat(1, span, 1, lambda index: one(group, index, True))

        code.repeat(0, done, 1, each_group)

    def _group(self, first: Index, has_nan: LLVMValue | None) -> LLVMValue:
        """Emit the transform of a vector of rows. Lanes past the last row repeat it."""
        code, last = self.code, self.code.subtract(self.code.rows, 1)
        rows = [code.row(code.least(code.add(first, lane), last)) for lane in range(self.lanes)]
        sources, targets = [row[0] for row in rows], [row[2] for row in rows]
        load: _Load = partial(self._gather, sources, code.core_steps[0])
        scatter: _Store = partial(self._scatter, targets, code.core_steps[1])
        twiddles = "%context"
        for number, (radix, done, span) in enumerate(_passes(self.n)):
            buffer = self.buffers[number % 2]
            store = partial(self._store, buffer) if span > 1 else scatter
            self._pass(load, store, twiddles, (radix, done, span))
            load = partial(self._load, buffer)
            twiddles = code.offset(twiddles, span * (radix - 1) * self.dtype.itemsize)
        # The first point is a row's sum. Only NumPy's loop gives its NaNs their signs.
        total = self._gather(targets, 0, 0)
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


def start(is_inverse: bool, n: int, dtype: DType) -> Library | None:
    """Begin to compile the loop for ``n`` points, or return None if there can be none."""
    if not 1 < n <= LONGEST or (order := radices(n)) is None:
        return None
    return started(_module, n, dtype, is_inverse and bool({*order} - {2, 3, 4, 8}))


@cache
def bind(numpys: BoundLoop, is_inverse: bool, n: int, dtype: DType) -> BoundLoop:
    """Return the quickest loop for ``n`` points that gives the same bits as ``numpys``."""
    if (library := start(is_inverse, n, dtype)) is None:
        return numpys
    twiddles = immortal(_twiddles(n, dtype))
    own = BoundLoop(library.address("loop"), address(twiddles), int(is_inverse))
    waves = np.sin(np.arange(6.0 * n) ** 2).reshape(3, -1)
    sample = np.vstack([waves, np.round(waves) * 0, np.round(waves)])
    sample = sample.astype(ops.part_dtype(dtype)).view(dtype)
    return own if _transformed(own, sample) == _transformed(numpys, sample) else numpys
