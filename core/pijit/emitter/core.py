"""The Emitter: mutable arrays and views on one side, SSA nodes on the other."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

import numpy as np

from pijit.errors import IRError
from pijit.ir import layout, ops
from pijit.ir.graph import NO_ORIGIN, Attrs, Graph, Node, OpDef
from pijit.ir.symbolic import Dim, product, static_all
from pijit.ir.types import DType, Shape, TensorType, is_supported

MAX_CONSTANT_SIZE = 4096


class Unsupported(Exception):
    """The operation has no exact form in a graph. If ``invalid``, NumPy refuses it too."""

    def __init__(self, message: str, invalid: bool = False) -> None:
        super().__init__(message)
        self.invalid = invalid


@dataclass(eq=False, slots=True)
class Storage:
    """Memory that tensors share. ``latest`` moves on with each write."""

    first: Node
    latest: Node

    @property
    def is_input(self) -> bool:
        return self.first.op is ops.INPUT

    @property
    def is_written(self) -> bool:
        return self.latest is not self.first


@dataclass(eq=False, slots=True)
class Tensor:
    """An array or NumPy scalar under construction. A view sees later writes to its base."""

    type: TensorType
    storage: Storage
    view: tuple[Tensor, OpDef, Attrs] | None = None
    writable: bool = True
    node: Node | None = field(default=None, repr=False)
    """The latest node made for this view. It is stale once the storage is written."""

    @property
    def dtype(self) -> DType:
        return self.type.dtype

    @property
    def shape(self) -> tuple[int, ...]:
        return static_all(self.type.shape)

    @property
    def ndim(self) -> int:
        return self.type.rank


@dataclass(frozen=True, slots=True)
class LateScalar:
    """A Python scalar whose value arrives with each call. ``bind`` makes it an input."""

    type: type
    bind: Callable[[DType], Tensor]


class Emitter:
    """Appends nodes to a graph and infers each type at once. New nodes point at ``origin``."""

    def __init__(self, name: str = "graph") -> None:
        self.name = name
        self.origin = NO_ORIGIN
        self.inputs: list[Node] = []
        self.nodes: list[Node] = []
        self.before_write: Callable[[Storage], None] = lambda storage: None
        self._written: dict[Storage, None] = {}

    @property
    def node_count(self) -> int:
        return len(self.inputs) + len(self.nodes)

    def _append(self, op: OpDef, inputs: Sequence[Node], attrs: Attrs, type: TensorType) -> Node:
        if not is_supported(type.dtype):
            raise Unsupported(f"graphs do not hold {type.dtype} values")
        if 0 in type.shape:
            raise Unsupported("graphs do not hold empty arrays")
        node = Node(self.node_count, op, tuple(inputs), attrs, type, self.origin)
        (self.inputs if op is ops.INPUT else self.nodes).append(node)
        return node

    def input(self, name: str, type: TensorType) -> Tensor:
        node = self._append(ops.INPUT, (), {"name": name}, type)
        return Tensor(type, Storage(node, node))

    def read(self, tensor: Tensor) -> Node:
        """The node that holds ``tensor`` now. A view gets its node when it is first used."""
        stale: list[Tensor] = []
        latest = tensor.storage.latest
        while tensor.view and (tensor.node is None or tensor.node.root is not latest):
            stale.append(tensor)
            tensor = tensor.view[0]
        node = tensor.node or latest
        for tensor in reversed(stale):
            assert tensor.view is not None
            node = tensor.node = self._append(tensor.view[1], [node], tensor.view[2], tensor.type)
        return node

    def emit(
        self,
        op: OpDef,
        *operands: Tensor,
        order: Sequence[int] | None = None,
        scalar: bool = True,
        **attrs: Any,
    ) -> Tensor:
        """A result in new storage. As with a ufunc, rank 0 gives a scalar unless told not to."""
        result = _infer(op, operands, attrs)
        if order is not None:
            result = TensorType.dense(result.dtype, result.shape, order)
        if scalar and not result.shape:
            result = TensorType(result.dtype, (), (), scalar=True)
        node = self._append(op, [self.read(operand) for operand in operands], attrs, result)
        return Tensor(result, Storage(node, node))

    def view(self, op: OpDef, base: Tensor, **attrs: Any) -> Tensor:
        if base.type.scalar and op is not ops.BROADCAST:
            base = self.copy(base)  # A scalar is immutable, so its "view" is a new array.
        result = _infer(op, [base], attrs)
        if 0 in result.shape:
            raise Unsupported("graphs do not hold empty arrays")
        writable = base.writable and op is not ops.BROADCAST
        return Tensor(result, base.storage, (base, op, attrs), writable)

    def write(self, target: Tensor, value: Tensor) -> None:
        """Store ``value``, cast and broadcast, as if all of it had been read first."""
        if target.type.scalar or not target.writable:
            raise Unsupported("the target is read-only", invalid=True)
        extra = max(value.ndim - target.ndim, 0)
        if extra and value.shape[:extra] == (1,) * extra:
            value = self.reshape(value, value.shape[extra:])
        _infer(ops.BROADCAST, [value], {"shape": target.shape})
        self.before_write(target.storage)
        value = self.cast(value, target.dtype)
        if value.storage is target.storage:
            value = self.copy(value)
        storage = target.storage
        operands = [self.read(target), self.read(value)]
        storage.latest = self._append(ops.WRITE, operands, {}, storage.first.type)
        self._written[storage] = None

    def constant(self, value: Any, dtype: DType | None = None) -> Tensor:
        """A constant operand. Copy it before writing to it or returning it."""
        if type(value) in (int, float) and value:  # A zero's sign is not part of its hash.
            attrs, result = _number(value, dtype)
        else:
            attrs, result = _constant(value, dtype)
        node = self._append(ops.CONST, (), attrs, result)
        return Tensor(result, Storage(node, node))

    def tensor(self, operand: Any, dtype: DType | None = None) -> Tensor:
        """Any operand as a tensor, in ``dtype`` if that is given."""
        if type(operand) is Tensor:
            return operand if dtype is None else self.cast(operand, dtype)
        if isinstance(operand, LateScalar):
            return operand.bind(np.dtype(operand.type) if dtype is None else dtype)
        if type(operand) in (bool, int, float):
            return self.constant(operand, dtype)
        _require_numbers(operand)
        return self.tensor(self.constant(operand), dtype)

    def cast(self, x: Tensor, dtype: DType) -> Tensor:
        """An operand in another dtype. One that is broadcast stays so, as layouts depend on it."""
        if x.dtype == dtype:
            return x
        core = tuple(n if stride else 1 for n, stride in zip(x.shape, x.type.strides, strict=True))
        if core == x.shape:
            return self.emit(ops.CAST, x, dtype=dtype)
        part = self.view(ops.SLICE, x, starts=(0,) * x.ndim, steps=(1,) * x.ndim, shape=core)
        return self.view(ops.BROADCAST, self.emit(ops.CAST, part, dtype=dtype), shape=x.shape)

    def copy(self, x: Tensor, order: str = "K", dtype: DType | None = None) -> Tensor:
        """A new array, even for rank 0, laid out as NumPy's ``order`` argument says."""
        if order not in ("C", "F", "A", "K"):
            raise Unsupported(f"unknown order {order!r}")
        axes = layout.copy_order(x.type, order)
        if dtype is None or dtype == x.dtype:
            return self.emit(ops.COPY, x, order=axes, scalar=False)
        return self.emit(ops.CAST, x, order=axes, scalar=False, dtype=dtype)

    def fill(self, shape: Shape, value: Tensor, order: Sequence[int] | None = None) -> Tensor:
        spread = self.view(ops.BROADCAST, value, shape=shape)
        return self.emit(ops.COPY, spread, order=order or range(len(shape)), scalar=False)

    def reshape(self, x: Tensor, shape: Sequence[Dim]) -> Tensor:
        """A view if the strides allow one, as in NumPy, and otherwise a view of a copy."""
        if x.type.size == product(shape) and layout.reshaped_strides(x.type, tuple(shape)) is None:
            x = self.copy(x, "C")
        return self.view(ops.RESHAPE, x, shape=tuple(shape))

    def finish(self, results: Sequence[Storage]) -> Graph:
        """The graph that returns ``results``, then each input that has been written."""
        written = [s for s in self._written if s.is_input and s not in results]
        outputs = tuple(storage.latest for storage in [*results, *written])
        return Graph(self.name, tuple(self.inputs), tuple(self.nodes), outputs)


