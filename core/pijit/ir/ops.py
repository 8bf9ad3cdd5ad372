"""The op table: the primitives that the emitter decomposes NumPy into."""

import operator
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from pijit.errors import IRError
from pijit.ir import layout, summation
from pijit.ir.graph import ANY_NUMBER, Attrs, Node, OpDef, OpKind
from pijit.ir.symbolic import Dim, ceil_div, product, static_all
from pijit.ir.types import BOOL, INT64, Array, DType, Shape, TensorType

Types = Sequence[TensorType]
OPS: dict[str, OpDef] = {}
UFUNCS: dict[np.ufunc, OpDef] = {}


def _declare(name: str, kind: OpKind, arity: int, *rest: Any, **more: Any) -> OpDef:
    """Add an op to ``OPS``. The arguments are those of ``OpDef``."""
    assert name not in OPS, name
    OPS[name] = OpDef(name, kind, arity, *rest, **more)
    return OPS[name]


def require(condition: object, problem: str) -> None:
    """Raise ``IRError`` with ``problem`` unless the condition holds."""
    if not condition:
        raise IRError(problem)


def _common_dtype(operands: Types, kinds: str = "biufc") -> DType:
    dtype = operands[0].dtype
    if operands[-1].dtype != dtype:
        raise IRError("the operands' dtypes differ")
    if dtype.kind not in kinds:
        raise IRError(f"the op is not defined for {dtype}")
    return dtype


# Sources


def _infer_declared(_: Types, attrs: Attrs) -> TensorType:
    return TensorType.dense(attrs["dtype"], attrs["shape"])


def _infer_const(operands: Types, attrs: Attrs) -> TensorType:
    count = len(attrs["value"]) if isinstance(attrs["value"], tuple) else 1
    parts = 2 if attrs["dtype"].kind == "c" else 1
    require(count == parts * product(attrs["shape"]), "the values do not fill the shape")
    return _infer_declared(operands, attrs)


def _infer_iota(_: Types, attrs: Attrs) -> TensorType:
    require(len(attrs["shape"]) == 1, "iota has one axis")
    return TensorType.dense(INT64, attrs["shape"])


def part_dtype(dtype: DType) -> DType:
    """Return the dtype of a complex number's real part, or any other dtype unchanged."""
    return np.dtype(f"f{dtype.itemsize // 2}") if dtype.kind == "c" else dtype


def const_attrs(array: Array) -> Attrs:
    """Return the attributes of a ``const`` node that holds an array.

    A float32 is kept in its shortest exact spelling, and a complex number as its two parts.
    """
    flat = array.ravel().view(part_dtype(array.dtype))
    values = flat.tolist()
    if flat.dtype == np.float32:
        short = [float(str(item)) for item in flat]
        values = [s if float(np.float32(s)) == v else v for s, v in zip(short, values, strict=True)]
    value = tuple(values) if array.ndim or len(values) > 1 else values[0]
    return {"value": value, "dtype": array.dtype, "shape": array.shape}


def _const(value: Any, dtype: DType, shape: tuple[int, ...], effect: str = "") -> Array:
    if dtype.kind == "c":
        return np.array(value, part_dtype(dtype)).view(dtype).reshape(shape).copy()
    return np.array(value, dtype).reshape(shape)


