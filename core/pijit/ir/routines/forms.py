"""The calls that have a routine, each spelled out as NumPy's own wrapper would make it.

A host op's result types may be guesses, so a routine states every size that it relies on.
"""

import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from functools import cache, lru_cache, partial
from typing import Any

import numpy as np
from msgspec.structs import replace

from pijit.ir import host, ops
from pijit.ir.graph import Node
from pijit.ir.routines.sweeps import (
    RECIPROCAL,
    RECIPROCAL_ROOT,
    Core,
    InnerLoop,
    NoRoutineError,
    Number,
    Place,
    Routine,
    Sweep,
    require,
    sweep,
)
from pijit.ir.symbolic import Dim, call
from pijit.ir.types import FLOAT64, INT64, DType, TensorType

Results = Sequence[Place]
LARGEST_SHARED_MATRIX = 32
"""LAPACK may start threads of its own for a matrix with more rows."""
MOST_WITH_THE_GIL = 4096
FOREIGN = "foreign"
_COST_OF_A_UFUNC = 100
_DEPTH_OF_UNKNOWN_SIZE = 10


@lru_cache(1024)
def routine_of(
    text: str, operands: tuple[TensorType, ...], results: tuple[TensorType, ...]
) -> Routine | None:
    """Return the routine of a host op that defines no symbols, or None if it needs Python."""
    name = text.partition("(")[0]
    function, form = host.FUNCTIONS.get(name), _FORMS.get(name)
    if isinstance(function, np.ufunc) and not function.signature:
        form = partial(_ufunc if name.startswith("np.") else _foreign_ufunc, function)
    if form is None or function is None:
        return None
    places = [Place(number, type) for number, type in enumerate(operands + results)]
    args, kwargs = host.parse_call(text).arguments(places)
    try:
        inspect.signature(form).bind(results, *args, **kwargs)
    except TypeError:
        return None
    try:
        return form(places[len(operands) :], *args, **kwargs)
    except NoRoutineError:
        return None


def routine_of_node(node: Node, results: Mapping[Node, Sequence[Node]]) -> Routine | None:
    """Return a node's routine if it has one, given the results of each of the graph's nodes."""
    if node.op is not ops.HOST or node.symbols_defined:
        return None
    types = (tuple(each.type for each in side) for side in (node.inputs, results.get(node, ())))
    return routine_of(node.attrs["call"], *types)


def _place(value: Any) -> Place:
    if not isinstance(value, Place):
        raise NoRoutineError
    return value


def _axis(value: Any, rank: int) -> int:
    require(type(value) is int and -rank <= value < rank)
    return int(value % rank)


def _depth(size: Dim) -> int:
    return size.bit_length() if isinstance(size, int) else _DEPTH_OF_UNKNOWN_SIZE


def _loop(ufunc: np.ufunc, *given: Any) -> InnerLoop:
    """Return the loop that NumPy picks for these dtypes."""
    require(len(given) == ufunc.nargs)
    try:
        return InnerLoop(ufunc.__name__, ufunc.resolve_dtypes(given), ufunc)
    except TypeError:
        raise NoRoutineError from None


def _ufunc(ufunc: np.ufunc, results: Results, /, *operands: Any) -> Routine:
    places = list(map(_place, operands))
    given = [
        x.type.cls if x.type.python and x.type.cls is not bool else x.type.dtype for x in places
    ]
    loop = _loop(ufunc, *given, *[None] * len(results))
    return (sweep(loop, [(x, {}) for x in (*places, *results)], (), _COST_OF_A_UFUNC),)


def _foreign_ufunc(ufunc: np.ufunc, results: Results, /, *operands: Any) -> Routine:
    """Another library's loop may warn, or read its thread's state. So it runs with the GIL."""
    (made,), size = _ufunc(ufunc, results, *operands), results[0].type.size
    require(isinstance(size, int) and size <= MOST_WITH_THE_GIL)
    return (replace(made, loop=replace(made.loop, name=FOREIGN), is_shared=False),)


# Linear algebra. NumPy computes in double precision, so other dtypes are left to its wrappers.


def _lapack(name: str, results: Results, *operands: Any) -> Routine:
    ufunc = getattr(np.linalg._umath_linalg, name)
    places = [*map(_place, operands), *results]
    matrix = places[0].type
    require(matrix.dtype.char in "dD" and matrix.rank >= 2)
    loop = _loop(ufunc, *(x.type.dtype for x in places))
    rows, columns = matrix.shape[-2:]
    sizes: dict[str, Dim] = {}
    cores: list[Core] = []
    for place, names in zip(places, re.findall(r"\((.*?)\)", ufunc.signature), strict=True):
        words = re.findall(r"\w+", names)
        require(len(words) <= place.type.rank)
        core = {}
        for axis, word in enumerate(words, place.type.rank - len(words)):
            # The one size that no operand has is the number of singular values.
            own = call("min", rows, columns) if place in results else place.type.shape[axis]
            core[axis] = sizes.setdefault(word, own)
        cores.append((place, core))
    made = sweep(loop, cores, tuple(sizes.values()), 1000 + rows * columns * (rows + 50))
    is_small = all(isinstance(n, int) and n <= LARGEST_SHARED_MATRIX for n in sizes.values())
    return (replace(made, is_shared=is_small),)