def _constant(value: Any, dtype: DType | None) -> tuple[Attrs, TensorType]:
    try:
        with np.errstate(all="ignore"):
            array = np.array(value, dtype)
    except (OverflowError, TypeError, ValueError) as error:
        raise Unsupported(str(error)) from None
    if not is_supported(array.dtype) or array.size > MAX_CONSTANT_SIZE:
        raise Unsupported(f"graphs do not hold a constant of {array.size} {array.dtype} values")
    result = TensorType.dense(array.dtype, array.shape)
    return ops.const_attrs(array), replace(result, scalar=not array.ndim)


_number = lru_cache(1024, typed=True)(_constant)


def _infer(op: OpDef, operands: Sequence[Tensor], attrs: Attrs) -> TensorType:
    types = tuple([operand.type for operand in operands])
    try:
        return _infer_cached(op, types, *attrs.items())
    except IRError as error:
        raise Unsupported(f"{op.name}: {error}", invalid=True) from None


@lru_cache(1024)
def _infer_cached(op: OpDef, types: tuple[TensorType, ...], *attrs: tuple[str, Any]) -> TensorType:
    assert op.infer is not None
    return op.infer(types, dict(attrs))


def _require_numbers(operand: Any) -> None:
    if type(operand) in (list, tuple, range):
        if len(operand) > MAX_CONSTANT_SIZE:
            raise Unsupported(f"a sequence of {len(operand)} items is too long to be a constant")
        for item in operand:
            _require_numbers(item)
    elif type(operand) not in (bool, int, float) and not isinstance(operand, np.generic):
        kind = "computed value" if isinstance(operand, Tensor | LateScalar) else None
        raise Unsupported(f"a {kind or type(operand).__name__} cannot be part of a constant")
