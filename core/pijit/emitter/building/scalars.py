"""Arithmetic between Python numbers that the graph computes.

An int stays a symbolic expression while it cannot overflow, and is otherwise an int64. Where
Python would raise, or give an int beyond that range, a check fails instead.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from pijit.emitter.building import reshaping
from pijit.emitter.building.graph_builder import GraphBuilder
from pijit.emitter.building.tensor import LateScalar, Tensor, Unsupported
from pijit.ir import ops
from pijit.ir.symbolic import Dim, Sym
from pijit.ir.types import BOOL, FLOAT64, INT64, PYTHON_DTYPES, DType

_RELATIONS = ("lt", "le", "gt", "ge", "eq", "ne")
_FITS = "a Python int fits in 64 bits"
MAX_SYMBOLIC_LENGTH = 120
_EXACT_IN_FLOAT = 2**53
# From Python 3.14, a real operand of complex arithmetic is not given an imaginary part of zero.
_REALS_STAY_REAL = math.copysign(1, operator.add(1.0, complex(0, -0.0)).imag) < 0


def class_of(operand: Any) -> type | None:
    """Return the class of a Python number in any form, or None for anything else."""
    if type(operand) is Tensor:
        return operand.type.cls if operand.type.python else None
    kind = operand.type if type(operand) is LateScalar else type(operand)
    if kind is Sym:
        return int
    return kind if kind in PYTHON_DTYPES else None


def as_python(x: Tensor) -> Tensor:
    """Relabel a scalar of one of Python's own dtypes as the Python number."""
    return Tensor(replace(x.type, python=True), x.storage)


class _PythonArithmetic:
    """Emits primitives by name whose results are Python numbers, and the checks on them."""

    def __init__(self, emitter: GraphBuilder) -> None:
        self.emitter = emitter

    def __call__(self, name: str, *operands: Any) -> Tensor:
        dtype = next(x.dtype for x in operands if isinstance(x, Tensor))
        tensors = [x if type(x) is Tensor else self.emitter.constant(x, dtype) for x in operands]
        return self.emitter.emit(ops.OPS[name], *tensors, python=True)

    def cast(self, x: Tensor, dtype: DType) -> Tensor:
        return x if x.dtype == dtype else self.emitter.emit(ops.CAST, x, python=True, dtype=dtype)

    def check(self, x: Tensor, relation: str, bound: float, that: str) -> None:
        known, holds = x.storage.first, getattr(operator, relation)
        if known.op is not ops.CONST or not holds(known.attrs["value"], bound):
            self.emitter.check(self(relation, x, bound), that)

    def finite(self, x: Tensor, what: str) -> Tensor:
        self.check(self("abs", x), "lt", math.inf, f"{what} is finite")
        return x

    def exactly_float(self, x: Tensor) -> Tensor:
        if x.dtype == INT64:
            self.check(x, "le", _EXACT_IN_FLOAT, "an int is exact as a float")
            self.check(x, "ge", -_EXACT_IN_FLOAT, "an int is exact as a float")
        return self.cast(x, FLOAT64)


def apply(emitter: GraphBuilder, name: str, *operands: Any) -> Any:
    """Emit an operator, named as in the ``operator`` module but without underscores."""
    kinds = {class_of(operand) for operand in operands}
    if kinds == {int} and not any(isinstance(operand, Tensor) for operand in operands):
        dims = [x.dim() if isinstance(x, LateScalar) else x for x in operands]
        result = _symbolic(emitter, name, *dims)
        fits = result is not None and max(map(abs, emitter.sizes.interval(result))) < 2**63
        if fits and len(str(result)) <= MAX_SYMBOLIC_LENGTH:
            return result
    if any(type(operand) is int and not -(2**63) <= operand < 2**63 for operand in operands):
        raise Unsupported("a graph holds Python ints only up to 2**63")
    op, tensors = _PythonArithmetic(emitter), [emitter.tensor(operand) for operand in operands]
    squares = name == "pow" and type(operands[1]) in (int, float) and operands[1] == 2
    if complex in kinds:
        return _complex(op, "square" if squares else name, *tensors)
    if name in _RELATIONS:
        same = op.exactly_float if float in kinds else lambda x: op.cast(x, INT64)
        return op(name, *map(same, tensors))
    if float in kinds or (name == "pow" and type(operands[1]) is int and operands[1] < 0):
        floats = [op.cast(x, FLOAT64) for x in tensors]
        if squares:
            return op.finite(op("mul", floats[0], floats[0]), "a power")
        return _float(op, name, *floats)
    if kinds == {bool} and name in ("and", "or", "xor"):
        return op(name, *tensors)
    if kinds == {bool} and name == "invert":
        raise Unsupported("~ on a bool is deprecated")
    return _integer(op, name, *(op.cast(x, INT64) for x in tensors))


