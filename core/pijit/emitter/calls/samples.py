"""Makes up operands like those of a call that is being compiled, but small."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from pijit.emitter.building.graph_builder import GraphBuilder
from pijit.emitter.building.tensor import LateScalar, Tensor
from pijit.ir import layout
from pijit.ir.symbolic import Sym, static_all, symbol, symbols_in
from pijit.ir.types import Array, TensorType

SMALL = 4
"""Sizes and ints up to this are never changed."""
_SERIES: dict[str, tuple[list[float], list[int]]] = {
    "ordinary": ([0.75, -1.5, 2.5, 0.5, -0.25, 2.5, 1.0], [2, 0, 3, 1, -1, 3, -2]),
    "positive": ([0.25, 0.5, 0.75], [1, 1, 1]),
    "special": ([np.inf, 0.0, np.nan, -0.0, -np.inf, 1.0, np.inf], [0, 0, 1]),
}
"""The floats and the integers that fill an array, over and over."""
FILLINGS = (*_SERIES, "ascending")


def map_arguments(function: Callable[[Any], Any], value: Any) -> Any:
    """Apply ``function`` to whatever lies in tuples, lists, dicts and slices."""
    if type(value) in (tuple, list):
        return type(value)(map_arguments(function, item) for item in value)
    if type(value) is dict:
        return {key: map_arguments(function, item) for key, item in value.items()}
    if type(value) is slice:
        return slice(*map_arguments(function, (value.start, value.stop, value.step)))
    return function(value)


class SampleRecipe(NamedTuple):
    """How a sample departs from the call. A constant may be tied to a size, so none suits all."""

    shrinks_sizes: bool = False
    """Equal sizes stay equal."""
    shrinks_ints: bool = False
    """Constants shrink as sizes do, and a size that depends on data is 1, which broadcasts."""
    pins_numbers: bool = False
    """Numbers that may change keep their values, and the graph is then for those alone."""
    most_elements: int = 1 << 16


class SampleSlot:
    """Stands for an operand whose values are to be made up."""

    def __init__(self, number: int, type: TensorType) -> None:
        self.number, self.type = number, type

    def __repr__(self) -> str:
        return f"%{self.number}: {self.type}"

    def filled(self, filling: str) -> Array:
        """Return a new array for the slot, with the values of one of ``FILLINGS``."""
        shape, dtype = static_all(self.type.shape), self.type.dtype
        count, is_inexact = math.prod(shape), dtype.kind in "fc"
        if filling == "ascending":
            values: Array = np.arange(count) + self.number
            values = values / 4 if is_inexact else np.minimum(values, 100)
        else:
            series = np.array(_SERIES[filling][0 if is_inexact else 1])
            # Special values are also tried against themselves.
            start = 0 if filling == "special" else self.number
            values = np.resize(np.roll(series, -start), count)
        array = self.type.allocate()
        array[...] = values.reshape(shape)
        if dtype.kind == "c":
            array.imag = values[::-1].reshape(shape)
        return array


class Sample:
    """A call's arguments, with slots for its arrays and for the numbers that may change."""

    def __init__(self, emitter: GraphBuilder, arguments: Any, recipe: SampleRecipe) -> None:
        self._emitter, self.recipe = emitter, recipe
        self._sizes: dict[int, int] = {}
        self._slots: dict[int, SampleSlot] = {}
        self.arguments = map_arguments(self._stand_in, arguments)
        self.slots = list(self._slots.values())

    def _shrunk(self, size: int) -> int:
        if size <= SMALL or not self.recipe.shrinks_sizes:
            return size
        return self._sizes.setdefault(size, SMALL + 1 + len(self._sizes))

    def _example(self, size: Sym) -> int:
        return self._emitter.sizes.example(size, spare=1 if self.recipe.shrinks_ints else 3)

    def _type(self, given: TensorType) -> TensorType:
        names = symbols_in((given.shape, given.strides))
        now = given.at({name: self._example(symbol(name)) for name in names})
        shape = [self._shrunk(max(size, 0)) for size in static_all(now.shape)]
        dense = TensorType.dense(now.dtype, shape, layout.copy_order(now, "K"))
        return replace(dense, scalar=now.scalar, python=now.python)

    def _stand_in(self, value: Any) -> Any:
        """Return what takes an argument's place: a slot, a shrunken int, or the argument."""
        if isinstance(value, LateScalar):
            if value.type is int and (self.recipe.shrinks_ints or not self.recipe.shrinks_sizes):
                value = value.dim()
            elif self.recipe.pins_numbers:
                value = value.pin()
        if isinstance(value, Sym):
            return self._shrunk(self._example(value))
        if type(value) is int and self.recipe.shrinks_ints:
            return self._shrunk(value)
        if isinstance(value, Tensor):
            kind = self._type(value.type)
        elif isinstance(value, LateScalar):
            kind = TensorType.of_python(value.type)
        else:
            return value
        return self._slots.setdefault(id(value), SampleSlot(len(self._slots), kind))

    def given(self, operands: list[Any]) -> Any:
        """Return the arguments, with an operand in each slot."""
        return map_arguments(
            lambda each: operands[each.number] if isinstance(each, SampleSlot) else each,
            self.arguments,
        )
