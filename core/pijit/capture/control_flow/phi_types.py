"""Phi types: how one variable passes through a branch or a loop, as a list of tensors.

Where paths meet, a variable may have a different value on each, as at a phi node in SSA form. Its
phi type takes each such value apart into tensors, which the graph can select or carry, and builds
one value from the tensors that come out.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

import numpy as np
from msgspec import Struct

from pijit.capture.bytecode import cfg
from pijit.capture.guards.aliasing import AliasChoice, SentinelChoice
from pijit.capture.model import data
from pijit.capture.model import values as v
from pijit.capture.model.plans import ControlPoint
from pijit.capture.tracer import Tracer
from pijit.emitter.building import scalars
from pijit.emitter.building.control import RegionOutput
from pijit.emitter.building.tensor import Storage, Tensor
from pijit.ir import ops
from pijit.ir.symbolic import Dim
from pijit.ir.types import PYTHON_DTYPES, TensorType, is_supported

IGNORED = v.Const(object())
"""Stands for a value on a path where nothing will look at it."""
_FLAG, _TAG = TensorType.of_python(bool), TensorType.of_python(int)
_SHARED_INTS = range(-5, 257)
"""CPython has one object for each of these."""


class PhiType(Struct, frozen=True):
    aside: ClassVar[str] = ""
    """A field that does not count when two are compared."""

    def _compared(self) -> list[object]:
        return [getattr(self, name) for name in self.__struct_fields__ if name != self.aside]

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and self._compared() == other._compared()

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash(tuple(self._compared()))

    def types(self) -> list[TensorType]:
        """Return the types of the tensors that pass through."""
        return []

    def take(self, t: Tracer, value: v.Value) -> Sequence[RegionOutput]:
        """Return the tensors for a value that has been read."""
        return []

    @abstractmethod
    def build(
        self, t: Tracer, tensors: Iterator[Tensor], point: ControlPoint, known: PhiType
    ) -> v.Value:
        """Build the merged value. ``known`` is the phi type of just the values that can arrive."""

    def parts(self, t: Tracer, value: v.Value) -> Sequence[RegionOutput]:
        """Return the tensors for one incoming value, with None for each that does not matter."""
        return [None] * len(self.types()) if value is IGNORED else self.take(t, t.read(value))


class _WithoutTensors(PhiType, frozen=True):
    def parts(self, t: Tracer, value: v.Value) -> Sequence[RegionOutput]:
        return []


class InvariantPhi(_WithoutTensors, frozen=True):
    """A value that is the same on every path."""

    value: v.Value

    def build(
        self, t: Tracer, tensors: Iterator[Tensor], point: ControlPoint, known: PhiType
    ) -> v.Value:
        return self.value


class TypeConflict(_WithoutTensors, frozen=True):
    """Values that a graph cannot hold as one. The variable becomes poison."""

    why: str | v.PoisonValue
    """The reason in words, or the poison that an earlier branch or loop left."""
    aside = "why"

    def build(
        self, t: Tracer, tensors: Iterator[Tensor], point: ControlPoint, known: PhiType
    ) -> v.Value:
        why = self.why
        if isinstance(why, v.PoisonValue):
            return why
        return v.PoisonValue(lambda: t.plans.peel_or_refuse(point, why), point)


class NumberPhi(PhiType, frozen=True):
    """A number that has the same type on every path."""

    type: TensorType

    def types(self) -> list[TensorType]:
        return [self.type]

    def take(self, t: Tracer, value: v.Value) -> Sequence[RegionOutput]:
        return [_tensor_of(t, value, self.type)]

    def build(
        self, t: Tracer, tensors: Iterator[Tensor], point: ControlPoint, known: PhiType
    ) -> v.Value:
        return v.of_tensor(next(tensors))


class MixedNumberPhi(PhiType, frozen=True):
    """A number that has one of two types. A flag says which."""

    weak: TensorType
    strong: TensorType

    def types(self) -> list[TensorType]:
        return [self.weak, self.strong, _FLAG]

    def take(self, t: Tracer, value: v.Value) -> Sequence[RegionOutput]:
        if isinstance(value, v.MixedNumber):
            return [value.weak, value.strong, value.is_weak]
        if number_types(value) == [self.strong]:
            strong = _tensor_of(t, value, self.strong)
            return [t.emitter.constant(0, self.weak.dtype), strong, t.emitter.constant(False)]
        weak, strong = (_tensor_of(t, value, type) for type in (self.weak, self.strong))
        return [weak, strong, t.emitter.constant(True)]

    def build(
        self, t: Tracer, tensors: Iterator[Tensor], point: ControlPoint, known: PhiType
    ) -> v.Value:
        weak, strong, is_weak = next(tensors), next(tensors), next(tensors)
        if isinstance(known, NumberPhi):
            return v.of_tensor(weak if known.type == self.weak else strong)
        return v.MixedNumber(weak, strong, is_weak)


class ArrayPhi(PhiType, frozen=True):
    """An array, which passes through as a dense copy."""

    type: TensorType
    writable: bool
    twins: frozenset[Storage]
    originals: frozenset[int]
    """The inputs that it may be. Empty also if it may be one that cannot be named afterwards."""
    is_always_original: bool
    has_gaps: bool
    """Whether it may be a view with gaps, which its dense copy lacks."""
    hides_view: bool
    """Whether it may be a view that is not among ``originals``, so that its base is lost."""
    is_labelled: bool
    name: str
    aside = "name"

    def types(self) -> list[TensorType]:
        return [self.type, *[_TAG] * (self.is_labelled + bool(self.originals))]

    def _pack(self, t: Tracer, x: Tensor) -> list[RegionOutput]:
        return [x]

    def _unpack(self, t: Tracer, tensors: Iterator[Tensor]) -> Tensor:
        return next(tensors)

    def take(self, t: Tracer, value: v.Value) -> Sequence[RegionOutput]:
        assert isinstance(value, v.ArrayValue)
        x, parts = value.tensor, self._pack(t, value.tensor)
        if self.is_labelled:
            parts.append(t.aliases.labels.tensor(x))
        if not self.originals:
            return parts
        if choice := t.aliases.choices.get(x):
            return [*parts, choice.tag]
        return [*parts, t.emitter.constant(t.aliases.number(x) if x.storage.is_input else 0)]

    def parts(self, t: Tracer, value: v.Value) -> Sequence[RegionOutput]:
        parts = [*super().parts(t, value)]
        if value is IGNORED and self.is_labelled:  # It must not pass for another array.
            parts[-1 - bool(self.originals)] = t.emitter.constant(0)
        return parts

    def build(
        self, t: Tracer, tensors: Iterator[Tensor], point: ControlPoint, known: PhiType
    ) -> v.Value:
        x, phi = self._unpack(t, tensors), known if isinstance(known, ArrayPhi) else self
        x.writable = self.writable
        t.aliases.names[x.storage] = self.name
        if self.is_labelled:
            t.aliases.labels.copied[x] = next(tensors)
        if phi.has_gaps:
            t.aliases.compacted[x.storage] = point
        if phi.hides_view:
            t.aliases.copied_views[x.storage] = point
        for twin in phi.twins:
            t.aliases.link(x.storage, twin, point)
        if self.originals:
            t.aliases.choices[x] = AliasChoice(
                next(tensors), self.originals, phi.is_always_original
            )
        return v.ArrayValue(x)


class ShrinkingArrayPhi(ArrayPhi, frozen=True):
    """An array whose length the data decides, as after ``x = x[mask]``. It fills a longer one."""

    def types(self) -> list[TensorType]:
        return [_TAG, *super().types()]

    @staticmethod
    def _filled_part(t: Tracer, whole: Tensor, length: Dim) -> Tensor:
        rank, shape = whole.ndim, (length, *whole.shape[1:])
        return t.emitter.view(ops.SLICE, whole, starts=(0,) * rank, steps=(1,) * rank, shape=shape)

    def _pack(self, t: Tracer, x: Tensor) -> list[RegionOutput]:
        emitter, attrs = t.emitter, {"dtype": self.type.dtype, "shape": self.type.shape}
        whole = emitter.owning(emitter.append(ops.EMPTY, (), attrs, self.type))
        emitter.write(self._filled_part(t, whole, x.shape[0]), x)
        return [emitter.emit(ops.SCALAR, value=x.shape[0], python=True), whole]

    def _unpack(self, t: Tracer, tensors: Iterator[Tensor]) -> Tensor:
        length = t.emitter.extract(next(tensors), (0, self.type.shape[0]))
        return self._filled_part(t, next(tensors), length)

    def parts(self, t: Tracer, value: v.Value) -> Sequence[RegionOutput]:
        parts = super().parts(t, value)
        return [t.emitter.constant(0), *parts[1:]] if value is IGNORED else parts


class ContainerPhi(PhiType, frozen=True):
    """A tuple, or a list or a dict that nothing else refers to."""

    cls: type
    phis: tuple[PhiType, ...]
    keys: tuple[str, ...] = ()

    def types(self) -> list[TensorType]:
        return [type for phi in self.phis for type in phi.types()]

    def take(self, t: Tracer, value: v.Value) -> Sequence[RegionOutput]:
        pairs = zip(self.phis, items_of(value), strict=True)
        return [part for phi, item in pairs for part in phi.parts(t, item)]

    def build(
        self, t: Tracer, tensors: Iterator[Tensor], point: ControlPoint, known: PhiType
    ) -> v.Value:
        inner = known.phis if isinstance(known, ContainerPhi) else self.phis
        items = [f.build(t, tensors, point, k) for f, k in zip(self.phis, inner, strict=True)]
        if self.cls is dict:
            return v.DictValue(dict(zip(self.keys, items, strict=True)))
        return v.ListValue(items) if self.cls is list else v.TupleValue(items, self.cls)


class OptionalPhi(PhiType, frozen=True):
    """A value that is None on some paths. A flag says which."""

    phi: PhiType

    def types(self) -> list[TensorType]:
        return [_FLAG, *self.phi.types()]

    def parts(self, t: Tracer, value: v.Value) -> Sequence[RegionOutput]:
        flag = value.is_none.number if isinstance(value, v.MaybeNone) else None
        inner = unless_none(value)
        is_none = flag if isinstance(flag, Tensor) else t.emitter.constant(inner is IGNORED)
        return [is_none, *self.phi.parts(t, inner)]

    def build(
        self, t: Tracer, tensors: Iterator[Tensor], point: ControlPoint, known: PhiType
    ) -> v.Value:
        is_none = next(tensors)
        known_inner = known.phi if isinstance(known, OptionalPhi) else known
        value = self.phi.build(t, tensors, point, known_inner)
        if known.types() and not isinstance(known, OptionalPhi):
            return value

        def expect() -> None:
            t.emitter.check(scalars.negate(t.emitter, is_none), "a value that is used is not None")

        return v.MaybeNone(value, v.GraphNumber(is_none), expect)


class SentinelPhi(PhiType, frozen=True):
    """A number or a tuple that may be an object which the program knows. A tag says which."""

    phi: PhiType
    numbers: frozenset[int]

    def types(self) -> list[TensorType]:
        return [*self.phi.types(), _TAG]

    def take(self, t: Tracer, value: v.Value) -> Sequence[RegionOutput]:
        parts = self.phi.take(t, value)
        if choice := t.aliases.sentinel_choices.get(value):
            return [*parts, choice.tag]
        number = t.aliases.sentinel_number(value) if is_sentinel(t, value) else 0
        return [*parts, t.emitter.constant(number)]

    def build(
        self, t: Tracer, tensors: Iterator[Tensor], point: ControlPoint, known: PhiType
    ) -> v.Value:
        known_inner = known.phi if isinstance(known, SentinelPhi) else known
        value, tag = self.phi.build(t, tensors, point, known_inner), next(tensors)
        if isinstance(known, SentinelPhi | InvariantPhi):
            t.aliases.sentinel_choices[value] = SentinelChoice(tag, self.numbers)
        return value


def is_sentinel(t: Tracer, value: v.Value) -> bool:
    """Return whether the program may tell this number or tuple from an equal one, with ``is``."""
    if isinstance(value, v.TupleValue):
        return value.source is not None
    if not isinstance(value, v.Const | v.DynamicScalar) or not number_types(value):
        return False
    if value.cls in (bool, np.bool_):
        return False
    if isinstance(value, v.Const) and value.cls is int and value.value in _SHARED_INTS:
        return False
    if value.source is not None:
        return True
    return any(
        frame.decoded.analysis(cfg.compares_identities)
        for frame in t.frames
        if not frame.is_library
    )


def unless_none(value: v.Value) -> v.Value:
    """Return the value as it is on the paths where it is not None."""
    if isinstance(value, v.MaybeNone):
        return value.value
    return IGNORED if value.cls is type(None) else value


def items_of(value: v.Value) -> list[v.Value]:
    value = v.peek(value)
    assert isinstance(value, v.TupleValue | v.ListValue | v.DictValue)
    return list(value.items.values()) if isinstance(value, v.DictValue) else value.items


def _tensor_of(t: Tracer, value: v.Value, type: TensorType) -> Tensor:
    if isinstance(value, v.DynamicScalar):
        return t.inputs.scalar(value, type.dtype)
    operand: Any = getattr(value, "number", None) or getattr(value, "tensor", None)
    if isinstance(operand, Tensor) and operand.dtype == type.dtype:
        return operand
    return t.emitter.tensor(value.value if isinstance(value, v.Const) else operand, type.dtype)


def number_types(value: v.Value) -> list[TensorType]:
    """Return the types that a number may have in the graph, or none if it is not a number."""
    if isinstance(value, v.MixedNumber):
        return [value.weak.type, value.strong.type]
    if not isinstance(value, v.Const | v.DynamicScalar | v.GraphNumber | v.ArrayValue):
        return []
    if value.cls in PYTHON_DTYPES:
        is_huge = value.cls is int and abs(getattr(value, "value", 0)) >= 2**63
        return [] if is_huge else [TensorType.of_python(value.cls)]
    if value.cls in data.NUMPY_SCALARS and is_supported(dtype := np.dtype(value.cls)):
        return [TensorType(dtype, (), (), scalar=True)]
    return []