def _symbolic(emitter: GraphBuilder, name: str, a: Dim, b: Dim = 0) -> Dim | None:
    """Return an operator's result as an expression, or None if the graph must compute it."""
    sizes = emitter.sizes
    if name in ("add", "sub", "mul"):
        result: Dim = getattr(operator, name)(a, b)
        return result
    if name in ("eq", "ne"):
        same = sizes.equal(a, b)
        return None if same is None else same == (name == "eq")
    if name in _RELATIONS:
        gap = a - b if name in ("gt", "ge") else b - a
        return sizes.decide(gap - 1 if name in ("gt", "lt") else gap)
    if name in ("floordiv", "mod") and (sizes.proves(b - 1) or sizes.proves(-b - 1)):
        return a // b if name == "floordiv" else a % b
    small = b if isinstance(b, int) and 0 <= b < 63 else None
    match name:
        case "neg" | "pos" | "invert":
            return {"neg": -a, "pos": a, "invert": -a - 1}[name]
        case "abs":
            return sizes.maximum(a, -a)
        case "lshift" | "rshift" if small is not None:
            return a * (1 << small) if name == "lshift" else a // (1 << small)
        case "pow" if small == 2:
            return a * a
        case "and" if isinstance(b, int) and 0 < b < 2**62 and b & (b + 1) == 0:
            return a % (b + 1)
    return None


def _integer(op: _PythonArithmetic, name: str, a: Tensor, b: Any = None) -> Tensor:
    """Emit an operator on int64 values, with checks for overflow and for Python's errors."""
    match name:
        case "add" | "sub" if b.storage.first.op is ops.CONST:
            change = b.storage.first.attrs["value"] * (1 if name == "add" else -1)
            limit = ("le", 2**63 - 1 - change) if change > 0 else ("ge", -(2**63) - change)
            op.check(a, *limit, _FITS)
        case "add" | "sub":
            result = op(name, a, b)
            flipped = op("xor", b, result if name == "add" else a)
            op.check(op("and", op("xor", a, result), flipped), "ge", 0, _FITS)
            return result
        case "mul" | "pow":
            if name == "pow":
                op.check(b, "ge", 0, "an int's exponent is not negative")
            roughly = op(name, op.cast(a, FLOAT64), op.cast(b, FLOAT64))
            op.check(op("abs", roughly), "lt", 0.999 * 2**63, _FITS)
        case "truediv":
            return _float(op, name, op.exactly_float(a), op.exactly_float(b))
        case "floordiv" | "mod":
            op.check(b, "ne", 0, "a divisor is not zero")
            if name == "floordiv" and b.storage.first.attrs.get("value", -1) == -1:
                op.check(a, "ne", -(2**63), _FITS)
        case "neg" | "abs":
            op.check(a, "ne", -(2**63), _FITS)
            return op(name, a)
        case "pos" | "invert":
            return op("copy" if name == "pos" else "not", a)
        case "lshift" | "rshift":
            op.check(b, "ge", 0, "a shift count is not negative")
            result = op("shl" if name == "lshift" else "shr", a, b)
            if name == "lshift":
                op.emitter.check(op("eq", op("shr", result, b), a), _FITS)
            return result
        case "matmul":
            raise Unsupported("@ is not defined for numbers", invalid=True)
    return op(name, a, b)


