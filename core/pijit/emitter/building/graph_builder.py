"""The emitter's core: mutable arrays and views on one side, SSA nodes on the other."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from itertools import takewhile
from typing import Any

import numpy as np
from msgspec.structs import replace

from pijit.emitter.building.sizes import LARGEST_SYMBOL, Sizes
from pijit.emitter.building.tensor import LateScalar, Region, Retired, Storage, Tensor, Unsupported
from pijit.errors import IRError
from pijit.ir import layout, ops
from pijit.ir.graph import NO_ORIGIN, Attrs, Graph, Node, OpDef, OpKind
from pijit.ir.printer import format_attrs
from pijit.ir.signature import input_symbols
from pijit.ir.symbolic import Dim, Sym, name_of, symbols_in
from pijit.ir.types import (
    FLOAT64,
    INT64,
    NOTHING,
    PYTHON_DTYPES,
    DType,
    Shape,
    TensorType,
    is_supported,
)

__all__ = ["GraphBuilder", "LateScalar", "Storage", "Tensor", "Unsupported"]

MAX_CONSTANT_SIZE = 4096
FINGERPRINT_DEPTH = 8
MAX_RANK = 32
MAX_SIZE = 2**36
"""NumPy is likely to refuse a larger array, which a graph might never make."""


class GraphBuilder:
    """Appends nodes to a graph and infers each type at once. New nodes point at ``origin``."""

    def __init__(self, name: str = "graph") -> None:
        self.name = name
        self.origin = NO_ORIGIN
        self.node_count = 0
        self.top = self.region = Region()
        self.sizes = Sizes(lambda: self.region)
        self.retired: set[Tensor] = set()
        self.before_write: Callable[[Storage], None] = lambda storage: None
        self.note_change: Callable[[Storage], None] = lambda storage: None
        """Called when a storage's ``latest`` moves."""
        self._inputs: list[Storage] = []
        self._prologue: list[Node] = []

    # Nodes and regions

    def node(self, op: OpDef, inputs: Sequence[Node], attrs: Attrs, type: TensorType) -> Node:
        """Make a node that is not yet part of any region."""
        self.node_count += 1
        return Node(self.node_count - 1, op, tuple(inputs), attrs, type, self.origin)

    def append(self, op: OpDef, inputs: Sequence[Node], attrs: Attrs, type: TensorType) -> Node:
        """Make a node at the end of the current region."""
        if type is not NOTHING and not is_supported(type.dtype):
            raise Unsupported(f"graphs do not hold {type.dtype} values")
        self.region.nodes.append(node := self.node(op, inputs, attrs, type))
        return node

    def owning(self, node: Node) -> Tensor:
        """Return the tensor of a node that makes new storage."""
        return Tensor(node.type, Storage(node, node, self.region))

    def advance(self, storage: Storage, version: Node) -> None:
        """Make ``version`` the storage's latest, noting the earlier one if it is from outside."""
        if storage.region is not self.region:
            self.region.other_versions.setdefault(storage, storage.latest)
        storage.latest = version
        self.note_change(storage)

    def retire(self, tensors: set[Tensor]) -> None:
        """Forbid any further use of these tensors, whose memory may have been swapped."""
        self.region.retired |= tensors - self.retired
        self.retired |= tensors

    @contextmanager
    def inside(self, region: Region) -> Iterator[None]:
        """Emit into a child of the current region. What it does is unseen until it is attached."""
        assert region.parent is self.region
        outer = self.region
        self._cross(region, region)
        try:
            yield
        finally:
            self._cross(region, outer)

    @contextmanager
    def outside(self, region: Region) -> Iterator[None]:
        """Emit at the end of a region around the current one, so ahead of all that are open."""
        left = list(takewhile(lambda each: each is not region, self.region.enclosing()))
        for each in left:
            self._cross(each, each.parent or region)
        try:
            yield
        finally:
            for each in reversed(left):
                self._cross(each, each)

    def _cross(self, region: Region, to: Region) -> None:
        """Enter or leave a region, which swaps the versions of what it writes."""
        self.region = to
        for storage, other in region.other_versions.items():
            region.other_versions[storage], storage.latest = storage.latest, other
            self.note_change(storage)
        self.retired ^= region.retired

    def input(self, name: str, type: TensorType) -> Tensor:
        if not is_supported(type.dtype):
            raise Unsupported(f"graphs do not hold {type.dtype} values")
        for symbol, origin in input_symbols([type]).items():
            self.sizes.declare(symbol, -LARGEST_SYMBOL if origin.is_stride else 0)
        node = self.node(ops.INPUT, (), {"name": name}, type)
        self._inputs.append(Storage(node, node, self.top))
        return Tensor(type, self._inputs[-1])

    def input_size(self, source: Tensor, hint: int, least: int = -LARGEST_SYMBOL) -> Sym:
        """Return a new symbol for an input that is one int64, and is ``hint`` on this call."""
        size = self.sizes.new("s", least, hint=hint)
        attrs = {"symbol": name_of(size)}
        node = self.node(ops.EXTRACT, [source.storage.first], attrs, NOTHING)
        if node.origin == NO_ORIGIN:  # A resumed loop's position is read before the loop's step.
            node.origin = 0
        self._prologue.append(node)
        return size

    def finish(self, results: Sequence[Storage]) -> Graph:
        """Return the graph, whose outputs are ``results`` and then each written input."""
        written = [s for s in self._inputs if s.is_written and s not in results]
        outputs = tuple(storage.latest for storage in [*results, *written])
        inputs = tuple(storage.first for storage in self._inputs)
        return Graph(self.name, inputs, (*self._prologue, *self.top.nodes), outputs)

    # Values

    def read(self, tensor: Tensor) -> Node:
        """Return the node that holds ``tensor`` now. A view gets its node when first used."""
        if self.retired and tensor.base in self.retired:
            raise Retired(tensor.base)
        stale: list[Tensor] = []
        node = latest = tensor.storage.latest
        while tensor.view:
            if (
                tensor.cached
                and tensor.cached[0] is self.region
                and tensor.cached[1].root is latest
            ):
                node = tensor.cached[1]
                break
            stale.append(tensor)
            tensor = tensor.view[0]
        for tensor in reversed(stale):
            assert tensor.view is not None
            node = self.append(tensor.view[1], [node], tensor.view[2], tensor.type)
            tensor.cached = (self.region, node)
        return node

    def is_settled(self, x: Tensor) -> bool:
        """Return whether its latest node tells its value. A loop may yet write an outer array."""
        for region in self.region.enclosing():
            if region is x.storage.region:
                break
            if region.is_loop:
                return x.type.scalar
        return True

    def emit(
        self,
        op: OpDef,
        *operands: Tensor,
        order: Sequence[int] | None = None,
        scalar: bool = True,
        python: bool = False,
        **attrs: Any,
    ) -> Tensor:
        """Append an op with a result in new storage.

        As with a ufunc, rank 0 gives a scalar unless ``scalar`` is false, and with ``python`` a
        Python number. ``order`` has the result's axes in memory order, slowest first.
        """
        try:
            result = _infer(op, operands, attrs)
        except Unsupported:
            if op.kind is not OpKind.ELEMENTWISE or not any(symbols_in(x.shape) for x in operands):
                raise
            operands = tuple(self.match_shapes(*operands))
            result = _infer(op, operands, attrs)
        if order is not None:
            result = TensorType.dense(result.dtype, result.shape, order)
        if scalar and not result.shape:
            result = TensorType(result.dtype, (), (), True, python)
        return self.owning(self.append(op, [self.read(x) for x in operands], attrs, result))

    def view(self, op: OpDef, base: Tensor, **attrs: Any) -> Tensor:
        """Return a view of ``base``. No node is made until it is used."""
        if base.type.scalar and op is not ops.BROADCAST:
            base = self.copy(base)  # A scalar is immutable, so its "view" is a new array.
        result = _infer(op, [base], attrs)
        writable = base.writable and op is not ops.BROADCAST
        return Tensor(result, base.storage, (base, op, attrs), writable)

    def constant(self, value: Any, dtype: DType | None = None) -> Tensor:
        """Return a constant operand. Copy it before writing to it or returning it."""
        is_hashable = type(value) is int or (type(value) is float and value)  # Not so -0.0.
        try:
            attrs, result = (_cached_constant if is_hashable else _constant)(value, dtype)
        except FloatingPointError:  # NumPy warns of this cast on each call.
            assert dtype is not None
            wide = np.dtype(complex if dtype.kind == "c" else float)
            return self.cast(self.constant(value, None if dtype.kind in "iu" else wide), dtype)
        return self.owning(self.append(ops.CONST, (), attrs, result))

    def tensor(self, operand: Any, dtype: DType | None = None) -> Tensor:
        """Convert any operand to a tensor that is not a Python number, in ``dtype`` if given."""
        if type(operand) is Tensor:
            if operand.type.python:
                return self._from_python(operand, dtype)
            return operand if dtype is None else self.cast(operand, dtype)
        if isinstance(operand, LateScalar):
            return operand.bind(np.dtype(operand.type) if dtype is None else dtype)
        if type(operand) in PYTHON_DTYPES:
            return self.constant(operand, dtype)
        if type(operand) is Sym:
            if dtype is None or dtype.kind not in "iu":
                return self.tensor(self.emit(ops.SCALAR, value=operand, python=True), dtype)
            limits, that = np.iinfo(dtype), f"a Python int fits in {dtype}"
            self.require(operand - max(limits.min, -(2**62)), that)
            self.require(min(limits.max, 2**62) - operand, that)
            return self.cast(self.emit(ops.SCALAR, value=operand), dtype)
        _require_numbers(operand)
        return self.tensor(self.constant(operand), dtype)

    def _from_python(self, number: Tensor, dtype: DType | None) -> Tensor:
        """Convert a Python number. Unlike a cast, this refuses a value that does not fit."""
        x = Tensor(replace(number.type, python=False), number.storage)
        if dtype is None or dtype == x.dtype or x.dtype.kind == "b":
            return x if dtype is None else self.cast(x, dtype)
        if x.dtype.kind == "c" and dtype.kind not in "bc":
            raise Unsupported(f"a complex number cannot become {dtype}", invalid=True)
        if dtype.kind in "iu":
            self.check_fits(x, dtype)
        return self.cast(
            self.cast(x, FLOAT64) if x.dtype == INT64 and dtype.kind in "fc" else x, dtype
        )

    def cast(self, x: Tensor, dtype: DType) -> Tensor:
        """Convert to another dtype. A broadcast operand stays so, since layouts depend on it."""
        if x.dtype == dtype:
            return x
        core = tuple(n if stride else 1 for n, stride in zip(x.shape, x.type.strides, strict=True))
        if core == x.shape or not self.sizes.proves(x.type.size - 1):
            return self.emit(ops.CAST, x, dtype=dtype)
        part = self.view(ops.SLICE, x, starts=(0,) * x.ndim, steps=(1,) * x.ndim, shape=core)
        return self.view(ops.BROADCAST, self.emit(ops.CAST, part, dtype=dtype), shape=x.shape)

    def copy(self, x: Tensor, order: str = "K", dtype: DType | None = None) -> Tensor:
        """Return a new array, even for rank 0, laid out as NumPy's ``order`` argument says."""
        if order not in ("C", "F", "A", "K"):
            raise Unsupported(f"unknown order {order!r}")
        axes = layout.copy_order(x.type, order)
        if dtype is None or dtype == x.dtype:
            return self.emit(ops.COPY, x, order=axes, scalar=False)
        return self.emit(ops.CAST, x, order=axes, scalar=False, dtype=dtype)

    def fill(self, shape: Shape, value: Tensor, order: Sequence[int] | None = None) -> Tensor:
        """Return a new array of ``shape`` that holds ``value``, broadcast."""
        spread = self.view(ops.BROADCAST, self.fit(value, shape), shape=shape)
        return self.emit(ops.COPY, spread, order=order or range(len(shape)), scalar=False)

    # Shapes that must match

    def conform(self, x: Tensor, shape: Shape) -> Tensor:
        """Return ``x`` with its sizes spelled as in ``shape``, and require that they are equal."""
        if x.shape == shape:
            return x
        if x.ndim != len(shape):
            raise Unsupported(f"shape {x.shape} is not {shape}", invalid=True)
        for own, wanted in zip(x.shape, shape, strict=True):
            self.require_equal(own, wanted, "two arrays' sizes match")
        if all((own == 1) == (wanted == 1) for own, wanted in zip(x.shape, shape, strict=True)):
            return self.view(ops.CONFORM, x, shape=shape)
        return self.view(ops.SLICE, x, starts=(0,) * x.ndim, steps=(1,) * x.ndim, shape=shape)

    def _is_broadcast(self, size: Dim, wanted: Dim) -> bool:
        """Return whether ``size`` is a 1 to repeat. An unbacked size is taken not to be."""
        if size == 1 or size == wanted:
            return size == 1
        return not self.sizes.equal(size, wanted) and bool(self.sizes.equal(size, 1))

    def fit(self, x: Tensor, shape: Shape) -> Tensor:
        """Return ``x`` with each size either 1 or exactly that of ``shape``, to broadcast to it."""
        if x.ndim > len(shape):
            raise Unsupported(f"shape {x.shape} does not broadcast to {shape}", invalid=True)
        pairs = zip(x.shape, shape[len(shape) - x.ndim :], strict=True)
        return self.conform(x, tuple(1 if self._is_broadcast(*pair) else pair[1] for pair in pairs))

    def broadcast_shapes(self, shapes: Sequence[Shape]) -> Shape:
        """Return the shape that these broadcast to. ``fit`` must then confirm each operand."""
        result: list[Dim] = [1] * max(map(len, shapes))
        for shape in shapes:
            for axis, size in enumerate(shape, len(result) - len(shape)):
                if self._is_broadcast(size, result[axis]):
                    continue
                if self._is_broadcast(result[axis], size) or isinstance(size, int):
                    result[axis] = size
        return tuple(result)

    def match_shapes(self, *operands: Tensor) -> list[Tensor]:
        """Respell the operands' sizes so that inference can see that they broadcast."""
        shape = self.broadcast_shapes([x.shape for x in operands])
        return [self.fit(x, shape) for x in operands]

    # Writes

    def _store(self, op: OpDef, target: Tensor, *operands: Tensor, **attrs: Any) -> None:
        """Append a write, first copying any operand that lives in the target's storage."""
        storage = target.storage
        self.before_write(storage)
        apart = [self.copy(x) if x.storage is storage else x for x in operands]
        inputs = [self.read(x) for x in (target, *apart)]
        self.advance(storage, self.append(op, inputs, attrs, storage.first.type))

    def _assignable(self, target: Tensor, value: Tensor, shape: Shape) -> Tensor:
        """Check that ``target`` is writable, and return ``value`` ready to store in ``shape``."""
        if target.type.scalar or not target.writable:
            raise Unsupported("the target is read-only", invalid=True)
        if _may_overlap_itself(target):
            raise Unsupported("elements of the target may share memory")
        value = self.drop_leading_axes(value, len(shape))
        return self.fit(self.cast(value, target.dtype), shape)

    def drop_leading_axes(self, x: Tensor, rank: int) -> Tensor:
        """Return ``x`` with at most ``rank`` axes. Those that go must have size 1."""
        if (extra := x.ndim - rank) <= 0:
            return x
        x = self.conform(x, (1,) * extra + x.shape[extra:])
        return self.view(ops.RESHAPE, x, shape=x.shape[extra:])

    def write(self, target: Tensor, value: Tensor) -> None:
        """Store ``value``, cast and broadcast, as if all of it had been read first."""
        self._store(ops.WRITE, target, self._assignable(target, value, target.shape))

    def write_where(self, target: Tensor, value: Tensor, mask: Tensor) -> None:
        """Store ``value`` where ``mask`` is true. Both must already fit the target."""
        if self._may_be_shared(target.storage):
            self._store(ops.WRITE, target, self._assignable(target, value, target.shape), mask)
        else:  # A select can be forwarded to later reads, and needs no masked store of the CPU.
            self.write(target, self.emit(ops.WHERE, mask, value, target))

    def _may_be_shared(self, storage: Storage) -> bool:
        """Return whether a storage may be the caller's memory, which other threads can see."""
        if storage.is_input or storage.is_exchanged:
            return True
        # A loop that is still open may yet swap it with an input.
        return storage.region is self.top and any(x.is_loop for x in self.region.enclosing())

    def scatter(
        self, target: Tensor, value: Tensor, indices: Sequence[Tensor], combine: str = ""
    ) -> None:
        """Store at ``indices``: an int64 tensor for each leading axis, checked to be in range."""
        indices = self.match_shapes(*indices)
        shape = self.broadcast_shapes([x.shape for x in indices]) + target.shape[len(indices) :]
        value = self._assignable(target, value, shape)
        attrs = {"combine": combine} if combine else {}
        self._store(ops.SCATTER, target, value, *indices, **attrs)

    def place(self, target: Tensor, value: Tensor, mask: Tensor) -> None:
        """Do ``target[mask] = value``, for a mask over the leading axes."""
        mask, rest = self.conform(mask, target.shape[: mask.ndim]), target.shape[mask.ndim :]
        is_repeated = value.ndim <= len(rest) or value.shape[-len(rest) - 1] == 1
        shape = (1 if is_repeated else self.count(mask), *rest)
        self._store(ops.PLACE, target, self._assignable(target, value, shape), mask)

    def compress(self, x: Tensor, mask: Tensor) -> Tensor:
        """Return ``x[mask]``, for a mask over the leading axes."""
        mask = self.conform(mask, x.shape[: mask.ndim])
        return self.emit(ops.COMPRESS, x, mask, count=self.count(mask))

    # What is known only when the graph runs

    def check(self, condition: Tensor, that: str) -> None:
        """Test that all of ``condition`` is true. If it is not, the call runs as plain Python."""
        if condition.ndim:
            axes = tuple(range(condition.ndim))
            condition = self.emit(ops.REDUCE_MIN, condition, axes=axes, keepdims=False)
        self.append(ops.CHECK, [self.read(condition)], {"that": that}, NOTHING)

    def check_fits(self, x: Tensor, dtype: DType) -> None:
        """Test that the integer ``dtype`` holds each value, with any fraction dropped."""
        limits, that = np.iinfo(dtype), f"a number fits in {dtype}"
        if x.dtype.kind == "f":
            x = self.emit(ops.OPS["trunc"], self.cast(x, FLOAT64))
            bounds = [("ge", float(limits.min)), ("lt", float(limits.max + 1))]
        else:
            own, bounds = np.iinfo(x.dtype), []
            if own.min < limits.min:
                bounds.append(("ge", limits.min))
            if own.max > limits.max:
                bounds.append(("le", limits.max))
        for relation, bound in bounds:
            self.check(self.emit(ops.OPS[relation], x, self.constant(bound, x.dtype)), that)

    def require(self, dim: Dim, that: str, invalid: bool = True) -> None:
        """Ensure that ``dim >= 0``: by proof, by a guard or by a test in the graph.

        Pass ``invalid=False`` if NumPy would carry on where it does not.
        """
        holds = self.sizes.decide(dim)
        if holds is None:
            self.append(ops.ASSUME, (), {"at_least_zero": dim, "that": that}, NOTHING)
            self.sizes.learn(dim)
        elif not holds:
            raise Unsupported(f"it is not so that {that}", invalid)

    def require_equal(self, left: Dim, right: Dim, that: str) -> None:
        same = self.sizes.equal(left, right)
        if same is None:
            self.require(left - right, that)
            self.require(right - left, that)
        elif not same:
            raise Unsupported(f"it is not so that {that}: {left} and {right}", invalid=True)

    def extract(self, x: Tensor, bounds: tuple[Dim, Dim] | None = None) -> Dim:
        """Read one integer into a symbol, for a size or an index. ``bounds`` are known to hold."""
        node = self.read(x)
        if node.op is ops.SCALAR or (node.op is ops.CONST and abs(node.attrs["value"]) < 2**62):
            known: Dim = node.attrs["value"]
            return known
        key = _fingerprint(node, FINGERPRINT_DEPTH)
        for region in self.region.enclosing():
            if (found := region.extracted.get(key)) is not None:
                return found
            if region.is_loop:  # Its body may yet write to an array, but never to a scalar.
                key = node if x.type.scalar else None
        if x.dtype.kind == "u" and x.dtype.itemsize == 8:
            self.check_fits(x, INT64)
        wide = self.read(self.cast(x, INT64))
        unknown = self.sizes.new("u", *(bounds or (-LARGEST_SYMBOL, LARGEST_SYMBOL)))
        self.append(ops.EXTRACT, [wide], {"symbol": name_of(unknown)}, NOTHING)
        self.region.symbols |= symbols_in(unknown)
        self.region.extracted[node] = unknown
        self.region.extracted[_fingerprint(node, FINGERPRINT_DEPTH)] = unknown
        if bounds is None and x.dtype.itemsize > 2:
            for room in (unknown + LARGEST_SYMBOL, LARGEST_SYMBOL - unknown):
                attrs = {"at_least_zero": room, "that": "an index or a size is below 2**31"}
                self.append(ops.ASSUME, (), attrs, NOTHING)
        return unknown

    def count(self, mask: Tensor) -> Dim:
        """Return the number of true values, as a size."""
        axes = tuple(range(mask.ndim))
        total = self.emit(ops.REDUCE_SUM, self.cast(mask, INT64), axes=axes, keepdims=False)
        return self.extract(total, (0, mask.type.size))

    def call_host(
        self,
        call: str,
        operands: Sequence[Tensor],
        types: Sequence[TensorType],
        new: Sequence[Sym],
        why: str = "",
    ) -> list[Tensor]:
        """Append a host op. ``new`` are the fresh symbols that stand alone in ``types``."""
        names = tuple(str(name_of(size)) for size in new)
        attrs: dict[str, Any] = {"call": call}
        if names:
            attrs["symbols"] = names
        if why:
            attrs["why"] = why
        owner = self.append(ops.HOST, [self.read(x) for x in operands], attrs, NOTHING)
        self.region.symbols.update(names)
        results = (self.append(ops.RESULT, [owner], {"index": i}, t) for i, t in enumerate(types))
        return [self.owning(result) for result in results]


