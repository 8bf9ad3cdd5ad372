"""The op table: the primitives that the emitter decomposes NumPy into."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pijit.errors import IRError
from pijit.ir import layout
from pijit.ir.graph import Attrs, Kind, OpDef
from pijit.ir.symbolic import ceil_div, product
from pijit.ir.types import BOOL, INT64, Array, DType, TensorType

Types = Sequence[TensorType]
OPS: dict[str, OpDef] = {}
UFUNCS: dict[np.ufunc, OpDef] = {}


def _declare(name: str, kind: Kind, arity: int, *rest: Any, **more: Any) -> OpDef:
    OPS[name] = OpDef(name, kind, arity, *rest, **more)
    return OPS[name]


def _require(condition: bool, problem: str) -> None:
    if not condition:
        raise IRError(problem)


def _common_dtype(operands: Types, kinds: str = "biuf") -> DType:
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
    _require(count == product(attrs["shape"]), "the values do not fill the shape")
    return _infer_declared(operands, attrs)


def _infer_iota(_: Types, attrs: Attrs) -> TensorType:
    _require(len(attrs["shape"]) == 1, "iota has one axis")
    return TensorType.dense(INT64, attrs["shape"])


def const_attrs(array: Array) -> Attrs:
    """The attributes of a constant. A float32 is kept in its shortest exact spelling."""
    values = array.ravel().tolist()
    if array.dtype == np.float32:
        short = [float(str(item)) for item in array.ravel()]
        values = [s if float(np.float32(s)) == v else v for s, v in zip(short, values, strict=True)]
    value = tuple(values) if array.ndim else values[0]
    return {"value": value, "dtype": array.dtype, "shape": array.shape}


INPUT = _declare("input", Kind.SOURCE, 0, attrs=("name",))
CONST = _declare(
    "const",
    Kind.SOURCE,
    0,
    _infer_const,
    lambda value, dtype, shape: np.array(value, dtype).reshape(shape),
    ("value", "dtype", "shape"),
)
EMPTY = _declare(
    "empty",
    Kind.SOURCE,
    0,
    _infer_declared,
    lambda dtype, shape: np.empty(shape, dtype),
    ("dtype", "shape"),
)
IOTA = _declare(
    "iota", Kind.SOURCE, 0, _infer_iota, lambda shape: np.arange(shape[0], dtype=INT64), ("shape",)
)


# Elementwise ops. Operands broadcast, but the emitter has already cast them to one dtype.


def _broadcast_result(operands: Types, dtype: DType) -> TensorType:
    shape = layout.broadcast_shapes([t.shape for t in operands])
    in_c_order = all(t.is_c_contiguous for t in operands)
    return TensorType.dense(dtype, shape, None if in_c_order else layout.iteration_order(operands))


def _ufunc(name: str, ufunc: np.ufunc, kinds: str, cost: int = 1, test: bool = False) -> OpDef:
    def infer(operands: Types, _: Attrs) -> TensorType:
        dtype = _common_dtype(operands, kinds)
        return _broadcast_result(operands, BOOL if test else dtype)

    UFUNCS[ufunc] = _declare(name, Kind.ELEMENTWISE, ufunc.nin, infer, ufunc, cost=cost)
    return UFUNCS[ufunc]


ADD = _ufunc("add", np.add, "biuf")
SUB = _ufunc("sub", np.subtract, "iuf")
MUL = _ufunc("mul", np.multiply, "biuf")
DIV = _ufunc("div", np.divide, "f", cost=3)
MAXIMUM = _ufunc("maximum", np.maximum, "biuf")
MINIMUM = _ufunc("minimum", np.minimum, "biuf")
_ufunc("floordiv", np.floor_divide, "iuf", cost=12)
_ufunc("mod", np.remainder, "iuf", cost=12)
_ufunc("neg", np.negative, "iuf")
_ufunc("abs", np.absolute, "biuf")
_ufunc("sqrt", np.sqrt, "f", cost=4)
_ufunc("and", np.bitwise_and, "biu")
_ufunc("or", np.bitwise_or, "biu")
_ufunc("xor", np.bitwise_xor, "biu")
_ufunc("not", np.invert, "biu")
_ufunc("shl", np.left_shift, "iu")
_ufunc("shr", np.right_shift, "iu")
for _name, _test in [
    ("lt", np.less),
    ("le", np.less_equal),
    ("gt", np.greater),
    ("ge", np.greater_equal),
    ("eq", np.equal),
    ("ne", np.not_equal),
]:
    _ufunc(_name, _test, "biuf", test=True)
for _name in ("floor", "ceil", "trunc", "rint", "copysign"):
    _ufunc(_name, getattr(np, _name), "f")
for _name in (
    *("exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "hypot"),
    *("sin", "cos", "tan", "arcsin", "arccos", "arctan", "arctan2", "sinh", "cosh", "tanh"),
):
    _ufunc(_name, getattr(np, _name), "f", cost=12)


def _pow(base: Array, exponent: Array) -> Array:
    """C's ``pow``. NumPy takes shortcuts for a lone exponent, which the emitter spells out."""
    spread = np.broadcast_arrays(base, exponent)
    padded = [np.append(operand, operand.dtype.type(1)) for operand in spread]
    result: Array = np.power(*padded)[:-1].reshape(spread[0].shape)
    return result