INPUT = _declare("input", OpKind.SOURCE, 0, attrs=("name",))
CONST = _declare("const", OpKind.SOURCE, 0, _infer_const, _const, ("value", "dtype", "shape"))
"""With ``effect``, it is the flag that has Python make that store after the graph."""
SCALAR = _declare(
    "scalar",
    OpKind.SOURCE,
    0,
    lambda *_: TensorType.dense(INT64, ()),
    lambda value: np.array(value, INT64),
    ("value",),
)
"""The value of a symbolic expression."""
EMPTY = _declare(
    "empty",
    OpKind.SOURCE,
    0,
    _infer_declared,
    lambda dtype, shape: np.empty(shape, dtype),
    ("dtype", "shape"),
)
ZEROS = _declare(
    "zeros",
    OpKind.SOURCE,
    0,
    _infer_declared,
    lambda dtype, shape, order: np.zeros(shape, dtype, order),
    ("dtype", "shape", "order"),
)
"""Zeros straight from the allocator, whose pages take no memory until they are written."""
LOG = _declare("new_log", OpKind.SOURCE, 0, _infer_declared, attrs=("dtype", "shape"))
"""A *log*: a storage with no memory until it is grown, which is only used through windows."""
IOTA = _declare(
    "iota",
    OpKind.SOURCE,
    0,
    _infer_iota,
    lambda shape, start=0: np.arange(start, start + shape[0], dtype=INT64),
    ("shape",),
)
"""Counts from 0, or from its ``start``."""


# Elementwise ops. Operands broadcast, but the emitter has already cast them to one dtype.


def _broadcast_result(operands: Types, dtype: DType) -> TensorType:
    return _broadcast_type(dtype, *operands)


@lru_cache(4096)  # A program has few types, and each op's is inferred again by each check.
def _broadcast_type(dtype: DType, *operands: TensorType) -> TensorType:
    shape = layout.broadcast_shapes([t.shape for t in operands])
    in_c_order = all(t.is_c_contiguous for t in operands)
    return TensorType.dense(dtype, shape, None if in_c_order else layout.iteration_order(operands))


def _ufunc(
    name: str, ufunc: np.ufunc, kinds: str, cost: int = 1, test: bool = False, real: bool = False
) -> OpDef:
    """Declare an elementwise op for dtypes of these ``kinds``.

    A ``test`` gives bools, and a ``real`` op gives a real result for complex operands.
    """

    def infer(operands: Types, _: Attrs) -> TensorType:
        dtype = _common_dtype(operands, kinds)
        if test:
            return _broadcast_result(operands, BOOL)
        return _broadcast_result(operands, part_dtype(dtype) if real else dtype)

    UFUNCS[ufunc] = _declare(name, OpKind.ELEMENTWISE, ufunc.nin, infer, ufunc, cost=cost)
    return UFUNCS[ufunc]


ADD = _ufunc("add", np.add, "biufc")
SUB = _ufunc("sub", np.subtract, "iufc")
MUL = _ufunc("mul", np.multiply, "biufc")
DIV = _ufunc("div", np.divide, "fc", cost=3)
MAXIMUM = _ufunc("maximum", np.maximum, "biuf")
MINIMUM = _ufunc("minimum", np.minimum, "biuf")
_ufunc("floordiv", np.floor_divide, "iuf", cost=12)
_ufunc("mod", np.remainder, "iuf", cost=12)
_ufunc("fmod", np.fmod, "f", cost=12)
_ufunc("neg", np.negative, "iufc")
_ufunc("abs", np.absolute, "biufc", real=True)
_ufunc("sqrt", np.sqrt, "f", cost=4)
AND = _ufunc("and", np.bitwise_and, "biu")
OR = _ufunc("or", np.bitwise_or, "biu")
XOR = _ufunc("xor", np.bitwise_xor, "biu")
_ufunc("not", np.invert, "biu")
_ufunc("shl", np.left_shift, "iu")
_ufunc("shr", np.right_shift, "iu")
_ufunc("lt", np.less, "biuf", test=True)
_ufunc("le", np.less_equal, "biuf", test=True)
_ufunc("gt", np.greater, "biuf", test=True)
_ufunc("ge", np.greater_equal, "biuf", test=True)
_ufunc("eq", np.equal, "biufc", test=True)
_ufunc("ne", np.not_equal, "biufc", test=True)
for _name in ("floor", "ceil", "trunc", "rint", "copysign"):
    _ufunc(_name, getattr(np, _name), "f")