def _solve(results: Results, a: Any, b: Any) -> Routine:
    return _lapack("solve1" if _place(b).type.rank == 1 else "solve", results, a, b)


def _of_matrix(name: str, results: Results, a: Any) -> Routine:
    return _lapack(name, results, a)


def _cholesky(results: Results, a: Any, /, *, upper: Any = False) -> Routine:
    require(type(upper) is bool)
    return _lapack("cholesky_up" if upper else "cholesky_lo", results, a)


def _eigen(name: str, results: Results, a: Any, UPLO: Any = "L") -> Routine:
    require(UPLO in ("L", "U"))
    return _lapack(f"{name}_{'lo' if UPLO == 'L' else 'up'}", results, a)


def _svd(results: Results, a: Any, full_matrices: Any = True, compute_uv: Any = True) -> Routine:
    require(type(full_matrices) is type(compute_uv) is bool)
    return _lapack(("svd_f" if full_matrices else "svd_s") if compute_uv else "svd", results, a)


# Fourier transforms


def _transform(name: str, source: Place, target: Place, axis: int, n: Dim, norm: Any) -> Sweep:
    """Return the sweep of one of pocketfft's loops along an axis, for ``n`` points."""
    require(norm in (None, "backward", "ortho", "forward"))
    is_scaled = norm == "ortho" or (norm == "forward") != name.startswith("i")
    real = ops.part_dtype(target.type.dtype)
    ufunc = getattr(np.fft._pocketfft_umath, name)  # type: ignore[attr-defined]
    loop = _loop(ufunc, source.type.dtype, real if is_scaled else int, target.type.dtype)
    factor = Number(1.0, real)
    if is_scaled:
        factor = Number(n, real, RECIPROCAL_ROOT if norm == "ortho" else RECIPROCAL)
    sizes = source.type.shape[axis], n // 2 + 1 if name.startswith("r") else n
    cores: list[Core] = [(source, {axis: sizes[0]}), (factor, {}), (target, {axis: sizes[1]})]
    return sweep(loop, cores, sizes, (3 if "r" in name else 5) * n * _depth(n))


def _fft(
    name: str, results: Results, a: Any, n: Any = None, axis: Any = -1, norm: Any = None
) -> Routine:
    source, (target,) = _place(a), results
    axis = _axis(axis, source.type.rank)
    require(n is None or (type(n) is int and n > 0))
    if n is None:
        n = 2 * (source.type.shape[axis] - 1) if name == "irfft" else source.type.shape[axis]
    if name != "rfft":
        return (_transform(name, source, target, axis, n, norm),)
    sweeps = []
    for parity, times in (("even", 1 - n % 2), ("odd", n % 2)):
        if times != 0:  # Where the length is symbolic, one of the two turns out to have no rows.
            made = _transform(f"rfft_n_{parity}", source, target, axis, n, norm)
            sweeps.append(replace(made, shape=(made.shape[0] * times, *made.shape[1:])))
    return tuple(sweeps)


def _fftn(name: str, results: Results, a: Any, *, axes: Any, norm: Any = None) -> Routine:
    """Transform along each axis, last first. All but the first sweep work in place."""
    source, (target,) = _place(a), results
    require(type(axes) is tuple and axes)
    sweeps = []
    for axis in (_axis(each, source.type.rank) for each in reversed(axes)):
        sweeps.append(_transform(name, source, target, axis, source.type.shape[axis], norm))
        source = target
    return tuple(sweeps)


# Sorting and searching


def _flat(x: Place) -> Place:
    if x.type.rank == 1:
        return x
    require(x.type.is_c_contiguous)
    return replace(x, type=TensorType.dense(x.type.dtype, [x.type.size]))


def _sort(name: str, results: Results, a: Any, axis: Any = -1, kind: Any = None) -> Routine:
    source, (target,) = _place(a), results
    require(kind in (None, "quicksort", "stable", "mergesort"))
    if axis is None:
        source, axis = _flat(source), 0
    axis, dtype = _axis(axis, source.type.rank), source.type.dtype
    n, is_stable = source.type.shape[axis], kind in ("stable", "mergesort")
    loop = InnerLoop(name, (dtype, dtype if name == "sort" else INT64), None, is_stable)
    cost = 100 + (3 if name == "sort" and not is_stable else 12) * n * _depth(n)
    return (sweep(loop, [(source, {axis: n}), (target, {axis: n})], (n,), cost),)


def _partition(name: str, results: Results, a: Any, kth: Any, axis: Any = -1) -> Routine:
    source, (target,) = _place(a), results
    axis, dtype = _axis(axis, source.type.rank), source.type.dtype
    places = kth if type(kth) is tuple else (kth,)
    require(bool(places) and all(type(each) is int and abs(each) < 2**62 for each in places))
    n = source.type.shape[axis]
    loop = InnerLoop(name, (dtype, dtype if name == "partition" else INT64), None, places)
    made = sweep(loop, [(source, {axis: n}), (target, {axis: n})], (n,), 10 * n)
    require(len(made.shape) == 1)  # Each call of the loop makes arrays, so there should be one.
    return (replace(made, is_shared=False),)


