"""The result of fusion."""

from dataclasses import dataclass, field
from enum import Enum
from typing import NamedTuple

from pijit.fusion.axes import AxisMap
from pijit.ir.graph import Graph, Node
from pijit.ir.types import TensorType


class Core(Enum):
    VECTOR = "AIV"
    CUBE = "AIC"
    HOST = "host"


class Member(NamedTuple):
    """A node in a kernel, with the axes of its result and of each operand."""

    node: Node
    axes: AxisMap
    operands: tuple[AxisMap, ...]
    stored: bool
    along: int | None = None
    """For a reduction, the kernel's axis that it removes."""


@dataclass(eq=False)
class Kernel:
    """Nodes that run as one program. Only ``grid`` axes may be cut into tiles."""

    core: Core
    extents: list[int]
    grid: frozenset[int]
    members: list[Member] = field(default_factory=list)
    id: int = -1


class Role(Enum):
    INPUT = "input"
    OUTPUT = "output"
    CONSTANT = "constant"
    WORKSPACE = "workspace"


@dataclass(frozen=True)
class Buffer:
    """A block of global memory. A workspace has no type, since it holds many values in turn."""

    role: Role
    index: int
    size: int
    type: TensorType | None = None
    data: bytes = b""

    def __str__(self) -> str:
        return f"{self.role.value}{self.index}"


class Tenancy(NamedTuple):
    """A storage lives in a buffer from one kernel to another, both included."""

    storage: Node
    buffer: int
    first_kernel: int
    last_kernel: int


@dataclass(frozen=True)
class FusedGraph:
    graph: Graph
    kernels: list[Kernel]
    refusals: dict[Node, str]
    """Why a node was not fused into the kernel that first uses it."""
    buffers: list[Buffer]
    homes: dict[Node, int]
    """The buffer of every value that lives in global memory."""
    tenancies: list[Tenancy]