UFUNCS[np.power] = _declare(
    "pow",
    Kind.ELEMENTWISE,
    2,
    lambda t, _: _broadcast_result(t, _common_dtype(t, "f")),
    _pow,
    cost=24,
)


def _infer_where(operands: Types, _: Attrs) -> TensorType:
    _common_dtype(operands[:1], "b")
    return _broadcast_result(operands, _common_dtype(operands[1:]))


WHERE = _declare("where", Kind.ELEMENTWISE, 3, _infer_where, np.where)
COPY = _declare("copy", Kind.ELEMENTWISE, 1, lambda t, _: _broadcast_result(t, t[0].dtype), np.copy)
CAST = _declare(
    "cast",
    Kind.ELEMENTWISE,
    1,
    lambda operands, attrs: _broadcast_result(operands, attrs["dtype"]),
    lambda x, dtype: x.astype(dtype),
    ("dtype",),
)


# Reductions. With ``chunk``, each run of that many elements gives one partial result.


def _infer_reduce(operands: Types, attrs: Attrs) -> TensorType:
    (source,), axes, chunk = operands, attrs["axes"], attrs.get("chunk")
    _require(list(axes) == sorted(set(axes) & set(range(source.rank))), f"bad axes {axes}")
    _require(chunk is None or (len(axes) == 1 and chunk > 0), "a chunk needs one axis and a size")
    kept = [a for a in range(source.rank) if a not in axes or chunk or attrs["keepdims"]]
    reduced = ceil_div(source.shape[axes[0]], chunk) if chunk else 1
    shape = [reduced if axis in axes else source.shape[axis] for axis in kept]
    order = [kept.index(axis) for axis in layout.iteration_order(operands) if axis in kept]
    return TensorType.dense(source.dtype, shape, order)


def _reduction(name: str, combine: OpDef) -> OpDef:
    ufunc: Any = combine.evaluate

    def evaluate(x: Array, axes: tuple[int, ...], keepdims: bool, chunk: int = 0) -> Any:
        if chunk:
            return ufunc.reduceat(x, np.arange(0, x.shape[axes[0]], chunk), axes[0], x.dtype)
        return ufunc.reduce(x, axes, x.dtype, keepdims=keepdims)

    attrs = ("axes", "keepdims")
    return _declare(name, Kind.REDUCTION, 1, _infer_reduce, evaluate, attrs, combine=combine)


REDUCE_SUM = _reduction("reduce_sum", ADD)
REDUCE_PROD = _reduction("reduce_prod", MUL)
REDUCE_MAX = _reduction("reduce_max", MAXIMUM)
REDUCE_MIN = _reduction("reduce_min", MINIMUM)