def _float(op: _PythonArithmetic, name: str, *operands: Tensor) -> Tensor:
    if name in ("truediv", "floordiv", "mod"):
        op.check(operands[1], "ne", 0, "a divisor is not zero")
    elif name == "pow":
        return op.finite(op(name, *operands), "a power")
    elif name not in ("add", "sub", "mul", "neg", "pos", "abs"):
        raise Unsupported(f"{name} is not defined for floats", invalid=True)
    return op({"truediv": "div", "pos": "copy"}.get(name, name), *operands)


def part(emitter: GraphBuilder, x: Tensor, name: str) -> Tensor:
    """Return the ``real`` or ``imag`` of a complex scalar."""
    return emitter.emit(ops.COPY, emitter.view(ops.OPS[name], x), python=True)


def _complex(op: _PythonArithmetic, name: str, *operands: Tensor) -> Tensor:
    """Emit an operator on complex numbers, rounding each step as CPython does."""

    def parts(x: Tensor) -> list[Tensor | None]:
        if x.dtype.kind == "c":
            return [part(op.emitter, x, "real"), part(op.emitter, x, "imag")]
        return [op.cast(x, FLOAT64), None if _REALS_STAY_REAL else op.emitter.constant(0.0)]

    def combine(name: str, left: Tensor | None, right: Tensor | None) -> Any:
        """Add, subtract or multiply two parts, where None is a term that is not there at all."""
        if left is not None and right is not None:
            return op(name, left, right)
        if name == "mul":
            return None
        return left or (op("neg", right) if name == "sub" else right)

    def multiply(a: Any, b: Any, c: Any, d: Any) -> list[Tensor]:
        real = combine("sub", combine("mul", a, c), combine("mul", b, d))
        imag = combine("add", combine("mul", a, d), combine("mul", b, c))
        return [op.finite(each, "a complex product") for each in (real, imag)]

    z = parts(operands[0])
    match name:
        case "add" | "sub":
            result = [combine(name, *pair) for pair in zip(z, parts(operands[1]), strict=True)]
        case "mul":
            result = multiply(*z, *parts(operands[1]))
        case "square":
            result = multiply(*map(op.emitter.constant, (1.0, 0.0)), *multiply(*z, *z))
        case "abs":
            return op.finite(op("hypot", *z), "a complex number's size")
        case "neg":
            return op("neg", operands[0])
        case _:
            raise Unsupported(f"{name} is not compiled for Python's complex numbers")
    return op("complex", *result)


def _one_number(emitter: GraphBuilder, operand: Any, kinds: str = "biuf") -> Tensor:
    x = emitter.tensor(operand)
    if x.ndim or x.dtype.kind not in kinds:
        raise Unsupported("the operand is not one real number")
    return x if x.type.scalar else emitter.emit(ops.COPY, x)


def truth(emitter: GraphBuilder, operand: Any) -> bool | Tensor:
    """Emit ``bool(operand)``. The result is a real bool if it is known already."""
    if isinstance(operand, Sym):
        result: bool | Tensor = apply(emitter, "ne", operand, 0)
        return result
    if operand.ndim:
        emitter.require_equal(operand.type.size, 1, "an array that is tested has one element")
        operand = reshaping.reshape(emitter, emitter.conform(operand, (1,) * operand.ndim), ())
    if not operand.type.scalar and operand.dtype == BOOL:
        return emitter.emit(ops.COPY, operand, python=True)
    return as_python(_PythonArithmetic(emitter).cast(operand, BOOL))


def negate(emitter: GraphBuilder, condition: Tensor) -> Tensor:
    return _PythonArithmetic(emitter)("not", condition)