MATH_FUNCTIONS = (
    *("exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "hypot"),
    *("sin", "cos", "tan", "arcsin", "arccos", "arctan", "arctan2", "sinh", "cosh", "tanh"),
    *("arcsinh", "arccosh", "arctanh", "cbrt"),
)
for _name in MATH_FUNCTIONS:
    _ufunc(_name, getattr(np, _name), "f", cost=12)


def _pow(base: Array, exponent: Array) -> Array:
    """Compute C's ``pow``, without the shortcuts for a lone exponent that the emitter spells out.

    An integer exponent must not be negative. A check says so, and may come after the op.
    """
    if exponent.dtype.kind == "i":
        exponent = np.maximum(exponent, 0)
    spread = np.broadcast_arrays(base, exponent)
    padded = [np.append(operand, operand.dtype.type(1)) for operand in spread]
    result: Array = np.power(*padded)[:-1].reshape(spread[0].shape)
    return result


UFUNCS[np.power] = _declare(
    "pow",
    OpKind.ELEMENTWISE,
    2,
    lambda t, _: _broadcast_result(t, _common_dtype(t, "iuf")),
    _pow,
    cost=24,
)

_declare(
    "popcount",
    OpKind.ELEMENTWISE,
    1,
    lambda t, _: _broadcast_result(t, _common_dtype(t, "u")),
    lambda x: np.bitwise_count(x).astype(x.dtype),
)


def _checked(name: str, function: Callable[[Any, Any], Any]) -> OpDef:
    """Declare arithmetic on integers that wraps, and reports an overflow as NumPy's scalars do."""

    def evaluate(a: Array, b: Array) -> Array:
        pairs = np.broadcast(a, b)
        return np.array([function(x, y) for x, y in pairs], a.dtype).reshape(pairs.shape)

    def infer(operands: Types, _: Attrs) -> TensorType:
        return _broadcast_result(operands, _common_dtype(operands, "iu"))

    return _declare(f"checked_{name}", OpKind.ELEMENTWISE, 2, infer, evaluate)


CHECKED = {op: _checked(op.name, getattr(operator, op.name)) for op in (ADD, SUB, MUL)}


def _infer_where(operands: Types, _: Attrs) -> TensorType:
    _common_dtype(operands[:1], "b")
    return _broadcast_result(operands, _common_dtype(operands[1:]))


def _invalid_where(test: Array, x: Array) -> Array:
    if test.any():
        np.subtract(np.inf, np.inf)
    return np.where(test, x, x)


INVALID_WHERE = _declare("invalid_where", OpKind.ELEMENTWISE, 2, _infer_where, _invalid_where)
"""Copies floats, and reports an invalid value where a test holds. Some ufuncs do that for a NaN."""
WHERE = _declare("where", OpKind.ELEMENTWISE, 3, _infer_where, np.where)
COPY = _declare(
    "copy", OpKind.ELEMENTWISE, 1, lambda t, _: _broadcast_result(t, t[0].dtype), np.copy
)
CAST = _declare(
    "cast",
    OpKind.ELEMENTWISE,
    1,
    lambda operands, attrs: _broadcast_result(operands, attrs["dtype"]),
    lambda x, dtype: (x if dtype.kind in "bc" else x.real).astype(dtype),
    ("dtype",),
)


def _infer_complex(operands: Types, _: Attrs) -> TensorType:
    size = _common_dtype(operands, "f").itemsize
    require(size > 2, "there is no complex dtype of float16")
    return _broadcast_result(operands, np.dtype(f"c{2 * size}"))


def _complex(real: Array, imag: Array) -> Array:
    result = np.empty(np.broadcast_shapes(real.shape, imag.shape), f"c{2 * real.itemsize}")
    result.real, result.imag = real, imag
    return result


COMPLEX = _declare("complex", OpKind.ELEMENTWISE, 2, _infer_complex, _complex)
MUL_ADD = _declare(
    "mul_add",
    OpKind.ELEMENTWISE,
    4,
    lambda t, attrs: _broadcast_result(t, part_dtype(_infer_complex(t, attrs).dtype)),
    lambda a, b, c, d: np.multiply(_complex(a, c), _complex(d, b)).imag,
)
"""``a * b + c * d``, rounded as in NumPy's complex product, which fuses where the CPU can."""


# Reductions. With ``chunk``, each run of that many elements gives one partial result. With
# ``parts`` as well, the runs are that many subtrees of a pairwise sum, and none is longer.
# ``method`` is the order in which floats are joined, as ``summation`` describes.
# ``of_product`` marks the sum of a matrix product, which need only be as accurate as BLAS's.


def _infer_reduce(operands: Types, attrs: Attrs) -> TensorType:
    (source,), axes, chunk = operands, attrs["axes"], attrs.get("chunk")
    require(list(axes) == sorted(set(axes) & set(range(source.rank))), f"bad axes {axes}")
    require(chunk is None or (len(axes) == 1 and chunk > 0), "a chunk needs one axis and a size")
    kept = [a for a in range(source.rank) if a not in axes or chunk or attrs["keepdims"]]
    require(attrs.get("method") in (None, *summation.METHODS), "there is no such method")
    require(chunk or "parts" not in attrs, "parts need a chunk")
    reduced = attrs.get("parts", ceil_div(source.shape[axes[0]], chunk)) if chunk else 1
    shape = [reduced if axis in axes else source.shape[axis] for axis in kept]
    order = [kept.index(axis) for axis in layout.iteration_order(operands) if axis in kept]
    return TensorType.dense(source.dtype, shape, order)


def _reduction(name: str, combine: OpDef, kinds: str = "biuf") -> OpDef:
    """Declare a reduction that joins values with ``combine``, for dtypes of these ``kinds``."""
    ufunc: Any = combine.evaluate

    def evaluate(
        x: Array,
        axes: tuple[int, ...],
        keepdims: bool,
        chunk: int = 0,
        parts: int = 0,
        method: str = summation.PAIRWISE,
        of_product: bool = False,
    ) -> Any:
        if parts:
            shape = x.shape[axes[0]], parts, summation.TOTALS[method]
            starts = static_all([summation.part_bounds(*shape, n)[0] for n in range(1, parts)])
            runs = np.split(x, starts, axes[0])
            return np.concatenate([evaluate(y, axes, True, method=method) for y in runs], axes[0])
        if chunk:
            return ufunc.reduceat(x, np.arange(0, x.shape[axes[0]], chunk), axes[0], x.dtype)
        if x.size and len(axes) == 1 and _has_fixed_order(OPS[name], x.dtype, method, of_product):
            result = summation.reduce_in_order(ufunc, x, axes[0], method)
            return result if keepdims else result.squeeze(axes).copy("K")
        start = {} if x.size else {"initial": identity(OPS[name], x.dtype)}
        return ufunc.reduce(x, axes, x.dtype, keepdims=keepdims, **start)

    def infer(operands: Types, attrs: Attrs) -> TensorType:
        _common_dtype(operands, kinds)
        return _infer_reduce(operands, attrs)

    attrs = ("axes", "keepdims")
    return _declare(name, OpKind.REDUCTION, 1, infer, evaluate, attrs, combine=combine)


REDUCE_SUM = _reduction("reduce_sum", ADD, "biufc")
REDUCE_PROD = _reduction("reduce_prod", MUL)
REDUCE_MAX = _reduction("reduce_max", MAXIMUM)
REDUCE_MIN = _reduction("reduce_min", MINIMUM)
REDUCE_AND = _reduction("reduce_and", AND, "iu")
REDUCE_OR = _reduction("reduce_or", OR, "iu")
REDUCE_XOR = _reduction("reduce_xor", XOR, "biu")


def _has_fixed_order(op: OpDef, dtype: DType, method: str, of_product: bool) -> bool:
    is_rounded = op in (REDUCE_SUM, REDUCE_PROD) and dtype.kind in "fc"
    return is_rounded and method != summation.UNORDERED and not of_product


def has_fixed_order(node: Node) -> bool:
    """Return whether a node is a sum or a product of floats that must keep its order."""
    method, of_product = node.attrs.get("method", ""), node.attrs.get("of_product", False)
    return _has_fixed_order(node.op, node.type.dtype, method, of_product)


def order_attrs(node: Node) -> Attrs:
    """Return the attributes that say in what order a reduction may join its elements."""
    return {name: node.attrs[name] for name in ("method", "of_product") if name in node.attrs}


def identity(reduction: OpDef, dtype: DType) -> float:
    """Return the value that a reduction starts from, which is its result over nothing."""
    if reduction is REDUCE_AND:
        return int(np.invert(dtype.type(0)))
    if reduction in (REDUCE_SUM, REDUCE_PROD, REDUCE_OR, REDUCE_XOR):
        return int(reduction is REDUCE_PROD)
    lowest, highest = -np.inf, np.inf
    if dtype.kind != "f":
        lowest, highest = (0, 1) if dtype == BOOL else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return lowest if reduction is REDUCE_MAX else highest


def _infer_matmul(operands: Types, _: Attrs) -> TensorType:
    left, right = operands
    require(left.rank > 0 and right.rank > 0, "matmul needs at least one axis")
    depth = right.shape[-2] if right.rank > 1 else right.shape[0]
    require(left.shape[-1] == depth, f"shapes {left.shape} and {right.shape} are not aligned")
    batches = [TensorType(t.dtype, t.shape[:-2], t.strides[:-2]) for t in operands]
    batch = layout.broadcast_shapes([t.shape for t in batches])
    shape = batch + left.shape[-2:-1] + (right.shape[-1:] if right.rank > 1 else ())
    order = [*layout.iteration_order(batches), *range(len(batch), len(shape))]
    return TensorType.dense(_common_dtype(operands), shape, order)


MATMUL = _declare("matmul", OpKind.CONTRACTION, 2, _infer_matmul, np.matmul)


# Movement. Indices are int64, one tensor for each axis, and checks have kept them in range. A
# negative one counts from the end.


def index_shape(source: TensorType, indices: Types) -> Shape:
    """Return the shape that indices pick: their own, then the axes that have no index."""
    require(0 < len(indices) <= source.rank, "each leading axis needs one index")
    require(all(index.dtype == INT64 for index in indices), "indices must be i64")
    return layout.broadcast_shapes([x.shape for x in indices]) + source.shape[len(indices) :]


def _infer_gather(operands: Types, _: Attrs) -> TensorType:
    source, *indices = operands
    require(len(indices) == source.rank, "each axis needs one index")
    return TensorType.dense(source.dtype, index_shape(source, indices))


def unmasked_shape(source: TensorType, mask: TensorType) -> Shape:
    """Return the sizes of the axes after those that a mask covers."""
    fits = mask.dtype == BOOL and mask.rank > 0 and source.shape[: mask.rank] == mask.shape
    require(fits, "the mask must be bools over the leading axes")
    return source.shape[mask.rank :]


def _infer_compress(operands: Types, attrs: Attrs) -> TensorType:
    require(len(operands) in (1, 2), "compress takes a mask, and perhaps a source before it")
    source, rest = operands[0], unmasked_shape(operands[0], operands[-1])
    dtype, row = (source.dtype, rest) if len(operands) == 2 else (INT64, (source.rank,))
    return TensorType.dense(dtype, (attrs["count"], *row))


def _infer_scan(operands: Types, attrs: Attrs) -> TensorType:
    (source,) = operands
    require(0 <= attrs["axis"] < source.rank, f"bad axis {attrs['axis']}")
    check_combiner(attrs["combine"], source.dtype)
    return TensorType.dense(source.dtype, source.shape, layout.iteration_order(operands))


def check_combiner(name: str, dtype: DType) -> None:
    """Raise ``IRError`` unless a scan or a scatter can join ``dtype`` values with this op."""
    op, scalar = OPS.get(name), TensorType.dense(dtype, ())
    if op is None or op.infer is None or not isinstance(op.evaluate, np.ufunc) or op.arity != 2:
        raise IRError(f"{name!r} cannot combine two values")
    fits = op.infer([scalar, scalar], {}).dtype == dtype and (dtype.kind != "c" or op in (ADD, SUB))
    require(fits, f"{name} cannot combine {dtype} values")


def _combiner(name: str) -> Any:
    return OPS[name].evaluate


GATHER = _declare(
    "gather",
    OpKind.MOVEMENT,
    ANY_NUMBER,
    _infer_gather,
    lambda source, *indices: source[indices],
    cost=4,
)
COMPRESS = _declare(
    "compress",
    OpKind.MOVEMENT,
    ANY_NUMBER,
    _infer_compress,
    lambda *x, count: x[0][x[1]] if x[1:] else np.argwhere(x[0]).copy(),
    ("count",),
)
"""``source[mask]``, where ``count`` is the number of true values in the mask.

With the mask alone, each true value gives a row of its indices.
"""
SCAN = _declare(
    "scan",
    OpKind.MOVEMENT,
    1,
    _infer_scan,
    lambda x, axis, combine: _combiner(combine).accumulate(x, axis, x.dtype),
    ("axis", "combine"),
)
"""Running results, strictly from the first element to the last."""


# Views


def _infer_slice(operands: Types, attrs: Attrs) -> TensorType:
    (source,), starts, steps, shape = operands, attrs["starts"], attrs["steps"], attrs["shape"]
    require(len(starts) == len(steps) == len(shape) == source.rank, "a slice keeps the rank")
    for start, step, count, size in zip(starts, steps, shape, source.shape, strict=True):
        if not isinstance(count, int) or count == 0:
            continue
        for end in (start, start + step * (count - 1)):
            known = isinstance(end, int) and isinstance(size, int)
            require(not known or 0 <= end < size, f"index {end} is outside an axis of {size}")
    strides = tuple(step * stride for step, stride in zip(steps, source.strides, strict=True))
    return TensorType(source.dtype, shape, strides)


def _slice(x: Array, starts: Sequence[int], steps: Sequence[int], shape: Sequence[int]) -> Array:
    index: list[Any] = []
    for start, step, count in zip(starts, steps, shape, strict=True):
        stop = start + step * count
        index.append(slice(start, stop if stop >= 0 else None, step) if count else slice(0))
    return x[(*index, ...)]


def _infer_transpose(operands: Types, attrs: Attrs) -> TensorType:
    (source,), axes = operands, attrs["axes"]
    require(sorted(axes) == list(range(source.rank)), f"{axes} is not an order of the axes")
    shape, strides = (tuple(dims[a] for a in axes) for dims in (source.shape, source.strides))
    return TensorType(source.dtype, shape, strides)


def _infer_broadcast(operands: Types, attrs: Attrs) -> TensorType:
    (source,), shape = operands, attrs["shape"]
    fits = layout.broadcast_shapes([source.shape, shape]) == shape
    require(fits, f"shape {source.shape} does not broadcast to {shape}")
    return TensorType(source.dtype, shape, (0,) * (len(shape) - source.rank) + source.strides)


def _infer_reshape(operands: Types, attrs: Attrs) -> TensorType:
    (source,), shape = operands, attrs["shape"]
    fits = _may_be_equal(product(shape), source.size)
    require(fits, f"shape {source.shape} cannot become {shape}")
    strides = layout.reshaped_strides(source, shape)
    if strides is None:
        raise IRError(f"{source} cannot be seen as {shape} without a copy")
    return TensorType(source.dtype, shape, strides)


def _may_be_equal(left: Dim, right: Dim) -> bool:
    """Return False only for a constant gap. A guard or an ``assume`` has settled any other."""
    return not isinstance(gap := left - right, int) or gap == 0


def _infer_conform(operands: Types, attrs: Attrs) -> TensorType:
    (source,), shape = operands, attrs["shape"]
    fits = len(shape) == source.rank and all(
        _may_be_equal(old, new) and (old == 1) == (new == 1)
        for old, new in zip(source.shape, shape, strict=True)
    )
    require(fits, f"shape {source.shape} is not {shape}")
    if source.is_dense:
        return TensorType.dense(source.dtype, shape, layout.copy_order(source, "K"))
    return TensorType(source.dtype, shape, source.strides)


def _infer_walk(operands: Types, attrs: Attrs) -> TensorType:
    (source,), moves = operands, attrs["moves"]
    fits = len(moves) == len(attrs["shape"]) and all(len(move) == source.rank for move in moves)
    require(fits, "each axis needs one move along each of the operand's axes")
    return TensorType(source.dtype, attrs["shape"], _walk_strides(source.strides, moves))


def _walk_strides(strides: Sequence[Dim], moves: Sequence[Sequence[int]]) -> tuple[Any, ...]:
    return tuple(sum(n * s for n, s in zip(move, strides, strict=True)) for move in moves)


def _infer_part(operands: Types, _: Attrs) -> TensorType:
    dtype, (source,) = part_dtype(_common_dtype(operands, "c")), operands
    return TensorType(dtype, source.shape, tuple(2 * stride for stride in source.strides))


def _infer_reinterpret(operands: Types, attrs: Attrs) -> TensorType:
    (source,), dtype = operands, attrs["dtype"]
    require(dtype.itemsize == source.dtype.itemsize, "the dtypes differ in size")
    return TensorType(dtype, source.shape, source.strides)


def _view(name: str, infer: Callable[..., TensorType], evaluate: Any, *attrs: str) -> OpDef:
    return _declare(name, OpKind.VIEW, 1, infer, evaluate, attrs, cost=0)


SLICE = _view("slice", _infer_slice, _slice, "starts", "steps", "shape")
TRANSPOSE = _view("transpose", _infer_transpose, lambda x, axes: x.transpose(axes), "axes")
BROADCAST = _view("broadcast", _infer_broadcast, np.broadcast_to, "shape")
RESHAPE = _view("reshape", _infer_reshape, lambda x, shape: x.reshape(shape), "shape")
CONFORM = _view("conform", _infer_conform, lambda x, shape: x, "shape")
"""The same elements under other names for their sizes, which are known to be equal."""
WALK = _view(
    "walk",
    _infer_walk,
    lambda x, moves, shape: as_strided(x, shape, _walk_strides(x.strides, moves)),
    "moves",
    "shape",
)
"""A step along axis ``a`` moves by ``moves[a]`` in the operand: diagonals, sliding windows."""
REAL = _view("real", _infer_part, lambda x: x.real)
IMAG = _view("imag", _infer_part, lambda x: x.imag)
REINTERPRET = _view("reinterpret", _infer_reinterpret, lambda x, dtype: x.view(dtype), "dtype")


# Writes. The operands are a window, a value that is broadcast, and what says where it goes. The
# result is the next version of the window's whole storage, in which no other operand may live.


def _scatter(target: Array, value: Array, *indices: Array, combine: str = "") -> Any:
    spread, rest = np.broadcast_arrays(*indices), target.shape[len(indices) :]
    value = np.ravel(np.broadcast_to(value, spread[0].shape + rest)).reshape(spread[0].size, *rest)
    places = tuple(map(np.ravel, spread))
    if combine:
        _combiner(combine).at(target, places, value)
    else:
        target[places] = value


def _write(target: Array, value: Array, mask: Array | bool = True) -> None:
    np.copyto(target, value, where=mask)


WRITE = _declare("write", OpKind.WRITE, ANY_NUMBER, None, _write)
"""Stores a value. With a third operand, a mask that is broadcast, only where that is true."""
SCATTER = _declare("scatter", OpKind.WRITE, ANY_NUMBER, None, _scatter)
"""Stores in the indices' C order. With ``combine``, an op's name, it joins old and new instead.

The last axes may have no index, and are then taken whole.
"""
PLACE = _declare("place", OpKind.WRITE, 3, None, lambda x, value, mask: x.__setitem__(mask, value))
"""``window[mask] = value``."""
GROW = _declare("grow", OpKind.WRITE, 1, attrs=("size", "effect"))
"""Gives a ``log`` room for ``size`` elements. ``effect`` says what the program adds to it."""


# Control. A failed ``check`` or ``assume`` abandons the run, and so does a host op that raises.

EXTRACT = _declare("extract", OpKind.CONTROL, 1, attrs=("symbol",))
"""Gives a symbol the value of an int64 of rank 0."""
CHECK = _declare("check", OpKind.CONTROL, 1, attrs=("that",))
"""One bool must be true. ``that`` says in words what it means."""
ASSUME = _declare("assume", OpKind.CONTROL, 0, attrs=("at_least_zero", "that"))
IF = _declare("if", OpKind.CONTROL, 1)
"""Runs its first region if one bool is true, and otherwise its second.

For each result, the arms return either versions of one storage from outside, which is how their
writes to it get out, or each a storage of its own making.
"""
FOR = _declare("for", OpKind.CONTROL, ANY_NUMBER, attrs=("symbol", "start", "stop", "step"))
"""Runs its region for each value of ``range(start, stop, step)``, where the step is a constant.

A loop takes over its operands, which are whole storages. Its region gets them as ``carried``
inputs, writes to nothing else from outside, and returns one distinct storage of the same type for
each: any of those that it got, or one that it made, in which case the one that it drops is none
of the graph's inputs. With ``breaks``, it also ends before a trip whose first value is false.
"""
WHILE = _declare("while", OpKind.CONTROL, ANY_NUMBER)
"""Carries values as ``for`` does, for as long as the first of them is true."""
CARRIED = _declare("carried", OpKind.SOURCE, 0)
HOST = _declare("host", OpKind.HOST, ANY_NUMBER, attrs=("call",))
"""A call of a pure function, as ``host`` describes. ``symbols`` are sizes of its results."""
EXIT = _declare("exit", OpKind.CONTROL, ANY_NUMBER, attrs=("number", "integers", "why"))
"""Stops the graph, and hands its operands and the values of ``integers`` to Python.

The operands are whole storages. They include each input that has been written, which keeps those
writes ahead of it. ``number`` tells Python which frames to rebuild.
"""
SAFEPOINT = _declare("safepoint", OpKind.CONTROL, ANY_NUMBER, attrs=("number", "integers"))
"""An exit that is taken only if the caller asks for it, as ``exits`` describes."""
DRAW = _declare("draw", OpKind.HOST, ANY_NUMBER, attrs=("call", "advances"))
"""A call of a random generator's method, as ``draws`` describes.

Its effect is to write its first ``advances`` operands, which are the generator's states. Its
results are their next versions, and then the value. So draws from one generator keep their order.
"""
RESULT = _declare("result", OpKind.RESULT, 1, attrs=("index",))

LOOPS = (FOR, WHILE)
EXITS = (EXIT, SAFEPOINT)
FALLIBLE = (CHECK, ASSUME, DRAW, HOST)
COMPUTING_KINDS = (OpKind.ELEMENTWISE, OpKind.REDUCTION, OpKind.CONTRACTION)


def is_math_function(node: Node) -> bool:
    """Return whether a node is a function such as ``exp``, whose last bit is the platform's."""
    return node.op.name in MATH_FUNCTIONS


def is_conditional_loop(node: Node) -> bool:
    """Return whether the first value that a loop carries says if it goes on."""
    return node.op is WHILE or bool(node.attrs.get("breaks"))


def is_plain_write(node: Node) -> bool:
    """Return whether a node stores to every element of a window."""
    return node.op is WRITE and len(node.inputs) == 2


def consumed(node: Node) -> tuple[Node, ...]:
    """Return the storage versions that end at a node, leaving aside what its regions do."""
    if node.op.kind is OpKind.WRITE:
        return (node.inputs[0].root,)
    return node.inputs if node.op in LOOPS else node.advanced
