"""What the emitter works with: tensors, the storage that they share, and regions."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from pijit.ir import ops
from pijit.ir.graph import Attrs, Node, OpDef
from pijit.ir.symbolic import Dim
from pijit.ir.types import DType, Shape, TensorType


class Unsupported(Exception):
    """The operation has no exact form in a graph. If ``invalid``, NumPy refuses it too."""

    def __init__(self, message: str, invalid: bool = False) -> None:
        super().__init__(message)
        self.invalid = invalid


class Retired(Unsupported):
    """A tensor is used after its memory may have been exchanged for another's."""

    def __init__(self, tensor: Tensor) -> None:
        super().__init__("an array that is swapped with another is also used under a third name")
        self.tensor = tensor


@dataclass(eq=False, slots=True)
class Region:
    """The nodes of a graph, of one arm of a branch or of a loop's body, while they are emitted."""

    parent: Region | None = None
    is_loop: bool = False
    nodes: list[Node] = field(default_factory=list)
    other_versions: dict[Storage, Node] = field(default_factory=dict)
    """For storage from outside that the region writes: while the region is entered, the version
    before it, and otherwise the version at its end."""
    retired: set[Tensor] = field(default_factory=set)
    symbols: set[str] = field(default_factory=set)
    facts: dict[Dim, int] = field(default_factory=dict)
    """The least value of some expressions."""
    extracted: dict[Any, Dim] = field(default_factory=dict)


@dataclass(eq=False, slots=True)
class Storage:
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


@dataclass(eq=False, slots=True)
class Tensor:
    """An array or a scalar under construction. A view sees later writes to its base."""

    type: TensorType
    storage: Storage
    view: tuple[Tensor, OpDef, Attrs] | None = None
    writable: bool = True
    cached: tuple[Region, Node] | None = field(default=None, repr=False)
    """The latest node made for this view. It is stale once the storage is written."""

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


@dataclass(frozen=True, slots=True)
class LateScalar:
    """A Python number whose value arrives with each call."""

    type: type
    bind: Callable[[DType], Tensor]
    """Makes it an input of the graph."""
    dim: Callable[[], Dim]
    """Makes an int a symbolic size."""
    pin: Callable[[], Any]
    """Gives its value now, and has the graph compiled for that value alone."""
