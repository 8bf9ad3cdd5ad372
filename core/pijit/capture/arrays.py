"""Hands operations on arrays to the emitter."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from pijit.capture import data, folding
from pijit.capture import sources as s
from pijit.capture import values as v
from pijit.capture.breaks import Break, Reason, raises
from pijit.capture.describe import class_name, describe
from pijit.emitter import Tensor, Unsupported, library
from pijit.emitter.core import LateScalar
from pijit.ir.types import is_supported

if TYPE_CHECKING:
    from pijit.capture.tracer import Tracer


MAX_GUARDED_NUMBERS = 8


def _is_long_and_flat(items: list[Any]) -> bool:
    return len(items) > MAX_GUARDED_NUMBERS and type(items[0]) is not np.ndarray


class _Operands:
    """Converts arguments for the emitter, and results back, keeping each array's identity."""

    def __init__(self, t: Tracer, late: bool) -> None:
        self.t, self.late = t, late
        self.given: dict[Tensor, v.ArrayValue] = {}
        self.has_late = False

    def lower(self, value: v.Value, late: bool = True, depth: int = 0) -> Any:
        t = self.t
        value = t.read(value)
        if isinstance(value, v.ArrayValue):
            self.given[value.tensor] = value
            return value.tensor
        if isinstance(value, v.Const) and (data.is_data(value.value) or value.cls is type):
            return value.value
        if isinstance(value, v.Dynamic) and depth and not issubclass(value.cls, int | np.integer):
            raise Unsupported("the sequence holds numbers that change from call to call")
        if isinstance(value, v.ListValue) and value.cls is list and self._is_data_list(value):
            raise Unsupported("a long list of numbers is not compiled")
        if isinstance(value, v.Dynamic):
            return self._scalar(value) if late and self.late else t.world.pin(value)
        if isinstance(value, v.SliceValue):
            return slice(*(self.lower(part, False, depth + 1) for part in value.parts))
        if (
            isinstance(value, v.TupleValue | v.ListValue)
            and value.cls in (tuple, list)
            and depth < 32
        ):
            return value.cls(self.lower(item, False, depth + 1) for item in t.world.items(value))
        if (number := folding.enum_value(t, value)).cls is int and isinstance(number, v.Const):
            return np.array(number.value)[()]  # Only an exact int is weak.
        if value.cls is np.ndarray:
            raise Unsupported(
                f"{describe(value)} is empty, unaligned or of a dtype that graphs do not hold"
            )
        raise Unsupported(f"an operand of type {class_name(value.cls)} is not compiled")

    def _is_data_list(self, value: v.ListValue) -> bool:
        """Guarding each number of a long list from outside would cost more than NumPy's work."""
        if value.loaded or value.source is None or not _is_long_and_flat(value.real):
            return False
        guards = self.t.world.guards
        test = guards.derive(
            "{}({})",
            guards.constant(_is_long_and_flat),
            value.source,
            label=f"is_long({value.source.label})",
        )
        self.t.world.guard(test, s.IS, True)
        return True

    def _scalar(self, value: v.Dynamic) -> Any:
        self.has_late = True
        if value.cls in (bool, int, float):
            pin = partial(self.t.world.pin, value)
            return LateScalar(value.cls, partial(self.t.arrays.scalar, value), pin, pin)
        if value.cls in data.NUMPY_SCALARS and is_supported(np.dtype(value.cls)):
            return self.t.arrays.scalar(value, np.dtype(value.cls))
        return self.t.world.pin(value)

    def lift(self, result: Any) -> v.Value:
        if isinstance(result, Tensor):
            return self.given.get(result) or v.ArrayValue(result)
        if type(result) is list:
            return v.ListValue([self.lift(item) for item in result])
        return data.wrap(result)


def _emit(t: Tracer, name: str, build: Callable[[_Operands], Any], late: bool = True) -> v.Value:
    """Changing scalars become inputs if they can. If not, the graph is made for their values."""
    t.arrays.require_quiet_floats()
    operands = _Operands(t, late)
    try:
        return operands.lift(build(operands))
    except Unsupported as error:
        if operands.has_late:
            return _emit(t, name, build, late=False)
        if error.invalid:
            raise raises(f"{name}: {error}") from None
        raise Break(Reason.UNSUPPORTED_NUMPY, f"{name}: {error}", name) from None


def call(
    t: Tracer, name: str, lowering: Any, args: list[v.Value], kwargs: dict[str, v.Value]
) -> v.Value:
    def build(operands: _Operands) -> Any:
        keywords = {key: operands.lower(value) for key, value in kwargs.items()}
        return library.invoke(lowering, t.emitter, [operands.lower(arg) for arg in args], keywords)

    return _emit(t, name, build)


def operate(t: Tracer, function: Any, args: list[v.Value], in_place: bool = False) -> v.Value:
    def build(operands: _Operands) -> Any:
        lowered = [operands.lower(arg) for arg in args]
        return library.apply_operator(t.emitter, function, lowered, in_place)

    return _emit(t, f"np.{library.OPERATORS[function].__name__}", build)


def get_item(t: Tracer, array: v.ArrayValue, index: v.Value) -> v.Value:
    def build(operands: _Operands) -> Any:
        return library.get_item(t.emitter, array.tensor, operands.lower(index, late=False))

    return _emit(t, "indexing", build)


def set_item(t: Tracer, array: v.ArrayValue, index: v.Value, value: v.Value) -> None:
    def build(operands: _Operands) -> None:
        where = operands.lower(index, late=False)
        library.set_item(t.emitter, array.tensor, where, operands.lower(value))

    _emit(t, "assignment", build)


def get_attribute(t: Tracer, array: v.ArrayValue, name: str) -> v.Value | None:
    """None for a method, or for a name that arrays lack."""
    if name not in library.ATTRIBUTES:
        return None
    lowering = library.ATTRIBUTES[name]
    operands = _Operands(t, late=False)
    try:
        return operands.lift(lowering(t.emitter, array.tensor))
    except Unsupported as error:
        raise Break(Reason.UNSUPPORTED_NUMPY, f"ndarray.{name}: {error}", name) from None


def needs_value(what: str) -> Break:
    return Break(Reason.DATA_DEPENDENT_VALUE, f"{what} needs the contents of an array", what)
