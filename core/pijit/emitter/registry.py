"""The tables that map NumPy's functions, methods and attributes to their decompositions.

A decomposition takes the emitter and then NumPy's own parameters. It leaves out the parameters
that it does not support, so a call that uses one does not bind and is left to NumPy.
"""

import inspect
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

import numpy as np

from pijit.emitter.core import Emitter, LateScalar, Tensor, Unsupported
from pijit.ir.symbolic import Dim, Sym
from pijit.ir.types import DType, is_supported

Lowering = Callable[..., Any]
F = TypeVar("F", bound=Lowering)

FUNCTIONS: dict[Any, Lowering] = {}
METHODS: dict[str, Lowering] = {}
ATTRIBUTES: dict[str, Lowering] = {}


def implements(
    *functions: Any, method: str | None = None, attribute: str | None = None
) -> Callable[[F], F]:
    def register(lowering: F) -> F:
        FUNCTIONS.update(dict.fromkeys(functions, lowering))
        if method:
            METHODS[method] = lowering
        if attribute:
            ATTRIBUTES[attribute] = lowering
        return lowering

    return register


@cache
def binding_error(function: Callable[..., Any], count: int, names: tuple[str, ...]) -> str | None:
    """Why a call with ``count`` positional arguments and these keywords would not bind."""
    try:
        inspect.signature(function).bind(*range(count), **dict.fromkeys(names))
    except TypeError as error:
        return str(error)
    return None


def invoke(lowering: Lowering, emitter: Emitter, args: list[Any], kwargs: dict[str, Any]) -> Any:
    if error := binding_error(lowering, len(args) + 1, tuple(kwargs)):
        raise Unsupported(f"this form of the call is not compiled ({error})")
    return lowering(emitter, *args, **kwargs)


def as_int(value: Any) -> int:
    if type(value) is int or isinstance(value, np.integer):
        return int(value)
    if isinstance(value, LateScalar) and value.type is int:
        return int(value.pin())
    raise Unsupported("this argument must be an integer that does not depend on array data")


def as_dim(emitter: Emitter, value: Any) -> Dim:
    """A size or an index, which may be one that only the call or the running graph knows."""
    if isinstance(value, Sym):
        return value
    if isinstance(value, LateScalar) and value.type is int:
        return value.dim()
    if isinstance(value, Tensor) and not value.ndim and value.dtype.kind in "iu":
        return emitter.extract(value)
    if type(value) is int or isinstance(value, np.integer):
        return int(value)
    raise Unsupported("a size or an index must be an integer")


def as_ints(value: Any) -> tuple[int, ...]:
    return tuple(map(as_int, value)) if type(value) in (tuple, list) else (as_int(value),)


def as_shape(value: Any) -> tuple[int, ...]:
    shape = as_ints(value)
    if any(size < 0 for size in shape):
        raise Unsupported("a size is negative", invalid=True)
    return shape


def as_flag(value: Any) -> bool:
    if type(value) not in (bool, int):
        raise Unsupported("a flag must be a constant bool")
    return bool(value)


def as_axis(value: Any, rank: int) -> int:
    axis = as_int(value)
    if not -rank <= axis < rank:
        raise Unsupported(f"axis {axis} is out of bounds for {rank} dimensions", invalid=True)
    return axis % rank


def as_axes(value: Any, rank: int) -> tuple[int, ...]:
    """Distinct axes in the order given. None means all."""
    if value is None:
        return tuple(range(rank))
    axes = tuple(as_axis(axis, rank) for axis in (value if type(value) is tuple else (value,)))
    if len(set(axes)) != len(axes):
        raise Unsupported("an axis is repeated", invalid=True)
    return axes


def as_dtype(value: Any) -> DType:
    known = (
        value in (bool, int, float) if type(value) is type else isinstance(value, str | np.dtype)
    )
    if not known and not (type(value) is type and issubclass(value, np.generic)):
        raise Unsupported("the dtype is not a constant")
    try:
        dtype: DType = np.dtype(value)
    except (TypeError, ValueError, SyntaxError) as error:
        raise Unsupported(str(error)) from None
    if not is_supported(dtype):
        raise Unsupported(f"graphs do not hold {dtype} values")
    return dtype
