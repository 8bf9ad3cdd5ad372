"""Ufuncs and operators, with NumPy 2's dtype rules."""

import operator
from collections.abc import Sequence
from functools import cache, lru_cache, partial
from typing import Any

import numpy as np
from msgspec.structs import replace

from pijit.emitter.building import formulas
from pijit.emitter.building.formulas import FORMULAS, UINT64, Primitives
from pijit.emitter.building.graph_builder import GraphBuilder
from pijit.emitter.building.tensor import Tensor, Unsupported
from pijit.emitter.calls import hosting
from pijit.emitter.calls.arguments import SEQUENCES, as_choice, optional_dtype
from pijit.emitter.calls.operands import (
    as_operands,
    as_target,
    as_tensor,
    in_order,
    is_array,
    promote,
    require_quiet_cast,
    weak_type,
)
from pijit.emitter.calls.registry import FUNCTIONS, NumPyFunction, public_name
from pijit.errors import IRError
from pijit.ir import layout, ops
from pijit.ir.graph import OpDef
from pijit.ir.types import BOOL, FLOAT64, INT64, DType, TensorType, is_supported

OPERATORS: dict[Any, np.ufunc] = {
    operator.add: np.add,
    operator.sub: np.subtract,
    operator.mul: np.multiply,
    operator.truediv: np.divide,
    operator.floordiv: np.floor_divide,
    operator.mod: np.remainder,
    divmod: np.divmod,
    operator.pow: np.power,
    operator.matmul: np.matmul,
    operator.and_: np.bitwise_and,
    operator.or_: np.bitwise_or,
    operator.xor: np.bitwise_xor,
    operator.lshift: np.left_shift,
    operator.rshift: np.right_shift,
    operator.lt: np.less,
    operator.le: np.less_equal,
    operator.gt: np.greater,
    operator.ge: np.greater_equal,
    operator.eq: np.equal,
    operator.ne: np.not_equal,
    operator.neg: np.negative,
    operator.pos: np.positive,
    operator.invert: np.invert,
    operator.abs: np.absolute,
}
_COMPARISONS = {np.less, np.less_equal, np.greater, np.greater_equal, np.equal, np.not_equal}
_EXACT_FOR_INTEGERS = {np.add, np.subtract, np.multiply, np.maximum, np.minimum}
_MAY_OVERFLOW = (np.add, np.subtract, np.multiply, np.negative, np.absolute)
_POWER_SHORTCUTS = {(int, 2): np.square, (int, -1): np.reciprocal, (float, 0.5): np.sqrt}
"""What the operator calls instead of ``np.power``, for an exponent that is a Python number."""


@lru_cache(1024, typed=True)
def loop_dtypes(
    ufunc: np.ufunc, dtype: DType | None, casting: Any, *given: Any
) -> tuple[DType, ...]:
    """Return the dtypes of the operands and results of the inner loop that NumPy runs."""
    fixed: Any = {} if dtype is None else {"signature": (None,) * ufunc.nin + (dtype,) * ufunc.nout}
    try:
        dtypes = ufunc.resolve_dtypes(given, casting=casting, **fixed)
    except TypeError as error:
        raise Unsupported(str(error), invalid=ufunc not in (np.equal, np.not_equal)) from None
    if ufunc in _COMPARISONS and dtypes[0].kind in "iu":
        dtypes = tuple(np.dtype(each.str) for each in dtypes)  # One loop is named for longlong.
    if not all(map(is_supported, dtypes)):
        raise Unsupported(f"{ufunc.__name__} works in {dtypes[0]} here, which graphs do not hold")
    return dtypes


@lru_cache(1024)
def primitive_for(ufunc: np.ufunc, dtype: DType) -> OpDef | None:
    """Return the op that computes a ufunc in this dtype, or None if there is none."""
    op = ops.UFUNCS.get(ufunc)
    try:
        if op is not None and op.infer is not None:
            op.infer([TensorType.dense(dtype, ())] * op.arity, {})
    except IRError:
        return None
    return op


@cache
def _limits(dtype: DType) -> range:
    """Return the Python ints that NumPy converts to a dtype."""
    limits = np.iinfo(INT64 if dtype == BOOL else dtype)
    return range(limits.min, limits.max + 1)


def loop_operands(
    emitter: GraphBuilder, operands: Sequence[Any], loop: Sequence[DType]
) -> list[Tensor]:
    """Convert the operands to the dtypes of NumPy's inner loop."""
    for operand, dtype in zip(operands, loop, strict=False):
        if type(operand) is Tensor and operand.type.dtype is not dtype:
            require_quiet_cast(operand.dtype, dtype)
        elif type(operand) is int and dtype.kind in "biu" and operand not in _limits(dtype):
            raise Unsupported(f"Python integer {operand} is out of bounds for {dtype}", True)
    return [emitter.tensor(*pair) for pair in zip(operands, loop, strict=False)]


