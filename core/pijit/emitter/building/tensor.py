"""The emitter's values: tensors, the storage that they share, and the regions they are made in."""

from __future__ import annotations

import dataclasses
import operator
from collections.abc import Callable, Iterator
from typing import Any

from msgspec import Struct, field

from pijit.ir import ops
from pijit.ir.graph import Attrs, Node, OpDef
from pijit.ir.symbolic import Dim
from pijit.ir.types import DType, Shape, TensorType


class Unsupported(Exception):
    """Raised for what has no exact form in a graph. If ``invalid``, NumPy refuses it too."""

    def __init__(self, message: str, invalid: bool = False) -> None:
        super().__init__(message)
        self.invalid = invalid


class OrderNotCompiled(Unsupported):
    """Raised where compiled code cannot round as NumPy does. The host op records the message."""


class Retired(Unsupported):
    """Raised when a tensor is used after a loop may have swapped its memory for another's."""

    def __init__(self, tensor: Tensor) -> None:
        super().__init__("an array that is swapped with another is also used under a third name")
        self.tensor = tensor


class Region(Struct, eq=False):
    """The nodes of a graph, of one arm of a branch or of a loop's body, while they are emitted."""

    parent: Region | None = None
    is_loop: bool = False
    trips: Dim | None = None
    """For a loop's body, how many trips it is expected to have, where that is known."""
    runs_to_end: bool = False
    """Whether it is the body of a finished ``for`` that has no ``break``."""
    nodes: list[Node] = field(default_factory=list)
    other_versions: dict[Storage, Node] = field(default_factory=dict)
    """For storage from outside that the region writes: while the region is entered, the version
    before it, and otherwise the version at its end."""
    retired: set[Tensor] = field(default_factory=set)
    """The tensors that must not be used after the region, since it swaps their memory."""
    symbols: set[str] = field(default_factory=set)
    facts: dict[Dim, int] = field(default_factory=dict)
    """The least value of some expressions."""
    extracted: dict[Any, Dim] = field(default_factory=dict)
    """The symbol that has been read from each node, so that equal values share one."""
    owner: tuple[Node, int] | None = None
    """Once it is in the graph, its branch or loop, and its place among that one's regions."""
    operate: Callable[..., Tensor] | None = None
    """Applies a Python operator. Only the top region of a graph that is built by hand has one."""

    @property
    def top(self) -> Region:
        return self if self.parent is None else self.parent.top

    def enclosing(self) -> Iterator[Region]:
        """Yield this region, and then each one around it."""
        region: Region | None = self
        while region is not None:
            yield region
            region = region.parent


class Storage(Struct, eq=False):
    """Memory that tensors share. ``latest`` moves on with each write."""

    first: Node
    latest: Node
    region: Region
    is_exchanged: bool = False
    """Whether it may come to hold the memory of another storage."""

    @property
    def is_input(self) -> bool:
        return self.first.op is ops.INPUT

    @property
    def is_written(self) -> bool:
        return self.latest is not self.first


def _operator(function: Callable[..., Any], reflected: bool = False) -> Callable[..., Any]:
    def apply(*operands: Any) -> Any:
        if (operate := operands[0].storage.region.top.operate) is None:
            return NotImplemented
        return operate(function, *(operands[::-1] if reflected else operands))

    return apply


@dataclasses.dataclass(eq=False, slots=True)
class Tensor:
    """An array or a scalar under construction. A view sees later writes to its base."""

    type: TensorType
    storage: Storage
    view: tuple[Tensor, OpDef, Attrs] | None = None
    writable: bool = True
    cached: tuple[Region, Node] | None = dataclasses.field(default=None, repr=False)
    """The latest node made for this view. It is stale once the storage is written."""
    has_distinct_elements: bool = False
    """Whether guards ensure that no two elements share an address, whatever it is a view of."""

    __array_ufunc__ = None  # Has NumPy's scalars leave an operator to the tensor.
    __add__, __radd__ = _operator(operator.add), _operator(operator.add, reflected=True)
    __sub__, __rsub__ = _operator(operator.sub), _operator(operator.sub, reflected=True)
    __mul__, __rmul__ = _operator(operator.mul), _operator(operator.mul, reflected=True)
    __truediv__ = _operator(operator.truediv)
    __rtruediv__ = _operator(operator.truediv, reflected=True)
    __matmul__, __neg__ = _operator(operator.matmul), _operator(operator.neg)

    def __bool__(self) -> bool:
        if self.storage.region.top.operate is not None:
            raise Unsupported(
                "a tensor has no value until the graph runs: use conditional or select"
            )
        return True

    @property
    def dtype(self) -> DType:
        return self.type.dtype

    @property
    def shape(self) -> Shape:
        return self.type.shape

    @property
    def ndim(self) -> int:
        return self.type.rank

    @property
    def base(self) -> Tensor:
        """The tensor under all the views."""
        tensor = self
        while tensor.view:
            tensor = tensor.view[0]
        return tensor


class LateScalar(Struct, frozen=True):
    """A Python number whose value arrives with each call."""

    type: type
    bind: Callable[[DType], Tensor]
    """Makes it an input of the graph."""
    dim: Callable[[], Dim]
    """Makes an int a symbolic size."""
    pin: Callable[[], Any]
    """Gives its value now, and has the graph compiled for that value alone."""