def _infer_matmul(operands: Types, _: Attrs) -> TensorType:
    left, right = operands
    _require(left.rank > 0 and right.rank > 0, "matmul needs at least one axis")
    depth = right.shape[-2] if right.rank > 1 else right.shape[0]
    _require(left.shape[-1] == depth, f"shapes {left.shape} and {right.shape} are not aligned")
    batches = [TensorType(t.dtype, t.shape[:-2], t.strides[:-2]) for t in operands]
    batch = layout.broadcast_shapes([t.shape for t in batches])
    shape = batch + left.shape[-2:-1] + (right.shape[-1:] if right.rank > 1 else ())
    order = [*layout.iteration_order(batches), *range(len(batch), len(shape))]
    return TensorType.dense(_common_dtype(operands), shape, order)


MATMUL = _declare("matmul", Kind.CONTRACTION, 2, _infer_matmul, np.matmul)


# Views


def _infer_slice(operands: Types, attrs: Attrs) -> TensorType:
    (source,), starts, steps, shape = operands, attrs["starts"], attrs["steps"], attrs["shape"]
    _require(len(starts) == len(steps) == len(shape) == source.rank, "a slice keeps the rank")
    for start, step, count, size in zip(starts, steps, shape, source.shape, strict=True):
        for end in (start, start + step * (count - 1)):
            known = isinstance(end, int) and isinstance(size, int)
            _require(not known or 0 <= end < size, f"index {end} is outside an axis of {size}")
    strides = tuple(step * stride for step, stride in zip(steps, source.strides, strict=True))
    return TensorType(source.dtype, shape, strides)


def _slice(x: Array, starts: Sequence[int], steps: Sequence[int], shape: Sequence[int]) -> Array:
    index: list[Any] = []
    for start, step, count in zip(starts, steps, shape, strict=True):
        stop = start + step * count
        index.append(slice(start, stop if stop >= 0 else None, step))
    return x[(*index, ...)]


def _infer_transpose(operands: Types, attrs: Attrs) -> TensorType:
    (source,), axes = operands, attrs["axes"]
    _require(sorted(axes) == list(range(source.rank)), f"{axes} is not an order of the axes")
    shape, strides = (tuple(dims[a] for a in axes) for dims in (source.shape, source.strides))
    return TensorType(source.dtype, shape, strides)


def _infer_broadcast(operands: Types, attrs: Attrs) -> TensorType:
    (source,), shape = operands, attrs["shape"]
    fits = layout.broadcast_shapes([source.shape, shape]) == shape
    _require(fits, f"shape {source.shape} does not broadcast to {shape}")
    return TensorType(source.dtype, shape, (0,) * (len(shape) - source.rank) + source.strides)


def _infer_reshape(operands: Types, attrs: Attrs) -> TensorType:
    (source,), shape = operands, attrs["shape"]
    _require(product(shape) == source.size, f"shape {source.shape} cannot become {shape}")
    strides = layout.reshaped_strides(source, shape)
    if strides is None:
        raise IRError(f"{source} cannot be seen as {shape} without a copy")
    return TensorType(source.dtype, shape, strides)


def _view(name: str, infer: Callable[..., TensorType], evaluate: Any, *attrs: str) -> OpDef:
    return _declare(name, Kind.VIEW, 1, infer, evaluate, attrs, cost=0)


SLICE = _view("slice", _infer_slice, _slice, "starts", "steps", "shape")
TRANSPOSE = _view("transpose", _infer_transpose, lambda x, axes: x.transpose(axes), "axes")
BROADCAST = _view("broadcast", _infer_broadcast, np.broadcast_to, "shape")
RESHAPE = _view("reshape", _infer_reshape, lambda x, shape: x.reshape(shape), "shape")

WRITE = _declare("write", Kind.WRITE, 2)
IF = _declare("if", Kind.CONTROL, 1)