def _compare_integers(emitter: GraphBuilder, ufunc: np.ufunc, operands: list[Any]) -> Tensor:
    """Compare integers by value, whatever their dtypes."""
    p, name = Primitives(emitter), ops.UFUNCS[ufunc].name
    for side, (number, x) in enumerate((operands, operands[::-1])):
        if type(number) is int:
            if number in _limits(x.dtype):
                return p(name, *operands)
            signs = [0, 0]  # It lies beyond every value of the dtype, so its sign decides.
            signs[side] = 1 if number > 0 else -1
            return p("eq" if ufunc(*signs) else "ne", x, x)
    tensors = [emitter.tensor(operand) for operand in operands]
    if (common := np.result_type(*(x.dtype for x in tensors))) != FLOAT64:
        return p(name, *(emitter.cast(x, common) for x in tensors))
    signs = [-1 if x.dtype.kind == "i" else 0 for x in tensors]
    signed = tensors[signs.index(-1)]
    unsigned = p(name, *(emitter.cast(x, UINT64) for x in tensors))
    if ufunc(*signs):
        return p("or", p("lt", signed, 0), unsigned)
    return p("and", p("ge", signed, 0), unsigned)


def _is_constant(value: Any) -> bool:
    return type(value) in (bool, int, float, complex) or isinstance(value, np.generic)


def _power(emitter: GraphBuilder, base: Tensor, exponent: Tensor, given: Any) -> Tensor | None:
    """Emit a power, with NumPy's exact shortcuts for some exponents. None asks for a host op."""
    p, kind = Primitives(emitter), base.dtype.kind
    with np.errstate(all="ignore"):
        constant = np.array(given).astype(base.dtype).item() if _is_constant(given) else None
    if kind == "c":
        small = next((n for n in (2, 3) if n == constant), None)
        return None if small is None else formulas.small_complex_power(p, base, small)
    if kind != "f":
        if constant is not None and constant >= 0:
            return formulas.integer_power(p, base, constant)
        if kind == "i":
            emitter.check(p("ge", exponent, 0), "an integer's exponent is not negative")
        return p("pow", base, exponent)
    if base.dtype.itemsize == 2:
        return p("pow", base, exponent)
    if constant in (2, -1):
        return p("mul", base, base) if constant == 2 else p("div", 1, base)
    if constant == 0.5:
        return p("sqrt", base)
    result = p("pow", base, exponent)
    if constant is None and not any(exponent.type.strides):
        # Of the exact forms, only the square root differs from pow by more than rounding.
        result = p.where(p("eq", exponent, 0.5), p("sqrt", base), result)
    return result


def _on_host(
    emitter: GraphBuilder, ufunc: np.ufunc, tensors: list[Tensor], dtypes: Sequence[DType]
) -> list[Tensor]:
    shape = layout.broadcast_shapes([x.shape for x in emitter.match_shapes(*tensors)])
    order = layout.iteration_order([x.type for x in tensors])
    types = [replace(TensorType.dense(dtype, shape, order), scalar=not shape) for dtype in dtypes]
    return hosting.call_typed(emitter, ufunc_name(ufunc), ufunc, tensors, types)


def _compute(
    emitter: GraphBuilder, ufunc: np.ufunc, operands: list[Any], loop: Sequence[DType], last: Any
) -> list[Tensor]:
    """Emit a ufunc as a primitive, a formula or a host op. ``last`` is its last raw operand."""
    kind = loop[0].kind
    results: Any = None
    is_mixed = kind in "iu" and ufunc in _COMPARISONS
    if is_mixed and all((weak_type(x) or x.dtype.kind) in (int, "i", "u") for x in operands):
        tensors = [x for x in operands if not weak_type(x)]
        results = _compare_integers(emitter, ufunc, operands)
    else:
        tensors = loop_operands(emitter, operands, loop)
        if ufunc is np.power:
            results = _power(emitter, tensors[0], tensors[1], last)
        elif op := primitive_for(ufunc, loop[0]):
            return [emitter.emit(op, *tensors)]
        elif (formula := FORMULAS.get(ufunc)) and kind in formula.kinds:
            results = formula.build(Primitives(emitter), *tensors)
    if results is None:
        if loop_dtypes(ufunc, None, "same_kind", *loop[: ufunc.nin], *[None] * ufunc.nout) != loop:
            raise Unsupported("the operands alone do not choose this loop")
        return _on_host(emitter, ufunc, tensors, loop[ufunc.nin :])
    order = layout.iteration_order([x.type for x in tensors])
    return [in_order(emitter, x, order) for x in (results if ufunc.nout > 1 else [results])]