def _key(value: Any, dtype: DType) -> Place | Number:
    """Return an operand that may be a constant in the call's text."""
    if dtype == FLOAT64 and (type(value) is float or (type(value) is int and abs(value) < 2**53)):
        return Number(float(value), dtype)
    return _place(value)


def _table(value: Any) -> Core:
    table = _place(value)
    require(table.type.rank == 1 and table.type.strides == (1,))
    return table, {0: table.type.shape[0]}


def _search(results: Results, a: Any, v: Any, side: Any = "left") -> Routine:
    table, core = _table(a)
    dtype, n = table.type.dtype, core[0]
    require(side in ("left", "right") and dtype.kind in "iuf" and dtype != np.float16)
    loop = InnerLoop("search", (dtype, dtype, INT64), None, side)
    cores: list[Core] = [(table, core), (_key(v, dtype), {}), (results[0], {})]
    return (sweep(loop, cores, (n,), 10 * _depth(n)),)


def _digitize(results: Results, x: Any, bins: Any, right: Any = False) -> Routine:
    require(type(right) is bool)
    return _search(results, bins, x, "left" if right else "right")


@cache
def _interpolates_unfused() -> bool:
    """Return whether NumPy was built to round ``slope * distance`` before it adds."""
    x, start, end = np.linspace(0.01, 0.99, 64), 0.1, 0.8
    return bool((np.interp(x, [0, 1], [start, end]) == (end - start) * x + start).all())


def _interp(
    results: Results, x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None
) -> Routine:
    (table, core), values = _table(xp), _place(fp)
    require(values.type.rank == 1 and _interpolates_unfused())
    n, first = core[0], replace(values, type=TensorType.dense(values.type.dtype, ()))
    last = replace(first, offset=(n - 1) * values.type.strides[0] * FLOAT64.itemsize)
    ends = [
        own if given is None else _key(given, FLOAT64)
        for given, own in ((left, first), (right, last))
    ]
    require(not any(end.type.rank for end in ends))
    rest: list[Core] = [(each, {}) for each in (_key(x, FLOAT64), *ends, results[0])]
    loop = InnerLoop("interpolate", (FLOAT64,) * 6)
    return (sweep(loop, [(table, core), (values, core), *rest], (n,), 20 + 10 * _depth(n)),)


def _histogram(
    results: Results, a: Any, bins: Any = 10, range: Any = None, *, weights: Any = None
) -> Routine:
    """Count in equal bins. All the values make one row."""
    values, dtype = _flat(_place(a)), _place(a).type.dtype
    working = dtype if dtype == np.float32 and range is None else FLOAT64
    require(type(bins) is int and 0 < bins < 2**24 and (dtype == working or dtype.kind in "iu"))
    require(range is None or (type(range) in (tuple, list) and len(range) == 2))
    ends = [_key(end, FLOAT64) for end in range or (0, 0)]
    require(not any(end.type.rank for end in ends))
    require(weights is None or _place(weights).type.shape == _place(a).type.shape)
    added, n = values if weights is None else _flat(weights), values.type.shape[0]
    counted = INT64 if weights is None else FLOAT64
    dtypes = dtype, dtype if weights is None else FLOAT64, FLOAT64, FLOAT64, counted, working
    cores: list[Core] = [(values, {0: n}), (added, {0: n}), *((end, {}) for end in ends)]
    cores += [(results[0], {0: bins}), (results[1], {0: bins + 1})]
    return (sweep(InnerLoop("histogram", dtypes, None, range is None), cores, (n, bins), 20 * n),)


_FORMS: dict[str, Callable[..., Routine]] = {
    "np.linalg.solve": _solve,
    "np.linalg.cholesky": _cholesky,
    "np.linalg.svd": _svd,
    **{f"np.linalg.{name}": partial(_of_matrix, name) for name in ("inv", "det", "slogdet")},
    **{f"np.linalg.{name}": partial(_eigen, name) for name in ("eigh", "eigvalsh")},
    **{f"np.fft.{name}": partial(_fft, name) for name in ("fft", "ifft", "rfft", "irfft")},
    **{f"np.fft.{name}n": partial(_fftn, name) for name in ("fft", "ifft")},
    "np.sort": partial(_sort, "sort"),
    **dict.fromkeys(("np.argsort", "ndarray.argsort"), partial(_sort, "argsort")),
    **dict.fromkeys(("np.searchsorted", "ndarray.searchsorted"), _search),
    "np.digitize": _digitize,
    **{f"np.{name}": partial(_partition, name) for name in ("partition", "argpartition")},
    "ndarray.argpartition": partial(_partition, "argpartition"),
    "np.histogram": _histogram,
    "np.interp": _interp,
}