def _may_overlap_itself(x: Tensor) -> bool:
    """Return whether it is a view whose axes do not each walk along axes of their own."""
    while x.view and not x.has_distinct_elements:
        base, op, attrs = x.view
        if op is ops.WALK:
            moves = [move for move, n in zip(attrs["moves"], x.shape, strict=True) if n != 1]
            is_shared = any(sum(map(bool, steps)) > 1 for steps in zip(*moves, strict=True))
            if is_shared or not all(map(any, moves)):
                return True
        x = base
    return False


def _fingerprint(node: Node, depth: int) -> Any:
    """Return a key that is equal only for nodes that are sure to hold equal values."""
    if not depth or node.op.infer is None or node.op in (ops.EMPTY, ops.LOG):
        return node
    operands = tuple([_fingerprint(operand, depth - 1) for operand in node.inputs])
    return node.op, format_attrs(node.attrs), node.type.dtype, node.type.shape, operands


def _constant(value: Any, dtype: DType | None) -> tuple[Attrs, TensorType]:
    try:
        with np.errstate(all="raise", under="ignore"):
            array = np.array(value, dtype)
    except (OverflowError, TypeError, ValueError) as error:
        raise Unsupported(str(error)) from None
    if not is_supported(array.dtype) or array.size > MAX_CONSTANT_SIZE:
        raise Unsupported(f"graphs do not hold a constant of {array.size} {array.dtype} values")
    result = TensorType.dense(array.dtype, array.shape)
    return ops.const_attrs(array), replace(result, scalar=not array.ndim)