def apply_ufunc(
    emitter: GraphBuilder,
    ufunc: np.ufunc,
    inputs: Sequence[Any],
    outs: Sequence[Tensor | None] = (),
    mask: Tensor | None = None,
    dtype: DType | None = None,
    casting: str = "same_kind",
) -> Any:
    """Emit a ufunc whose options have been read, and return its result or results."""
    operands = as_operands(emitter, inputs)
    if all(map(weak_type, operands)):
        if dtype is not None or any(type(x) is int and x not in _limits(INT64) for x in operands):
            raise Unsupported("NumPy has rules of its own for these Python numbers")
        operands = [emitter.tensor(operand) for operand in operands]
    given: list[Any] = [weak_type(operand) or operand.dtype for operand in operands]
    given += [getattr(out, "dtype", None) for out in outs] if outs else [None] * ufunc.nout
    loop = loop_dtypes(ufunc, dtype, casting, *given)
    if mask is not None:
        operands = [_harmless_outside(emitter, ufunc, mask, x) for x in operands]
    results = _compute(emitter, ufunc, operands, loop, inputs[-1])
    if outs and (targets := [out for out in outs if out is not None]):
        _write_results(emitter, results, targets, mask)
        results = targets
    return results[0] if ufunc.nout == 1 else tuple(results)


def _harmless_outside(emitter: GraphBuilder, ufunc: np.ufunc, mask: Tensor, operand: Any) -> Any:
    """Return an operand that causes no floating-point error where ``mask`` leaves it out."""
    if type(operand) is not Tensor or not operand.ndim or operand.dtype == BOOL:
        return operand
    if ufunc in _COMPARISONS or (operand.dtype.kind in "iu" and ufunc in _EXACT_FOR_INTEGERS):
        return operand
    return Primitives(emitter).where(mask, operand, 0 if ufunc is np.arctanh else 1)


def _write_results(
    emitter: GraphBuilder, results: list[Tensor], outs: list[Tensor], mask: Tensor | None
) -> None:
    if len({out.storage for out in outs}) < len(results):
        raise Unsupported("out must name a separate array for each result")
    if mask is not None and any(out.storage is mask.storage for out in outs[:-1]):
        mask = emitter.copy(mask)
    for result, out in zip(results, outs, strict=True):
        require_quiet_cast(result.dtype, out.dtype)
        if max(result.ndim, 0 if mask is None else mask.ndim) > out.ndim:
            raise Unsupported("the result does not fit out", invalid=True)
        if out.shape != outs[0].shape:
            raise Unsupported("the arrays in out differ in shape")
        if mask is None:
            emitter.write(out, result)
        else:
            value = emitter.fit(emitter.cast(result, out.dtype), out.shape)
            emitter.write_where(out, value, emitter.fit(mask, out.shape))


def as_mask(emitter: GraphBuilder, where: Any) -> Tensor | None:
    """Read a ``where`` argument. Return None if it lets everything through."""
    if where is True:
        return None
    if (mask := as_tensor(emitter, where)).dtype != BOOL:
        raise Unsupported("where must be made of bools")
    return mask


def call_ufunc(
    ufunc: np.ufunc,
    emitter: GraphBuilder,
    /,
    *operands: Any,
    out: Any = None,
    where: Any = True,
    dtype: Any = None,
    casting: Any = "same_kind",
    subok: Any = True,
) -> Any:
    """Emit a call of a ufunc, given NumPy's own arguments."""
    inputs, outs = operands[: ufunc.nin], operands[ufunc.nin :]
    if out is not None:
        outs += out if type(out) is tuple else (out,)
    if len(inputs) < ufunc.nin or len(outs) not in (0, ufunc.nout) or out == ():
        raise Unsupported(f"{ufunc.__name__} takes {ufunc.nin} operands")
    is_extreme = ufunc in (np.maximum, np.minimum)
    if out is None and outs and is_extreme and np.lib.NumpyVersion(np.__version__) >= "2.4.0":
        raise Unsupported(f"NumPy warns of a third positional argument of {ufunc.__name__}")
    mask = as_mask(emitter, where)
    targets = [None if x is None else as_target(x) for x in outs]
    if (mask is not None and set(targets) <= {None}) or subok is not True:
        raise Unsupported("where needs out, and subok must be true")
    casting = as_choice(casting, "same_kind", "unsafe")
    return apply_ufunc(emitter, ufunc, inputs, targets, mask, optional_dtype(dtype), casting)