def to_float(emitter: GraphBuilder, operand: Any) -> Tensor:
    return as_python(_PythonArithmetic(emitter).cast(_one_number(emitter, operand), FLOAT64))


def to_int(emitter: GraphBuilder, operand: Any, rounding: str = "") -> Any:
    if class_of(operand) is int:
        return operand
    op, x = _PythonArithmetic(emitter), _one_number(emitter, operand)
    if x.dtype.kind == "f" and rounding:
        x = op(rounding, x)
    if x.dtype != BOOL:
        emitter.check_fits(x, INT64)
    return as_python(op.cast(x, INT64))


def to_complex(emitter: GraphBuilder, real: Any, imag: Any = 0.0, /) -> Tensor:
    return _PythonArithmetic(emitter)("complex", to_float(emitter, real), to_float(emitter, imag))


def item(emitter: GraphBuilder, array: Any, /) -> Any:
    """Emit ``array.item()``, for an array of one element."""
    x = emitter.tensor(array)
    if x.ndim:
        x = reshaping.reshape(emitter, emitter.conform(x, (1,) * x.ndim), ())
    x = _one_number(emitter, x, "biufc")
    if x.dtype.kind in "iu":
        return to_int(emitter, x)
    cls = {"b": bool, "f": float, "c": complex}[x.dtype.kind]
    return as_python(_PythonArithmetic(emitter).cast(x, PYTHON_DTYPES[cls]))


def _math_function(name: str, op_name: str, can_raise: bool) -> Callable[..., Any]:
    def lower(emitter: GraphBuilder, *operands: Any) -> Tensor:
        if len(operands) != ops.OPS[op_name].arity:
            raise Unsupported("this form of the call is not compiled")
        op = _PythonArithmetic(emitter)
        result = op(op_name, *(to_float(emitter, operand) for operand in operands))
        return op.finite(result, f"the result of math.{name}") if can_raise else result

    return lower


def _rounding(name: str) -> Callable[..., Any]:
    def lower(emitter: GraphBuilder, x: Any, /) -> Any:
        # ``math`` takes NumPy's numbers through a float, and ``round`` keeps its integers exact.
        is_direct = class_of(x) or (name == "rint" and x.type.scalar and x.dtype != BOOL)
        if name == "rint" and not is_direct:
            raise Unsupported("round is compiled for scalars")
        return to_int(emitter, x if is_direct else to_float(emitter, x), name)

    return lower


def _float_test(relation: str) -> Callable[..., Tensor]:
    def lower(emitter: GraphBuilder, operand: Any, /) -> Tensor:
        op, x = _PythonArithmetic(emitter), to_float(emitter, operand)
        return op("ne", x, x) if relation == "ne" else op(relation, op("abs", x), math.inf)

    return lower


_OP_NAMES = {
    **{name: name for name in ("sqrt", "exp", "exp2", "expm1", "log", "log2", "log10", "log1p")},
    **{name: name for name in ("sin", "cos", "tan", "sinh", "cosh", "hypot", "pow", "fmod")},
    **{f"a{name}": f"arc{name}" for name in ("sin", "cos", "sinh", "cosh", "tanh")},
}
_NEVER_RAISING = {
    "fabs": "abs",
    "copysign": "copysign",
    "tanh": "tanh",
    "atan": "arctan",
    "atan2": "arctan2",
}

FUNCTIONS: dict[Any, Callable[..., Any]] = {
    float: to_float,
    int: lambda emitter, x, /: to_int(emitter, x),
    complex: to_complex,
    round: _rounding("rint"),
    math.floor: _rounding("floor"),
    math.ceil: _rounding("ceil"),
    math.isnan: _float_test("ne"),
    math.isinf: _float_test("eq"),
    math.isfinite: _float_test("lt"),
    **{
        getattr(math, name): _math_function(name, op_name, name not in _NEVER_RAISING)
        for name, op_name in (_OP_NAMES | _NEVER_RAISING).items()
    },
}
"""Builtins that take NumPy's numbers or Python's, and give Python's."""