_cached_constant = lru_cache(1024, typed=True)(_constant)


def _infer(op: OpDef, operands: Sequence[Tensor], attrs: Attrs) -> TensorType:
    types = tuple([operand.type for operand in operands])
    try:
        return _infer_cached(op, types, *attrs.items())
    except IRError as error:
        raise Unsupported(f"{op.name}: {error}", invalid=True) from None


@lru_cache(1024)
def _infer_cached(op: OpDef, types: tuple[TensorType, ...], *attrs: tuple[str, Any]) -> TensorType:
    assert op.infer is not None
    result = op.infer(types, dict(attrs))
    if result.rank > MAX_RANK:
        raise Unsupported(f"graphs do not hold arrays of more than {MAX_RANK} dimensions")
    if op.kind is not OpKind.VIEW and isinstance(result.size, int) and result.size > MAX_SIZE:
        raise Unsupported(f"an array of {result.size} elements is too large for a graph")
    return result


def _require_numbers(operand: Any) -> None:
    if type(operand) in (list, tuple, range):
        if len(operand) > MAX_CONSTANT_SIZE:
            raise Unsupported(f"a sequence of {len(operand)} items is too long to be a constant")
        for item in operand:
            _require_numbers(item)
    elif type(operand) not in PYTHON_DTYPES and not isinstance(operand, np.generic):
        kind = "computed value" if isinstance(operand, Tensor | LateScalar | Sym) else None
        raise Unsupported(f"a {kind or type(operand).__name__} cannot be part of a constant")