def ufunc_name(ufunc: np.ufunc) -> str:
    is_own = getattr(np, ufunc.__name__, None) is ufunc
    return public_name(ufunc) if is_own else f"ufunc.{ufunc.__name__}"


def is_decomposed(ufunc: np.ufunc) -> bool:
    return ufunc in ops.UFUNCS or ufunc in FORMULAS


@cache
def ufunc_entry(ufunc: np.ufunc) -> NumPyFunction | None:
    """Return the entry of a ufunc on numbers, which is taken to be pure, or None for any other."""
    is_on_objects = bool(ufunc.types) and all("O" in types for types in ufunc.types)
    if is_on_objects or not ufunc.nout or not ufunc.__name__.isidentifier():
        return None
    return NumPyFunction(
        ufunc_name(ufunc), ufunc, None if ufunc.signature else partial(call_ufunc, ufunc)
    )


for _ufunc in vars(np).values():
    if isinstance(_ufunc, np.ufunc) and _ufunc is not np.isnat and (_entry := ufunc_entry(_ufunc)):
        FUNCTIONS[_ufunc] = _entry


def apply_operator(
    emitter: GraphBuilder, function: Any, operands: list[Any], in_place: bool
) -> Any:
    """Emit a Python operator with at least one array or NumPy scalar among its operands."""
    ufunc, left, right = OPERATORS[function], operands[0], operands[-1]
    outs = (left,) if in_place and is_array(left) else ()
    if not is_array(left) and not is_array(right):
        if (result := _between_scalars(emitter, ufunc, operands)) is not None:
            return result
    elif ufunc is np.power and is_array(left) and weak_type(right):
        kind = left.dtype.kind
        if not _is_constant(right):
            if kind in "bc" or left.dtype == np.float16:
                raise Unsupported(
                    f"how a power of {left.dtype} is computed depends on the exponent"
                )
        elif (quick := _POWER_SHORTCUTS.get((type(right), right))) and (kind in "fc" or right == 2):
            return apply_ufunc(emitter, quick, [left], outs)
    if ufunc is np.matmul:
        return FUNCTIONS[np.matmul](emitter, left, right, *outs)
    return apply_ufunc(emitter, ufunc, operands, outs)


def _between_scalars(emitter: GraphBuilder, ufunc: np.ufunc, operands: list[Any]) -> Tensor | None:
    """Emit an operator whose scalar arithmetic differs from that of arrays, or return None."""
    if any(type(item) in SEQUENCES for item in operands):
        if ufunc is np.multiply:
            raise Unsupported("a list or tuple times a NumPy scalar may mean repetition")
        raise Unsupported("an operator between a NumPy scalar and a list or tuple is not compiled")
    if ufunc not in (np.power, *_MAY_OVERFLOW):
        return None
    p, strong = Primitives(emitter), as_operands(emitter, operands)
    kinds = {weak_type(x) or x.dtype.kind for x in strong}
    if ufunc is not np.power and kinds & {"i", "u"} and kinds <= {"b", "i", "u", bool, int}:
        return _checked(emitter, ufunc, strong)
    if ufunc is np.power:
        is_real = kinds & {float, "f"} and not kinds & {complex, "c"}
        # With no operand of the result's dtype, scalars hand the work to the ufunc.
        if is_real and _is_scalar_math(strong, (both := promote(emitter, *strong))[0].dtype):
            return p("pow", *both)
    elif kinds & {complex, "c"} and ufunc in (np.multiply, np.absolute):
        both = promote(emitter, *strong)
        if ufunc is np.absolute:
            return p("hypot", *p.parts(both[0]))
        if _is_scalar_math(strong, both[0].dtype):
            return formulas.plain_product(p, *both)
    return None


def _checked(emitter: GraphBuilder, ufunc: np.ufunc, operands: list[Any]) -> Tensor | None:
    """Emit arithmetic on integer scalars, which warns of an overflow where arrays do not."""
    given = [weak_type(x) or x.dtype for x in operands]
    loop = loop_dtypes(ufunc, None, "same_kind", *given, None)
    if not _is_scalar_math(operands, loop[0]) or (ufunc is np.absolute and loop[0].kind == "u"):
        return None
    p, tensors = Primitives(emitter), loop_operands(emitter, operands, loop)
    if ufunc.nin == 2:
        return emitter.emit(ops.CHECKED[ops.UFUNCS[ufunc]], *tensors)
    negated = p("checked_sub", 0, *tensors)
    return negated if ufunc is np.negative else p("maximum", *tensors, negated)


def _is_scalar_math(operands: list[Any], dtype: DType) -> bool:
    return any(not weak_type(x) and x.dtype == dtype for x in operands)
